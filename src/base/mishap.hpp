// What people hand over by mistake, in place of a model, its weights or an array.
#pragma once

#include <string_view>

namespace plait {

/// What a file evidently is and what to do about it, as in "it is a Git LFS pointer; ...".
/// Empty if its first bytes say nothing.
std::string_view mishap_in(std::string_view file);

/// Likewise, but only for what a failed download leaves, which raw numbers could not pass for.
std::string_view failed_download_in(std::string_view file);

}  // namespace plait
