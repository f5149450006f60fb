// Arithmetic, logic, activations and casts.
#include <functional>
#include <limits>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/traverse.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

using enum Elements;
using ir::Op;
using ops::same_type;

template <Elements kAllowed, Expr (*kFormula)(Expr)>
Results unary(Node& node) {
  return ops::map(node.input(0, kAllowed), kFormula);
}

template <Elements kAllowed, Expr (*kFormula)(Expr, Expr)>
Results binary(Node& node) {
  const Tensor a = node.input(0, kAllowed);
  return ops::map(a, node.input(1, kAllowed), kFormula);
}

Tensor fold(Node& node, Op op) {
  const Tensors inputs = node.inputs();
  Tensor total = node.input(0, Number);
  for (size_t next = 1; next < inputs.size(); ++next) {
    total = ops::map(total, inputs[next], [&](Expr a, Expr b) { return apply(op, {a, b}); });
  }
  return total;
}

template <Op kOp>
Results variadic(Node& node) {
  return fold(node, kOp);
}

/// A function of floats with one parameter, `alpha`.
Results with_alpha(Node& node, float fallback, Expr (*formula)(Expr x, double alpha)) {
  const double alpha = node.real("alpha", fallback);
  return ops::map(node.input(0, Float), [&](Expr x) { return formula(x, alpha); });
}

bool is_sum_of_exponentials(Tensor x) {
  if (!ir::is_reduction(x) || is_narrow(x.dtype())) return false;
  const ir::Reduction sum = ir::reduction_of(x.body());
  if (sum.simple_op() != Op::Add || sum.values[0].op() != Op::Read) return false;
  const Tensor terms = ir::tensor_of(sum.values[0]);
  return terms.kind() == ir::TensorKind::Compute && terms.body().op() == Op::Exp;
}

/// Where a log-softmax is spelled out, the largest terms of its sum are exactly 1. As in
/// ops::log_softmax they are counted apart, which only reorders the sum, and keeps the small ones.
Results logarithm(Node& node) {
  const Tensor x = node.input(0, Float);
  if (!is_sum_of_exponentials(x)) return ops::map(x, ir::log);
  const auto sum_of = [&](Expr (*part)(Expr term)) {
    return ops::compute(node.context(), x.shape(), [&](const Exprs& i) {
      ir::Reduction sum = ir::reduction_of(x.body());
      sum.values[0] = part(sum.values[0]);
      return substitute(ir::reduce(sum), x.axes(), i);
    });
  };
  const Tensor ones = sum_of([](Expr term) { return same_type(term, eq(term, 1.0)); });
  const Tensor others = sum_of([](Expr term) { return select(eq(term, 1.0), 0.0, term); });
  return ops::map(ones, others, [](Expr count, Expr rest) {
    return select(count > 0.0, ops::log1p((count - 1.0) + rest), log(rest));
  });
}

Expr reciprocal(Expr x) { return 1.0 / x; }
Expr relu(Expr x) { return max(x, 0); }
Expr softsign(Expr x) { return x / (1.0 + abs(x)); }
Expr hard_swish(Expr x) { return x * ops::hard_sigmoid(x, 1.0 / 6, 0.5); }
Expr leaky_relu(Expr x, double alpha) { return select(x < 0, x * alpha, x); }
Expr thresholded_relu(Expr x, double alpha) { return select(x > alpha, x, same_type(x, 0)); }
Expr elu(Expr x, double alpha) { return select(x < 0, alpha * ops::expm1(x), x); }
Expr celu(Expr x, double alpha) { return select(x < 0, alpha * ops::expm1(x / alpha), x); }
Expr swish(Expr x, double alpha) { return x * ops::sigmoid(x * alpha); }

Results mean(Node& node) {
  const size_t count = node.inputs().size();
  return ops::map(fold(node, Op::Add), [&](Expr total) { return total / count; });
}

Results mod(Node& node) {
  return node.flag("fmod") ? binary<Number, ir::operator% >(node)
                           : binary<Number, ops::floor_mod>(node);
}

Results pow(Node& node) {
  return ops::map({node.input(0, Number), node.input(1, Number)},
                  [](const Exprs& x) { return ops::power(x[0], x[1]); });
}

Results bit_shift(Node& node) {
  node.text("direction");
  return node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})
             ? binary<Integer, ir::operator<< >(node)
             : binary<Integer, (ir::operator>>)>(node);
}

Results is_inf(Node& node) {
  const Expr positive = ir::boolean(node.flag("detect_positive", true));
  const Expr negative = ir::boolean(node.flag("detect_negative", true));
  return ops::map(node.input(0, Float), [&](Expr x) {
    return (positive & eq(x, ir::highest(x.dtype()))) | (negative & eq(x, ir::lowest(x.dtype())));
  });
}

Results clip(Node& node) {
  const Tensor x = node.input(0, Number);
  const auto bound = [&](size_t position, std::string_view name, float fallback) -> Expr {
    if (node.opset() < 11) return ir::literal(x.dtype(), node.real(name, fallback));
    if (!node.has_input(position)) return {};
    ops::require_same_type({x, node.input(position)});
    return ops::item(node.input(position), "each bound");
  };
  const Expr low = bound(1, "min", std::numeric_limits<float>::lowest());
  const Expr high = bound(2, "max", std::numeric_limits<float>::max());
  return ops::map(x, [&](Expr value) {
    if (low.defined()) value = max(value, low);
    return high.defined() ? min(value, high) : value;
  });
}

Results prelu(Node& node) {
  const Tensor x = node.input(0, Number);
  ops::require_broadcasts_to(node.input(1), x.shape(), "the slope");
  return ops::map(x, node.input(1), [](Expr a, Expr slope) { return select(a < 0, a * slope, a); });
}

Results selu(Node& node) {
  const double alpha = node.real("alpha", 1.67326319F);
  const double gamma = node.real("gamma", 1.05070102F);
  return ops::map(node.input(0, Float), [&](Expr x) { return gamma * elu(x, alpha); });
}

Results hard_sigmoid(Node& node) {
  const double alpha = node.real("alpha", 0.2F);
  const double beta = node.real("beta", 0.5F);
  return ops::map(node.input(0, Float), [&](Expr x) { return ops::hard_sigmoid(x, alpha, beta); });
}

Results shrink(Node& node) {
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5F);
  return ops::map(node.input(0, Number), [&](Expr element) {
    const Expr x = element.type().is_float() ? element : cast(DType::F64, element);
    return same_type(element,
                     select(x < -limit, x + bias, select(x > limit, x - bias, same_type(x, 0))));
  });
}

Results gelu(Node& node) {
  const auto formula =
      node.choice<Expr (*)(Expr)>("approximate", {{"none", ops::gelu}, {"tanh", ops::gelu_tanh}});
  return ops::map(node.input(0, Float), formula);
}

/// An activation of the first input, times the second.
Results gated(Node& node, const Results& gate) {
  ops::require_shape(node.input(1), gate.tensors[0].shape(), "the second input");
  return ops::map(gate.tensors[0], node.input(1), std::multiplies<>());
}

Results cast_to(Node& node, DType dtype) {
  using enum ops::Rounding;
  const bool saturate = node.flag("saturate", true) && is_float(dtype) && bit_width(dtype) == 8;
  const auto rounding =
      node.choice<ops::Rounding>("round_mode", {{"up", Up}, {"down", Down}, {"nearest", Nearest}});
  const Tensor input = node.input(0);
  if (input.dtype() == dtype) return input;
  const bool infinity_is_nan = saturate && node.opset() < 24 &&
                               format_of(dtype).specials == FloatFormat::Specials::SignIsNan;
  return ops::map(input, [&](Expr x) {
    if (dtype == DType::F8E8M0) return ops::to_power_of_two(x, rounding, saturate);
    const Expr result = ops::convert(dtype, x, saturate);
    if (!infinity_is_nan || !x.type().is_float()) return result;
    return select(eq(abs(x), ir::highest(x.dtype())), cast(dtype, x), result);
  });
}

Results bit_cast(Node& node) {
  const Tensor x = node.input(0);
  const DType dtype = dtype_of(node.integer("to"));
  if (bit_width(dtype) != bit_width(x.dtype())) {
    fail<ModelError>("{} and {} must be equally wide", name_of(x.dtype()), name_of(dtype));
  }
  return ops::map(x, [&](Expr value) {
    if (value.type().is_bool()) value = cast(DType::U8, value);
    return dtype == DType::Bool ? cast(dtype, bitcast(DType::U8, value)) : bitcast(dtype, value);
  });
}

Results where(Node& node) {
  const Tensors x{node.input(0), node.input(1), node.input(2)};
  return ops::where(x[0], x[1], x[2]);
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Add", binary<Number, (ir::operator+)>},
      {"Sub", binary<Number, (ir::operator-)>},
      {"Mul", binary<Number, (ir::operator*)>},
      {"Div", binary<Number, (ir::operator/)>},
      {"Mod", mod},
      {"Pow", pow},
      {"Sum", variadic<Op::Add>},
      {"Min", variadic<Op::Min>},
      {"Max", variadic<Op::Max>},
      {"Mean", mean},
      {"Clip", clip},
      {"Neg", unary<Number, (ir::operator-)>},
      {"Abs", unary<Number, ir::abs>},
      {"Sign", unary<Number, ops::sign>},
      {"Reciprocal", unary<Float, reciprocal>},
      {"Floor", unary<Float, ir::floor>},
      {"Ceil", unary<Float, ir::ceil>},
      {"Round", unary<Float, ir::round>},

      {"Sqrt", unary<Float, ir::sqrt>},
      {"Exp", unary<Float, ir::exp>},
      {"Expm1", unary<Float, ops::expm1>},
      {"Log", logarithm},
      {"Log1p", unary<Float, ops::log1p>},
      {"Erf", unary<Float, ir::erf>},
      {"Sin", unary<Float, ir::sin>},
      {"Cos", unary<Float, ir::cos>},
      {"Tan", unary<Float, ops::tan>},
      {"Asin", unary<Float, ops::asin>},
      {"Acos", unary<Float, ops::acos>},
      {"Atan", unary<Float, ops::atan>},
      {"Sinh", unary<Float, ops::sinh>},
      {"Cosh", unary<Float, ops::cosh>},
      {"Tanh", unary<Float, ir::tanh>},
      {"Asinh", unary<Float, ops::asinh>},
      {"Acosh", unary<Float, ops::acosh>},
      {"Atanh", unary<Float, ops::atanh>},

      {"Equal", binary<Any, ir::eq>},
      {"Less", binary<Number, (ir::operator<)>},
      {"LessOrEqual", binary<Number, (ir::operator<=)>},
      {"Greater", binary<Number, (ir::operator>)>},
      {"GreaterOrEqual", binary<Number, (ir::operator>=)>},
      {"IsNaN", unary<Float, ir::is_nan>},
      {"IsInf", is_inf},
      {"Where", where},
      {"And", binary<Bool, (ir::operator&)>},
      {"Or", binary<Bool, (ir::operator|)>},
      {"Xor", binary<Bool, (ir::operator^)>},
      {"Not", unary<Bool, (ir::operator!)>},
      {"BitwiseAnd", binary<Integer, (ir::operator&)>},
      {"BitwiseOr", binary<Integer, (ir::operator|)>},
      {"BitwiseXor", binary<Integer, (ir::operator^)>},
      {"BitwiseNot", unary<Integer, (ir::operator!)>},
      {"BitShift", bit_shift},

      {"Relu", unary<Number, relu>},
      {"LeakyRelu", [](Node& node) { return with_alpha(node, 0.01F, leaky_relu); }},
      {"ThresholdedRelu", [](Node& node) { return with_alpha(node, 1, thresholded_relu); }},
      {"PRelu", prelu},
      {"Elu", [](Node& node) { return with_alpha(node, 1, elu); }},
      {"Celu", [](Node& node) { return with_alpha(node, 1, celu); }},
      {"Selu", selu},
      {"Sigmoid", unary<Float, ops::sigmoid>},
      {"HardSigmoid", hard_sigmoid},
      {"Swish", [](Node& node) { return with_alpha(node, 1, swish); }},
      {"HardSwish", unary<Float, hard_swish>},
      {"Softplus", unary<Float, ops::softplus>},
      {"Softsign", unary<Float, softsign>},
      {"Mish", unary<Float, ops::mish>},
      {"Shrink", shrink},
      {"Gelu", gelu},
      {"GeGLU", [](Node& node) { return gated(node, gelu(node)); }},
      {"SwiGLU", [](Node& node) { return gated(node, with_alpha(node, 1, swish)); }},

      {"Cast", [](Node& node) { return cast_to(node, dtype_of(node.integer("to"))); }},
      {"CastLike", [](Node& node) { return cast_to(node, node.input(1).dtype()); }},
      {"BitCast", bit_cast},
  };
}

}  // namespace plait::onnx
