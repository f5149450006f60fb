#include "schedule/cpu/sieve.hpp"

#include "ir/masks.hpp"

namespace plait::schedule {

using namespace ir;

Sieved sieve(Writer& out, Interval rest, Expr keys, const Test& passes) {
  const Expr offsets = out.scratch("offsets", DType::I32, kSieveBatch);
  const Expr first = out.let("first", rest.begin);
  const Expr size = out.let("size", min(rest.end - first, kSieveBatch));
  const Expr count = out.variable("passed", 0);
  out.vectors(0, size, 1, {keys}, [&](const std::vector<Vector>& v) {
    const Expr mask = v[0].active & passes(first + out.lanes_of(v[0]), v[0].active);
    out.add(Assign{{count}, {count + list_lanes(address(offsets, count), v[0].first, mask)}});
  });
  out.add(Assign{{rest.begin}, {first + size}});
  return {count, first, offsets};
}

Expr count_passing(Writer& out, Interval range, Expr keys, const Test& passes) {
  const Expr count = out.variable("passed", 0);
  out.vectors(range.begin, range.end, 1, {keys}, [&](const std::vector<Vector>& v) {
    const Expr mask = v[0].active & passes(out.lanes_of(v[0]), v[0].active);
    out.add(Assign{{count}, {count + count_lanes(out.context(), mask)}});
  });
  return count;
}

}  // namespace plait::schedule
