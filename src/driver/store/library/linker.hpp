// The system's C compiler, which knows where the linker and the C library are.
#pragma once

#include <filesystem>

#include "driver/store/archive.hpp"
#include "plait/plait.hpp"

namespace plait::driver {

/// Works in a temporary folder, which goes with it. Only names of plait's own choosing reach the
/// compiler's command line.
class Linker {
 public:
  /// An UnsupportedError if there is no compiler for that machine.
  explicit Linker(const std::string& machine);
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;
  ~Linker();

  void add_file(const std::string& name, const std::vector<Piece>& pieces) const;
  void add_file(const std::string& name, std::string_view bytes) const;
  /// The library that the arguments make, mapped. `progress` is called while the compiler runs, and
  /// an exception from it stops the compiler.
  Array link(std::vector<std::string> arguments, const ProgressCallback& progress) const;

 private:
  std::vector<std::string> command_;
  std::filesystem::path folder_;
};

}  // namespace plait::driver
