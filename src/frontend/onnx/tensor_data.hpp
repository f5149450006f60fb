// From a TensorProto to an array, which points into the model or its external file where it can.
#pragma once

#include <map>
#include <string>

#include "base/mapped_file.hpp"
#include "frontend/onnx/import.hpp"
#include "frontend/onnx/proto.hpp"
#include "plait/array.hpp"

namespace plait::onnx {

/// The element type that ONNX gives this number.
DType dtype_of(int64_t data_type);

class TensorReader {
 public:
  explicit TensorReader(Source source) : source_(std::move(source)) {}

  Array read(const TensorProto& tensor);

 private:
  MappedFile external_bytes(const TensorProto& tensor, size_t expected);
  const MappedFile& open(std::string_view location);

  Source source_;
  std::map<std::string_view, MappedFile> files_;
};

}  // namespace plait::onnx
