// A classifier's labels, as the command shows and saves them.
#pragma once

#include "cli/npy.hpp"
#include "plait/labels.hpp"

namespace plait::cli {

/// An output's type and first few values, in terms of its labels.
std::pair<std::string, std::string> labelled_text(const Array& array, const Labels& labels);

/// Puts strings in place of positions, and adds NAME.labels for an output with labelled columns.
void apply_labels(const NamedLabels& all, NamedArrays& arrays, NamedTexts& texts);

}  // namespace plait::cli
