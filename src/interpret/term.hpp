// Where a subexpression's current values are kept while a formula is evaluated.
#pragma once

#include <cstdint>
#include <optional>

#include "plait/array.hpp"

namespace plait::interpret {

/// The most values of an axis that are taken at once. A few such rows fit in the first cache.
inline constexpr int64_t kLongestRow = 512;

/// A loop that takes many values of its axis at once.
struct Row {
  int64_t capacity;
  int64_t length = 0;  ///< In the current iteration.
};

struct Term {
  DType dtype;
  /// How many loops are around the step that computes it.
  int depth = 0;
  /// The row along which it varies; null for a scalar.
  const Row* row = nullptr;
  /// Set for an index that changes by this much from lane to lane. Then `data` holds only lane 0.
  std::optional<int64_t> slope;
  void* data = nullptr;

  /// Whether `data` holds a value for each lane of the row.
  bool has_lanes() const { return row != nullptr && !slope; }
  int64_t count() const { return has_lanes() ? row->length : 1; }
  template <class T>
  T& at(int64_t lane = 0) const {
    return static_cast<T*>(data)[lane];
  }
};

}  // namespace plait::interpret
