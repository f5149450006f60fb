// The provider's options, which are plait's own as text.
#pragma once

#include "plait/plait.hpp"
#include "provider/excerpt.hpp"

namespace plait::provider {

struct Settings {
  Options options;
  bool has_seed = false;
  bool session_spins = true;  ///< Whether ONNX Runtime's threads may, while they wait for work.
};

/// An unknown name or a bad value is an InputError.
Settings settings_of(const OrtSessionOptions* session);

/// The names of the sizes that are open in the values' shapes.
std::vector<std::string> size_names_of(const Values& values);

/// It is an InputError if `dims` or `hints` names any other size.
void require_known_sizes(const Options& options, const std::vector<std::string>& names);

}  // namespace plait::provider
