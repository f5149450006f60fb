#include "fuse/gpu/equations.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// Those of `axes` that an index is made of, most significant first, if it is their row-major
/// position.
std::optional<Exprs> digits_of(Expr index, Exprs axes) {
  std::erase_if(axes, [&](Expr axis) { return !depends_on(index, axis); });
  Exprs digits;
  while (!axes.empty()) {
    const auto next = std::ranges::find_if(axes, [&](Expr axis) {
      const auto line = linear_in(index, axis);
      return line && line->stride == volume(digits);
    });
    if (next == axes.end()) return std::nullopt;
    digits.insert(digits.begin(), *next);
    axes.erase(next);
  }
  if (flatten(digits, mapped(digits, extent_of)) != index) return std::nullopt;
  return digits;
}

}  // namespace

Substitution solve(const Exprs& indices, const Exprs& targets, const Shape& shape,
                   const Exprs& unknowns) {
  Substitution solution;
  // A reshape that merges dimensions is linear only in a run of them, taken together.
  for (size_t first = 0, end = 1; end <= shape.size(); ++end) {
    const auto run = [&](const Exprs& all) { return Exprs(&all[first], &all[end - 1] + 1); };
    const Expr position = flatten(run(indices), run(shape));
    if (depends_on_any(position, unknowns)) {
      const auto digits = digits_of(position, unknowns);
      if (!digits) continue;
      const Exprs values = unflatten(flatten(run(targets), run(shape)), mapped(*digits, extent_of));
      for (size_t i = 0; i < values.size(); ++i) solution[(*digits)[i]] = values[i];
    }
    first = end;
  }
  return solution;
}

bool covers_once(const Exprs& indices, const Shape& shape, const Exprs& axes) {
  if (volume(axes) != product(shape)) return false;
  // With as many points as elements, it is enough that an element tells which point it is from.
  const Substitution back = solve(indices, indices, shape, axes);
  return std::ranges::all_of(
      axes, [&](Expr axis) { return extent_of(axis) == Expr(1) || back.contains(axis); });
}

}  // namespace plait::fuse
