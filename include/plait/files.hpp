// A model as it was loaded, whatever has happened to its files since.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// The model that the program was compiled from. A library has none: an UnsupportedError.
PLAIT_API Model model_of(const Program& program);

/// The model's path, then those of its external data. Empty if it did not come from a file.
PLAIT_API std::vector<std::string> files_of(const Model& model);

/// An ONNX model, serialised, for a reader of its metadata and declarations. Its tensors
/// may lack their elements. It lives as long as the model, and is empty for other models.
PLAIT_API std::string_view outline_of(const Model& model);

}  // namespace plait
