// Reading a model's files as they all are at one moment, though others may be changing them.
#pragma once

#include <optional>

#include "driver/store/digest.hpp"
#include "frontend/source.hpp"

namespace plait::driver {

/// The most bytes of an ONNX model, with its external data, that are copied when it is loaded.
inline constexpr size_t kMostCopiedBytes = size_t{64} << 20;

struct ModelFiles {
  /// The model's, then those of its external data. They are absolute.
  std::vector<std::string> paths;
  frontend::Source source;
  /// An ONNX model without its weights.
  std::optional<frontend::Source> outline;
  /// A larger model is not copied, and has this: its `content_of`. Its source then lies in the
  /// files themselves, and only `private_copy` may read that.
  std::optional<Digest> content;
};

/// That of its source, as it was when it was read.
Digest content_of(const ModelFiles& files);

/// By the file's extension: `.plait`, `.json`, or else ONNX.
ModelFiles read_model_files(const std::string& path);

/// The model with the external data that lies beside its path now, privately copied.
onnx::Source with_external_data(onnx::Source model);

/// Nothing if one of the files has been cut short.
std::optional<onnx::Source> private_copy(const onnx::Source& mapped);

}  // namespace plait::driver
