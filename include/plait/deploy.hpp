// Taking a compiled program elsewhere. See docs/deploy.md.
#pragma once

#include "plait/plait.hpp"

namespace plait {

struct SaveOptions {
  /// A library cannot compile variants. It has the program's, and any that these calls need.
  std::vector<NamedValues> calls;
  /// The header declares `plait_get_NAME`. By default it is the file's, without "lib".
  std::string name;
  /// Puts the weights in a file beside the library, as is always done for more than 1 GiB.
  bool side_file = false;
  ProgressCallback progress;
};

/// Writes a library that needs only the C library, and a header with its name. It takes a C
/// compiler, to link. It returns the files' paths; if it fails, it has changed none. It replaces
/// neither the model's files nor a header that plait did not write, and removes no side file.
PLAIT_API std::vector<std::string> save(const Program& program, const std::string& path,
                                        const SaveOptions& options = {});
/// A library that any release of plait has saved. Loading runs its code, so it must be trusted.
/// 0 threads means as many as affinity and the cgroup quota allow.
PLAIT_API Program load(const std::string& path, int threads = 0);

/// The program with its variants, and its model with any external data.
PLAIT_API Array to_bytes(const Program& program);
/// It compiles only if this is another build of plait, or a machine that the code does not suit.
/// The bytes hold machine code, and must be trusted. The program shares them: do not change them.
PLAIT_API Program from_bytes(const Array& bytes, const ProgressCallback& progress = {});

/// From now on, random operators without a seed of their own take `Options::seed ^ salt`. So copies
/// of one compiled program can draw different numbers. The salt is not stored with the program.
PLAIT_API void set_salt(const Program& program, uint64_t salt);

}  // namespace plait
