// Writing files without losing any. What may not or cannot be written is an InputError.
//
// No output may replace one of `inputs`, by any name or link, or source code that plait did not
// write. The `require_` functions say so before any work is done, and change nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plait/files.hpp"

namespace plait {

using Paths = std::vector<std::string>;

/// The library, and the side files in its folder.
PLAIT_API Paths files_of_library(const std::string& path);

/// Writes the parts as a file, which appears whole or not at all, with the permissions of any that
/// it replaces. A link is followed, and a pipe or a device is written into.
PLAIT_API void write_file(const std::string& path, const std::vector<std::string_view>& parts,
                          const Paths& inputs = {});

/// Puts bytes at an offset of a file.
using WriteAt = std::function<void(int64_t offset, std::string_view bytes)>;
/// Likewise, for a writer that goes back to complete what it wrote. A pipe gets it all at the end.
PLAIT_API void fill_file(const std::string& path, const std::function<void(const WriteAt&)>& fill,
                         const Paths& inputs = {});

/// For `write_file` and `fill_file`.
PLAIT_API void require_writable(const std::string& path, const Paths& inputs);
/// For the library and the header that `save` writes.
PLAIT_API void require_savable(const std::string& path, const Paths& inputs);
/// For the files that `emit` gives with these options, in this folder.
PLAIT_API void require_emittable(const std::string& folder, const Options& options,
                                 const Paths& inputs);

}  // namespace plait
