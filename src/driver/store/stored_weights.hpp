// The weights of stored variants, which name them only by their keys.
#pragma once

#include "driver/program/variant.hpp"
#include "driver/store/archive.hpp"

namespace plait::driver {

/// Those of them all, in order, and each once.
std::vector<Weight> weights_of(std::span<const Compiled> variants);

/// They are distinct.
void write_weights(Writer& writer, const std::vector<Weight>& weights);

class StoredWeights {
 public:
  StoredWeights() = default;
  /// Those that `write_weights` wrote. It does not read their bytes yet.
  explicit StoredWeights(Reader& reader) { reader(blobs_); }

  void add(const StoredWeights& more) { blobs_.insert(more.blobs_.begin(), more.blobs_.end()); }
  bool empty() const { return blobs_.empty(); }
  bool has(const Weight& weight) const { return blobs_.contains(weight.id.key); }

  /// Gives their weights their bytes, once it has checked those. One that is missing or damaged is
  /// a ModelError.
  void fill(std::span<Compiled> variants) const;

 private:
  std::map<Digest, Blob> blobs_;
};

}  // namespace plait::driver
