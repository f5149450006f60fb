// Each tensor and each expression gets a bound on its magnitude, which is infinite where a NaN
// cannot be ruled out.
#include "ops/finite.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/narrow.hpp"
#include "ir/traverse.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

double magnitude_of(double value) { return std::isnan(value) ? kUnbounded : std::abs(value); }

double largest_in(const Array& array) {
  double largest = 0;
  for (int64_t n = 0; n < array.count(); ++n)
    largest = std::max(largest, magnitude_of(array.real_at(n)));
  return largest;
}

class Bounds {
 public:
  /// Its operands must have had their turn.
  double add(Tensor x) {
    if (x.kind() == ir::TensorKind::Constant) return tensors_[x] = largest_in(x.data());
    if (x.kind() != ir::TensorKind::Compute) return tensors_[x] = kUnbounded;
    for (const Expr e : ir::subexpressions({x.body()})) exprs_[e] = bound(e);
    return tensors_[x] = of(x.body());
  }

 private:
  double of(Expr e) const { return e.is_literal() ? magnitude_of(e.real()) : exprs_.at(e); }

  double bound(Expr e) const {
    if (e.type().is_bool()) return 1;
    const double exact = unrounded(e);
    if (!e.type().is_float()) {
      // Where integers may wrap, they still fit their type.
      const double limit = std::ldexp(1, bit_width(e.dtype()));
      return is_signed(e.dtype()) && exact < limit / 2 ? exact : limit;
    }
    // Not even the narrowest float rounds up by more than a factor of 2.
    const double rounded = e.op() == Op::Read || e.op() == Op::Select ? exact : 2 * exact;
    return rounded <= largest_finite(e.dtype()) ? rounded : kUnbounded;
  }

  double unrounded(Expr e) const {
    if (e.type().is_index()) return kUnbounded;
    switch (e.op()) {
      case Op::Read: return std::max(tensors_.at(tensor_of(e)), of(fill_of(e)));
      case Op::Cast:
      case Op::Neg: return of(e.arg(0));
      case Op::Add:
      case Op::Sub: return of(e.arg(0)) + of(e.arg(1));
      case Op::Mul: return of(e.arg(0)) * of(e.arg(1));
      case Op::Select: return std::max(of(e.arg(1)), of(e.arg(2)));
      default: return kUnbounded;
    }
  }

  std::unordered_map<Tensor, double> tensors_;
  std::unordered_map<Expr, double> exprs_;
};

}  // namespace

bool is_certainly_finite(Tensor x) {
  if (!is_float(x.dtype())) return true;
  if (!x.is_constant()) return false;
  Bounds bounds;
  double last = kUnbounded;
  for (const Tensor tensor : ir::reachable_from({x})) last = bounds.add(tensor);
  return last <= largest_finite(DType::F16);
}

}  // namespace plait::ops
