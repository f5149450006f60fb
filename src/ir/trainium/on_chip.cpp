#include "ir/trainium/on_chip.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/polynomial.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// An f32 holds every integer up to this.
constexpr double kExactIntegers = 0x1p24;
/// The engines count positions in 32 bits.
constexpr int64_t kLargestOffset = int64_t{1} << 30;

struct Bounds {
  double low;
  double high;
};

Bounds bounds_of_type(DType dtype) { return {lowest(dtype).real(), highest(dtype).real()}; }

/// Of an integer value, were it not to wrap. The depth bounds the work on shared operands.
Bounds bounds_of(Expr e, int depth = 8) {
  if (e.is_literal()) return {e.real(), e.real()};
  const auto of = [&](size_t position) { return bounds_of(e.arg(position), depth - 1); };
  switch (depth == 0 ? Op::Var : e.op()) {
    case Op::Add: return {of(0).low + of(1).low, of(0).high + of(1).high};
    case Op::Sub: return {of(0).low - of(1).high, of(0).high - of(1).low};
    case Op::Mul: {
      const auto [a, b] = std::pair(of(0), of(1));
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    case Op::Min: return {std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high)};
    case Op::Max: return {std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high)};
    case Op::Cast:
      if (e.arg(0).type().is_index()) {
        const Range range = range_of(e.arg(0));
        return {static_cast<double>(range.low), static_cast<double>(range.high)};
      }
      return e.arg(0).type().is_float() ? bounds_of_type(e.dtype()) : of(0);
    default: return bounds_of_type(e.dtype());
  }
}

/// Whether a value is the same in an f32 as in its own type.
bool is_exact(Expr e) {
  if (!is_integer(e.dtype())) return true;
  const Bounds found = bounds_of(e);
  const Bounds allowed = bounds_of_type(e.dtype());
  return found.low >= std::max(allowed.low, -kExactIntegers) &&
         found.high <= std::min(allowed.high, kExactIntegers);
}

bool is_countable(Expr index) {
  return is_affine(index) && std::abs(Polynomial(index).constant()) < kLargestOffset;
}

bool is_comparison(Expr e) { return e.op() == Op::Lt || e.op() == Op::Le || e.op() == Op::Eq; }

bool folds_on_chip(Expr reduce) {
  const Reduction fold = reduction_of(reduce);
  const auto is_f32 = [](Expr e) { return e.type() == DType::F32; };
  if (std::ranges::all_of(fold.values, is_f32))
    return std::ranges::all_of(subexpressions(fold.combiner), is_on_chip);
  const auto op = fold.simple_op();
  if (reduce.type().is_bool()) return op == Op::And || op == Op::Or;
  return (op == Op::Min || op == Op::Max) && size_of(reduce.dtype()) <= 2;
}

}  // namespace

bool is_tile_type(DType dtype) {
  using enum DType;
  return contains(std::initializer_list<DType>{F32, F16, BF16, Bool, I8, U8, I16, U16, I32, U32},
                  dtype);
}

bool is_affine(Expr index) {
  if (index.node().reads) return false;
  return std::ranges::all_of(Polynomial(index).terms(), [](const Term& term) {
    const Exprs varying = filtered(term.atoms, [](Expr atom) { return !is_uniform(atom); });
    return varying.empty() || (varying.size() == 1 && varying[0].op() == Op::Var);
  });
}

bool is_affine_guard(Expr guard) {
  return std::ranges::all_of(conjuncts(guard), [](Expr part) {
    return is_comparison(part) && part.arg(0).type().is_index() && is_countable(part.arg(0)) &&
           is_countable(part.arg(1));
  });
}

Expr row_of_look_up(Expr read) {
  const Exprs dynamic = filtered(indices_of(read), [](Expr index) { return index.node().reads; });
  if (dynamic.size() != 1 || dynamic[0].op() != Op::Cast) return {};
  const Expr row = dynamic[0].arg(0);
  return row.op() == Op::Read && row.type() == DType::I32 ? row : Expr();
}

bool is_strided(Expr read) {
  if (!fill_of(read).is_literal()) return false;
  const Expr row = row_of_look_up(read);
  if (!row.defined()) return is_affine(position_read(read)) && is_affine_guard(guard_of(read));
  const Expr rest = substitute(position_read(read), {{cast(kIndex, row), 0}});
  return guard_of(read).is_true() && is_affine(rest) && !depends_on_any(rest, axes_in(row));
}

bool is_on_chip(Expr e) {
  if (e.type().is_index()) return true;
  if (!is_tile_type(e.dtype())) return false;
  if (e.op() == Op::Read) return is_strided(e);
  if (e.op() == Op::Reduce) return folds_on_chip(e);
  for (Expr arg : e.args()) {
    if (arg.type().is_index() ? !is_countable(arg) : !is_tile_type(arg.dtype())) return false;
  }
  const bool counts = !e.args().empty() && e.arg(0).type().is_index();
  switch (e.op()) {
    case Op::Literal:
    case Op::Operand:
    case Op::Select: return true;
    case Op::Cast:
      if (!is_integer(e.dtype())) return true;
      return (e.arg(0).type().is_float() && size_of(e.dtype()) <= 2) || is_exact(e);
    case Op::Eq:
    case Op::Lt:
    case Op::Le: return counts || (is_exact(e.arg(0)) && is_exact(e.arg(1)));
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Not: return e.type().is_bool();
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Min:
    case Op::Max: return is_exact(e) && is_exact(e.arg(0)) && is_exact(e.arg(1));
    case Op::Rem:
    case Op::Bitcast: return false;
    default: return e.type().is_float();
  }
}

std::string why_on_host(Tensor tensor) {
  const auto lacks = [](DType dtype) { return fmt::format("the chip has no {}", name_of(dtype)); };
  if (contains(tensor.shape(), Expr(0))) return "it is empty";
  for (Expr e : subexpressions({tensor.body()})) {
    if (is_on_chip(e)) continue;
    if (!is_tile_type(e.dtype())) return lacks(e.dtype());
    if (e.op() == Op::Read || (!e.args().empty() && e.arg(0).type().is_index()))
      return "it computes indices";
    return fmt::format("the chip has no exact {} for {}", info(e.op()).name, name_of(e.dtype()));
  }
  return is_tile_type(tensor.dtype()) ? "" : lacks(tensor.dtype());
}

Exprs axes_in(Expr e) {
  return filtered(free_vars(e), [](Expr var) { return is_var(var, VarKind::Axis); });
}

bool is_product(Expr reduce) {
  const auto product = as_product(reduce);
  if (!product) return false;
  const auto sorted_axes = [](Expr factor) {
    Exprs axes =
        filtered(subexpressions({factor}), [](Expr e) { return is_var(e, VarKind::Axis); });
    std::ranges::sort(axes, precedes);
    return axes;
  };
  return depends_on_any(product->a, product->depth) && depends_on_any(product->b, product->depth) &&
         sorted_axes(product->a) != sorted_axes(product->b);
}

}  // namespace plait::ir
