// What old models use: the experimental operators that left the standard in opset 10, and the forms
// that common operators had before opset 7.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

Results with_alpha_and_beta(Node& node, Expr (*formula)(Expr x, double alpha, double beta),
                            std::optional<float> alpha = {}, std::optional<float> beta = {}) {
  const double a = node.real("alpha", alpha);
  const double b = node.real("beta", beta);
  return ops::map(node.input(0, Elements::Float), [&](Expr x) { return formula(x, a, b); });
}

Expr affine(Expr x, double alpha, double beta) { return x * alpha + beta; }
Expr scaled_tanh(Expr x, double alpha, double beta) { return tanh(x * beta) * alpha; }
Expr scaled_softplus(Expr x, double alpha, double beta) { return ops::softplus(x * beta) * alpha; }

Tensor scaled(Node& node) {
  const double scale = node.real("scale", 1);
  return ops::map(node.input(0, Elements::Float), [&](Expr x) { return x * scale; });
}

Results image_scaler(Node& node) {
  const Tensor y = scaled(node);
  if (!node.has("bias")) return y;
  const Exprs values = mapped(node.reals("bias"), [](double value) { return Expr(value); });
  const Tensor bias = ops::from_elements(node.context(), y.dtype(), {std::ssize(values)}, values);
  return ops::map(y, ops::per_channel(bias, y, "the bias"), std::plus<>());
}

Ints counts_in(Node& node, std::string_view name, size_t length) {
  Ints values = node.integers(name);
  const auto is_count = [](int64_t value) { return 0 <= value && value <= ir::kLargestSize; };
  if (values.size() != length || !std::ranges::all_of(values, is_count)) {
    fail<ModelError>("`{}` is {}, and must be {} numbers from 0 to 2^48", name, shape_text(values),
                     length);
  }
  return values;
}

/// The border is left, top, right and bottom. `scale` is a height and a width to keep.
Results crop(Node& node) {
  Tensor x = node.input(0);
  ops::require_rank(x, 4);
  const Ints border = counts_in(node, "border", 4);
  for (const int axis : {2, 3}) {
    const Expr first = border[3 - axis];
    const Expr count = node.has("scale") ? Expr(counts_in(node, "scale", 2)[axis - 2])
                                         : x.dim(axis) - first - border[5 - axis];
    node.context().require(
        (0 <= count) & (first + count <= x.dim(axis)),
        fmt::format("the crop must lie within axis {} of {}", axis, ops::describe(x)));
    x = ops::narrow(x, axis, first, count);
  }
  return x;
}

Results as_today(Node& node) { return as_standard(node.op_type(), node); }

/// The second operand's axes line up with the first one's from `axis` on.
Results broadcast_from_axis(Node& node) {
  const Tensor b = node.input(1);
  const int rank = node.input(0).rank();
  const bool broadcasts = node.flag("broadcast");
  const int64_t axis = node.integer("axis", rank - b.rank());
  if (broadcasts && b.rank() > 0 && b.rank() < rank) {
    const int first = ops::normalize_axis(axis, rank);
    node.replace_input(
        1, ops::expand_dims(b, ops::axis_range(b.rank(), std::max(b.rank(), rank - first))));
  }
  return as_today(node);
}

Results without_modes(Node& node) {
  node.ignore({"is_test", "broadcast"});
  return as_today(node);
}

Results prelu_by_channel(Node& node) {
  const Tensor slope = node.input(1);
  if (slope.rank() == 1 && slope.dim(0) != Expr(1) && node.input(0).rank() > 2)
    node.replace_input(1, ops::per_channel(slope, node.input(0), "the slope"));
  return as_today(node);
}

Results reshape_by_attribute(Node& node) {
  const Ints shape = node.integers("shape");
  node.replace_input(1, ops::from_elements(node.context(), DType::I64, {std::ssize(shape)},
                                           {shape.begin(), shape.end()}));
  return as_today(node);
}

Results concat_channels(Node& node) {
  const Tensors parts = node.inputs();
  return ops::concatenate(parts, node.integer("axis", 1));
}

}  // namespace

Operators legacy_operators() {
  return {
      {"Affine", [](Node& node) { return with_alpha_and_beta(node, affine, 1.0F, 0.0F); }},
      {"ScaledTanh", [](Node& node) { return with_alpha_and_beta(node, scaled_tanh); }},
      {"ParametricSoftplus", [](Node& node) { return with_alpha_and_beta(node, scaled_softplus); }},
      {"Scale", [](Node& node) -> Results { return scaled(node); }},
      {"ImageScaler", image_scaler},
      {"Crop", crop},
  };
}

const Operators& early_forms() {
  static const Operators kTable = [] {
    Operators table{{"Gemm", without_modes},           {"BatchNormalization", without_modes},
                    {"Dropout", without_modes},        {"PRelu", prelu_by_channel},
                    {"Reshape", reshape_by_attribute}, {"Concat", concat_channels}};
    for (const std::string_view name :
         {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"}) {
      table.push_back({name, broadcast_from_axis});
    }
    return table;
  }();
  return kTable;
}

}  // namespace plait::onnx
