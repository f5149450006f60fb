#include "schedule/cpu/shuffles.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Narrow elements have few shuffles, but every processor zips them within parts of this size.
constexpr int kPartBytes = 16;
bool is_zipped(DType dtype) { return size_of(dtype) < size_of(DType::F32); }

/// The vector whose each lane is at `position(lane)` among the lanes of all the sources.
Expr picked(Block& block, const Exprs& sources, const std::function<int(int)>& position) {
  const int lanes = sources[0].type().lanes;
  std::vector<int> positions(lanes);
  Expr result;
  bool is_placed = false;
  for (int source = 0; source < std::ssize(sources); ++source) {
    std::vector<int> taken;
    for (int lane = 0; lane < lanes; ++lane) {
      if (position(lane) / lanes == source) taken.push_back(lane);
    }
    if (taken.empty()) continue;
    for (int lane : taken)
      positions[lane] = position(lane) % lanes + (result.defined() ? lanes : 0);
    is_placed = result.defined();
    result = is_placed ? ir::shuffle(result, sources[source], positions) : sources[source];
    for (int lane = 0; is_placed && lane < lanes; ++lane) positions[lane] = lane;
  }
  return let(block, "mixed", is_placed ? result : ir::shuffle(result, result, positions));
}

Exprs every_other(const Exprs& exprs, size_t first) {
  Exprs some;
  for (size_t i = first; i < exprs.size(); i += 2) some.push_back(exprs[i]);
  return some;
}

/// The inverse of `interleave`.
Exprs deinterleave(Block& block, const Exprs& vectors) {
  const int count = static_cast<int>(vectors.size());
  if (count == 1) return vectors;
  Exprs planes(count);
  if (count % 2 != 0) {
    for (int i = 0; i < count; ++i)
      planes[i] = picked(block, vectors, [&](int lane) { return lane * count + i; });
    return planes;
  }
  for (int parity : {0, 1}) {
    Exprs half;
    for (int i = 0; i < count; i += 2) {
      half.push_back(
          picked(block, {vectors[i], vectors[i + 1]}, [&](int lane) { return 2 * lane + parity; }));
    }
    half = deinterleave(block, half);
    for (int i = 0; i < count / 2; ++i) planes[2 * i + parity] = half[i];
  }
  return planes;
}

/// Swaps ever smaller blocks across the diagonal.
void swap_blocks(Block& block, Exprs& rows) {
  const int size = static_cast<int>(rows.size());
  const int lanes = rows[0].type().lanes;
  for (int half = size / 2; half >= 1; half /= 2) {
    for (int row = 0; row < size; ++row) {
      if ((row & half) != 0) continue;
      const Exprs pair{rows[row], rows[row + half]};
      for (int offset : {0, half}) {
        rows[row + offset] = picked(block, pair, [&](int lane) {
          return lane + offset + ((lane & half) != 0 ? lanes - half : 0);
        });
      }
    }
  }
}

/// Interleaves the upper rows with the lower, once for each bit of their number.
void zip_rows(Block& block, Exprs& rows) {
  const int size = static_cast<int>(rows.size());
  const int lanes = rows[0].type().lanes;
  for (int left = size; left > 1; left /= 2) {
    Exprs zipped;
    for (int row = 0; row < size; ++row) {
      zipped.push_back(picked(block, {rows[row / 2], rows[(size + row) / 2]}, [&](int lane) {
        return lane % 2 * lanes + lane / size * size + (row % 2 * size + lane % size) / 2;
      }));
    }
    rows = std::move(zipped);
  }
}

}  // namespace

Exprs interleave(Block& block, const Exprs& planes) {
  const int count = static_cast<int>(planes.size());
  if (count == 1) return planes;
  const int lanes = planes[0].type().lanes;
  Exprs vectors;
  if (count % 2 != 0 || count == 2) {
    for (int i = 0; i < count; ++i) {
      vectors.push_back(picked(block, planes, [&](int lane) {
        return (i * lanes + lane) % count * lanes + (i * lanes + lane) / count;
      }));
    }
    return vectors;
  }
  const Exprs even = interleave(block, every_other(planes, 0));
  const Exprs odd = interleave(block, every_other(planes, 1));
  for (size_t i = 0; i < even.size(); ++i) append(vectors, interleave(block, {even[i], odd[i]}));
  return vectors;
}

Expr lanes_from(Expr vector, int first, int count) {
  if (count == vector.type().lanes) return vector;
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return ir::shuffle(vector, vector, positions);
}

int transposed_at_once(DType dtype, int width) {
  return is_zipped(dtype) ? std::min(kPartBytes / size_of(dtype), width) : width;
}

void transpose(Block& block, Exprs& rows) {
  (is_zipped(rows[0].dtype()) ? zip_rows : swap_blocks)(block, rows);
}

bool interleaves(const Exprs& exprs, const Loop& longer, const Loop& shorter, int lanes) {
  if (!shorter.is_whole() || !shorter.end.is_literal() || shorter.end.bits() > lanes) return false;
  return std::ranges::any_of(subexpressions(exprs), [&](Expr e) {
    return e.op() == Op::Load && stride_along(e.arg(1), shorter.axis) == Expr(1) &&
           stride_along(e.arg(1), longer.axis) == shorter.end;
  });
}

Exprs share_strided_loads(Block& block, const Exprs& exprs) {
  const Exprs loads = filtered(subexpressions(exprs), [](Expr e) {
    return e.op() == Op::Load && e.type().is_vector() && e.arg(2).is_true();
  });
  std::unordered_set<Expr> unshared(loads.begin(), loads.end());
  Substitution shared;
  for (Expr first : loads) {
    const int lanes = first.type().lanes;
    const Expr lane = first.context()->lane(lanes);
    const Expr step = stride_along(first.arg(1), lane);
    const int64_t stride = step.defined() ? step.integer().value_or(0) : 0;
    if (stride < 2 || stride > lanes) continue;
    Exprs group;
    for (int i = 0; i < stride; ++i) group.push_back(load(first.arg(0), first.arg(1) + i));
    if (!std::ranges::all_of(group, [&](Expr e) { return unshared.contains(e); })) continue;

    const Expr start = first.arg(1) - stride * lane;
    Exprs dense;
    for (int i = 0; i < stride; ++i)
      dense.push_back(let(block, "dense", load(first.arg(0), start + i * lanes + lane)));
    const Exprs planes = deinterleave(block, dense);
    for (int i = 0; i < stride; ++i) {
      shared[group[i]] = planes[i];
      unshared.erase(group[i]);
    }
  }
  return shared.empty() ? exprs : mapped(exprs, [&](Expr e) { return substitute(e, shared); });
}

}  // namespace plait::schedule
