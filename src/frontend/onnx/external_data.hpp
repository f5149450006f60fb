// The files beside a model that hold its tensors: which it names, and which it may.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frontend/onnx/proto.hpp"
#include "plait/array.hpp"

namespace plait::onnx {

struct ExternalFile {
  /// Why it could not be read, which is the error of any tensor that needs it.
  std::string fault;
  size_t size = 0;
  /// The bytes that the model refers to, by their offsets.
  std::map<size_t, Array> parts;
};

/// By location.
struct ExternalData : std::map<std::string, ExternalFile> {};

/// Wherever they are in the model. An attribute that holds none gives one without a type.
std::vector<const TensorProto*> tensors_in(const ModelProto& model);
/// Of those, the ones in other files. A stored digest depends on their order.
std::vector<TensorProto> external_tensors(const ModelProto& model);

/// The ends of ranges of bytes, by their starts. They neither overlap nor touch.
using Ranges = std::map<size_t, size_t>;
/// By location. A tensor that is described wrongly has none, and importing it will explain.
std::map<std::string, Ranges> external_ranges(const ModelProto& model);

/// The real path of a location. It is a ModelError unless that is under the folder in the model's
/// path, or under the model's real folder, or in the store of the Hugging Face cache that the model
/// is in.
std::filesystem::path locate(const std::filesystem::path& model, const std::string& location);

}  // namespace plait::onnx
