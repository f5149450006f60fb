// Models as text in the kernel language, and as JSON. See docs/language.md.
#pragma once

#include <string>
#include <string_view>

#include "plait/plait.hpp"

namespace plait {

/// A kernel in the language. If the text holds several, `kernel` names the one that is wanted.
/// `explain` with Stage::Graph goes the other way.
PLAIT_API Model parse(std::string_view text, std::string_view kernel = "");

/// For Stage::Graph, what `from_json` and Model::load read. For Stage::Scheduled and
/// Stage::Lowered, what Lowered::from_json reads. The other stages have no JSON.
PLAIT_API std::string to_json(const Model& model, Stage stage = Stage::Graph,
                              const Options& options = {});
PLAIT_API Model from_json(std::string_view json);

}  // namespace plait
