// Sparse constants, which are made dense as they are read.
#pragma once

#include "frontend/onnx/tensor_data.hpp"

namespace plait::onnx {

Array read_sparse(TensorReader& reader, const SparseTensorProto& sparse);

}  // namespace plait::onnx
