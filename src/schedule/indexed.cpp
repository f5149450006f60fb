#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

Expr blank_for(Op op, DType dtype) {
  if (op == Op::Min) return highest(dtype);
  if (op == Op::Max) return lowest(dtype);
  return literal(dtype, op == Op::Mul ? 1.0 : -0.0);
}

Expr rank_of(Expr key, bool descending) {
  const bool is_wide = size_of(key.dtype()) == 8;
  Expr rank = size_of(key.dtype()) < 4 ? cast(DType::I32, key) : key;
  if (key.type().is_float()) {
    const DType integer = is_wide ? DType::I64 : DType::I32;
    const Expr real = cast(is_wide ? DType::F64 : DType::F32, key);
    const Expr magnitude = bitcast(integer, real) & highest(integer);
    rank = select(is_nan(real), highest(integer), select(real < 0, -magnitude, magnitude));
  }
  return descending ? !rank : rank;
}

}  // namespace plait::schedule
