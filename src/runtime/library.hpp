// Finding the vendors' libraries at run time, so that one build serves every machine.
#pragma once

#include <span>

namespace plait::runtime {

/// Where a vendor's installers put a library, if not where the system's loader looks.
struct Places {
  std::span<const char* const> variables;  ///< Each names a prefix that has `lib` or `lib64`.
  std::span<const char* const> folders;
  std::span<const char* const> in_packages;  ///< Under each folder of Python's packages.
};

/// Opens the first of `names` in the folders of PLAIT_LIBRARY_PATH; or else one that the process
/// has loaded, so as to share its streams; or else the first that the system's loader finds, or
/// that is in one of the places. It is never closed.
void* open_library(std::span<const char* const> names, const Places& places = {});

/// Adds a folder of Python's packages to those that `open_library` tries.
void add_package_folder(const char* folder);

/// Opens a library in the same folder as the one that defines `symbol`, if it is there.
void open_beside(const void* symbol, const char* name);

/// Records a fault if the library has no such function.
void* find_symbol(void* library, const char* name);

template <class Function>
bool find_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, name));
  return function != nullptr;
}

}  // namespace plait::runtime
