#include "runtime/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime/list.hpp"

namespace plait::runtime {
namespace {

constexpr int kMostPackageFolders = 64;

Mutex package_mutex;
const char* package_folders[kMostPackageFolders];
int package_count = 0;

/// Remembers why the first library that is there could not be loaded, which is more to the point
/// than that the others are not there.
class Search {
 public:
  void* open(const char* path) {
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const char* error = library == nullptr ? dlerror() : nullptr;
    if (error != nullptr && obstacle_[0] == '\0' && access(path, F_OK) == 0)
      std::snprintf(obstacle_, sizeof(obstacle_), "%s", error);
    return library;
  }

  void* open_in(const char* folder, const char* below, const char* name) {
    char path[PATH_MAX];
    if (folder == nullptr || folder[0] != '/') return nullptr;
    const int length = std::snprintf(path, sizeof(path), "%s/%s/%s", folder, below, name);
    return length < PATH_MAX ? open(path) : nullptr;
  }

  void* open_on_path(const char* name) {
    const char* rest = std::getenv("PLAIT_LIBRARY_PATH");
    while (rest != nullptr && *rest != '\0') {
      const int length = static_cast<int>(std::strcspn(rest, ":"));
      char path[PATH_MAX];
      if (length > 0 &&
          std::snprintf(path, sizeof(path), "%.*s/%s", length, rest, name) < PATH_MAX) {
        if (void* library = open(path)) return library;
      }
      rest += length + (rest[length] == ':' ? 1 : 0);
    }
    return nullptr;
  }

  void* open_in(const Places& places, const char* name) {
    for (const char* variable : places.variables) {
      for (const char* below : {"lib64", "lib"}) {
        if (void* library = open_in(std::getenv(variable), below, name)) return library;
      }
    }
    const Lock lock(package_mutex);
    for (const char* folder : std::span(package_folders, package_count)) {
      for (const char* below : places.in_packages) {
        if (void* library = open_in(folder, below, name)) return library;
      }
    }
    for (const char* folder : places.folders) {
      if (void* library = open_in(folder, ".", name)) return library;
    }
    return nullptr;
  }

  const char* obstacle() const { return obstacle_; }

 private:
  char obstacle_[512] = "";
};

}  // namespace

void* open_library(std::span<const char* const> names, const Places& places) {
  Search search;
  for (const char* name : names) {
    if (void* library = search.open_on_path(name)) return library;
  }
  for (const char* name : names) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return library;
  }
  for (const char* name : names) {
    if (void* library = search.open(name)) return library;
    if (void* library = search.open_in(places, name)) return library;
  }
  if (*search.obstacle() != '\0') {
    fault("%s", search.obstacle());
  } else {
    fault("%s was not found", names.back());
  }
  return nullptr;
}

void add_package_folder(const char* folder) {
  const Lock lock(package_mutex);
  if (package_count < kMostPackageFolders) package_folders[package_count++] = strdup(folder);
}

void open_beside(const void* symbol, const char* name) {
  Dl_info info;
  const char* slash = dladdr(symbol, &info) != 0 ? std::strrchr(info.dli_fname, '/') : nullptr;
  if (slash == nullptr) return;
  char path[PATH_MAX];
  const auto length = static_cast<int>(slash - info.dli_fname);
  if (std::snprintf(path, sizeof(path), "%.*s/%s", length, info.dli_fname, name) < PATH_MAX)
    Search().open(path);
}

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fault("the vendor's library is too old: it lacks %s", name);
  return symbol;
}

}  // namespace plait::runtime
