#include "ir/softmax.hpp"

#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

bool reads_formula(Expr e) {
  return is_plain_read(e) && tensor_of(e).kind() == TensorKind::Compute;
}

}  // namespace

bool reads_map(Expr e) { return reads_formula(e) && !is_reduction(tensor_of(e)); }

bool is_fold_of(Expr read, Op op, Expr value, Expr key) {
  if (!reads_formula(read) || !is_reduction(tensor_of(read)) || depends_on(read, key)) return false;
  const Tensor tensor = tensor_of(read);
  const Reduction fold = reduction_of(tensor.body());
  if (fold.simple_op() != op || fold.axes.size() != 1 || extent_of(fold.axes[0]) != extent_of(key))
    return false;
  Exprs indices = indices_of(read);
  indices.push_back(key);
  return substitute(fold.values[0], loop_axes(tensor), indices) == value;
}

std::optional<Power> match_power(Expr e, Expr key) {
  if (reads_map(e)) e = expand_read(e);
  if (e.op() != Op::Exp || e.arg(0).op() != Op::Sub) return std::nullopt;
  const Power power{e.arg(0).arg(0), e.arg(0).arg(1)};
  if (!is_fold_of(power.top, Op::Max, power.score, key)) return std::nullopt;
  return power;
}

Expr Uncast::applied_to(Expr other) const {
  for (Type type : casts) other = cast(type, other);
  return other;
}

Uncast under_casts(Expr e) {
  Uncast result;
  while (true) {
    const bool leads_to_cast = reads_map(e) && tensor_of(e).body().op() == Op::Cast;
    if (leads_to_cast) e = expand_read(e);
    if (e.op() != Op::Cast || !e.type().is_float() || !e.arg(0).type().is_float()) break;
    result.casts.insert(result.casts.begin(), e.type());
    e = e.arg(0);
  }
  result.value = e;
  return result;
}

}  // namespace plait::ir
