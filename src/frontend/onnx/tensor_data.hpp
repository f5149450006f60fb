// From a TensorProto to an array, which points into the model or its external file where it can.
#pragma once

#include <string_view>

#include "frontend/onnx/import.hpp"
#include "frontend/onnx/proto.hpp"
#include "plait/array.hpp"

namespace plait::onnx {

/// The element type that ONNX gives this number.
DType dtype_of(int64_t data_type);
/// Likewise, or nothing if plait lacks it.
std::optional<DType> find_dtype(int64_t data_type);
/// Its name, whether or not plait has it.
std::string type_name(int64_t data_type);

/// Where an external tensor's bytes are.
struct Extent {
  std::string_view location;
  size_t offset;
  size_t length;
};
Extent extent_of(const TensorProto& tensor);

class TensorReader {
 public:
  explicit TensorReader(Source source) : source_(std::move(source)) {}

  Array read(const TensorProto& tensor);

 private:
  Array external_bytes(const Extent& extent) const;

  Source source_;
};

}  // namespace plait::onnx
