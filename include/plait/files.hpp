// A model as it was loaded, whatever has happened to its files since.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// The model that the program was compiled from. A library has none: an UnsupportedError.
PLAIT_API Model model_of(const Program& program);

/// The model's path, then those of its external data. Empty if it did not come from a file.
PLAIT_API std::vector<std::string> files_of(const Model& model);

/// A serialised ONNX model, with a copy of the external data that it has in that folder.
PLAIT_API Model with_data_in(std::string bytes, const std::string& folder);

/// A ModelError unless an ONNX model has all of its external data, in files that it may name.
/// The initializers of its main graph that are `replaced` need none.
PLAIT_API void require_external_data(const Model& model, const std::vector<std::string>& replaced);

/// The names of an ONNX model's initializers, with those of its subgraphs.
PLAIT_API std::vector<std::string> initializers_of(const Model& model);

}  // namespace plait
