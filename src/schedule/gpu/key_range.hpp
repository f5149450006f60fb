// The keys that a tile of queries can see, from the ranges of ir/ranges.hpp.
//
// A hidden key has a weight of 0, and 0 times a NaN or an infinity among the values must show. So
// unless a bound hides the values too, as that of a cache does, an earlier kernel tests them.
#pragma once

#include "schedule/gpu/epilogue.hpp"

namespace plait::schedule::gpu {

class KeyRange {
 public:
  /// Appends the kernel that tests the values, if there is anything to gain from that.
  KeyRange(Writer& out, const Work& work);

  /// Whether a mask may give some tiles more keys than others.
  bool is_uneven() const { return !tested_.empty(); }
  /// Those of the steps, of `keys` each, in which one of the tile's `rows` sees a key.
  Steps narrow(const Steps& steps, int keys, const TilePlace& place, int rows) const;

 private:
  void test_values(const Work& work);

  Writer& out_;
  ir::Expr key_;
  ir::Exprs certain_;
  /// The bounds that hold only for a batch whose values are finite.
  ir::Exprs tested_;
  ir::Expr is_finite_ = ir::boolean(false);
};

}  // namespace plait::schedule::gpu
