#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

Expr ascending_rank(Expr key) {
  const bool is_wide = size_of(key.dtype()) == 8;
  Expr rank = size_of(key.dtype()) < 4 ? cast(DType::I32, key) : key;
  if (key.type().is_float()) {
    const DType integer = is_wide ? DType::I64 : DType::I32;
    const Expr real = cast(is_wide ? DType::F64 : DType::F32, key);
    const Expr magnitude = bitcast(integer, real) & highest(integer);
    rank = select(is_nan(real), highest(integer), select(real < 0, -magnitude, magnitude));
  }
  return rank;
}

}  // namespace

Expr blank_for(Op op, DType dtype) {
  if (op == Op::Min) return highest(dtype);
  if (op == Op::Max) return lowest(dtype);
  return literal(dtype, op == Op::Mul ? 1.0 : -0.0);
}

bool order_shows(Op op, DType dtype, bool yields_previous) {
  return yields_previous || (is_float(dtype) && op != Op::Min && op != Op::Max);
}

MergeSort::MergeSort(const Sort& sort, Expr keys, Expr result)
    : sort_(sort),
      keys_(keys),
      result_(result),
      rank_type_(ascending_rank(load(keys, 0)).dtype()),
      length_(sort.lines.length),
      lines_(sort.lines.outer * sort.lines.inner) {}

Expr MergeSort::rank_of(Expr key) const {
  return sort_.descending ? !ascending_rank(key) : ascending_rank(key);
}

Expr MergeSort::position_of(Expr line, Expr length, Expr step) const {
  const Expr inner = sort_.lines.inner;
  return (line / inner * length + step) * inner + line % inner;
}

}  // namespace plait::schedule
