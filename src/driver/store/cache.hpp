// The compile cache, as one model with one set of options sees it.
//
// Its key is a digest of all that decides what compiling gives. The file of that name holds the
// signature, and the general variant if there is one. Each other variant is a file whose name
// starts with the key; it is found by its binding, as those in memory are.
#pragma once

#include "driver/store/cache_folder.hpp"
#include "driver/variant.hpp"
#include "target/target.hpp"

namespace plait::driver {

/// What a program starts with.
struct Opening {
  frontend::Signature signature;
  std::optional<Compiled> general;
};

class Cache {
 public:
  /// Nothing if the cache is off, or if the model cannot be read, which importing it will explain.
  static std::optional<Cache> open(const frontend::Source& source, const Options& options,
                                   const target::Target& target);

  std::optional<Opening> find_opening() const;
  /// One whose binding serves the call, other than those named.
  std::optional<Compiled> find(const Call& call, const std::vector<std::string>& tried) const;

  /// These two store nothing if the model's files have changed since the key was made.
  void store(const Opening& opening) const;
  /// It gives the variant its name.
  void store(Compiled& variant) const;

 private:
  Cache(CacheFolder folder, frontend::Source source, Digest content, std::string key)
      : folder_(std::move(folder)),
        source_(std::move(source)),
        content_(content),
        key_(std::move(key)) {}

  /// Whether there is such a file, and `take` has taken it. One that is damaged is removed.
  bool read(const std::string& name, const std::function<bool(Reader&)>& take) const;
  void write(const std::string& name, const Writer& writer) const;

  CacheFolder folder_;
  frontend::Source source_;
  Digest content_;
  std::string key_;
};

}  // namespace plait::driver
