// The compile cache, as one model with one set of options sees it.
//
// Its key is a digest of all that decides what compiling gives. The file of that name holds the
// signature, and the general variant if there is one. Each other variant is a file whose name
// starts with the key; it is found by its binding, as those in memory are. It holds only the
// weights that none of the others held when it was written.
#pragma once

#include "driver/store/cache_folder.hpp"
#include "driver/store/kept_model.hpp"
#include "driver/store/stored_weights.hpp"
#include "target/target.hpp"

namespace plait::driver {

/// What a program starts with.
struct Opening {
  frontend::Signature signature;
  std::optional<Compiled> general;
};

class Cache {
 public:
  /// Nothing if the cache is off.
  static std::optional<Cache> open(const KeptModel& model, const Options& options,
                                   const target::Target& target);

  std::optional<Opening> find_opening() const;
  /// One whose binding serves the call, other than those named.
  std::optional<Compiled> find(const Call& call, const std::vector<std::string>& tried) const;

  void store(const Opening& opening) const;
  /// It gives the variant its name.
  void store(Compiled& variant) const;

 private:
  Cache(CacheFolder folder, std::string key) : folder_(std::move(folder)), key_(std::move(key)) {}

  /// Whether there is such a file, and `take` has taken it. One that is damaged is removed.
  bool read(const std::string& name,
            const std::function<bool(Reader&, const StoredWeights&)>& take) const;
  /// Those in all the model's files.
  StoredWeights all_weights() const;

  CacheFolder folder_;
  std::string key_;
};

}  // namespace plait::driver
