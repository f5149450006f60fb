// Operators that make a tensor from attributes and sizes, or pass one on.
#include <cstring>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/random.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

template <class T>
Array list_of(DType dtype, const std::vector<T>& values) {
  Array array(dtype, {std::ssize(values)});
  std::ranges::copy(values, array.elements<T>().begin());
  return array;
}

Results constant(Node& node) {
  ir::Context& context = node.context();
  if (node.has("value_float")) {
    return ops::from_elements(context, DType::F32, {}, {node.real("value_float")});
  }
  if (node.has("value_int")) {
    return ops::from_elements(context, DType::I64, {}, {node.integer("value_int")});
  }
  if (node.has("value_floats")) {
    return ir::constant(context, list_of(DType::F32, node.reals("value_floats")));
  }
  if (node.has("value_ints")) {
    return ir::constant(context, list_of(DType::I64, node.integers("value_ints")));
  }
  if (node.has("sparse_value")) return ir::constant(context, node.sparse_array("sparse_value"));
  if (node.has("value_string") || node.has("value_strings")) {
    fail<UnsupportedError>("only constants of numbers are supported");
  }
  return ir::constant(context, node.array("value"));
}

Results constant_of_shape(Node& node) {
  const Array value = node.has("value") ? node.array("value") : Array(DType::F32, {1});
  return ops::full(node.context(), node.counts(0, "the shape"),
                   ops::item(ir::constant(node.context(), value), "the value"));
}

Results shape(Node& node) {
  const Shape all = ops::shape_of(node.input(0));
  const auto position = [&](std::string_view name, int64_t fallback) {
    const int64_t given = node.integer(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + std::ssize(all) : given, 0, std::ssize(all));
  };
  const int64_t start = position("start", 0);
  const int64_t end = std::max(start, position("end", INT64_MAX));
  return ops::from_elements(node.context(), DType::I64, {end - start},
                            ops::drop(ops::take(all, end), start));
}

Results size(Node& node) {
  return ops::from_elements(node.context(), DType::I64, {}, {product(node.input(0).shape())});
}

/// The length of a range whose step is not 0, as an index that may read tensors.
Expr count_steps(Expr start, Expr limit, Expr step) {
  if (step.type().is_float())
    return ops::as_index(max(cast(DType::I64, ceil((limit - start) / step)), 0));
  return ops::count_whole_steps(start, limit, step);
}

Results range(Node& node) {
  Environment& environment = node.environment();
  const Tensor first = node.input(0, Elements::Number);
  ops::require_same_type({first, node.input(1), node.input(2)});
  const DType dtype = first.dtype();
  const bool stashes_f64 = node.integer("stash_type", 1) == static_cast<int>(DType::F64);
  const bool is_narrow = is_float(dtype) && size_of(dtype) < 4;
  const DType working = !is_narrow ? dtype : stashes_f64 ? DType::F64 : DType::F32;
  const auto bound = [&](size_t position, std::string_view role) {
    return cast(working, environment.trace(ops::item(node.input(position), role)));
  };
  const Expr start = bound(0, "the start");
  const Expr limit = bound(1, "the limit");
  const Expr step = bound(2, "the step");
  if (is_uniform(start) && is_uniform(limit) && is_uniform(step)) {
    return ops::astype(ops::arange(node.context(), start, limit, step), dtype);
  }
  environment.sizes.require(ne(step, 0), "the step must not be 0");
  return ops::compute(
      node.context(), environment.sizes.read({count_steps(start, limit, step)}),
      [&](const Exprs& i) { return cast(dtype, start + cast(working, i[0]) * step); });
}

Results dropout(Node& node) {
  node.ignore({"ratio", "seed"});  // Before opset 12 it never trains.
  Environment& environment = node.environment();
  const Tensor x = node.input(0, Elements::Float);
  const auto setting = [&](size_t position, Elements type, std::string_view role, Expr fallback) {
    if (node.opset() < 12 || !node.has_input(position)) return fallback;
    return environment.known.trace(ops::item(node.input(position, type), role));
  };
  const Expr trains = setting(2, Elements::Bool, "the training mode", ir::boolean(false));
  const DType precision = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Expr ratio =
      select(trains, cast(precision, setting(1, Elements::Float, "the ratio", 0.5)), 0.0);
  if (eq(ratio, 0.0).is_true()) {
    const DType mask_type = node.opset() < 10 ? x.dtype() : DType::Bool;
    return Tensors{x, ops::full(node.context(), x.shape(), ir::literal(mask_type, 1))};
  }
  environment.sizes.require((0.0 <= ratio) & (ratio < 1.0),
                            "the ratio must be at least 0 and below 1");
  std::optional<uint64_t> seed;
  if (node.has("seed")) seed = node.integer("seed");
  const Tensor mask = ops::map(random_uniform(node, x.shape(), precision, seed),
                               [&](Expr chance) { return chance >= ratio; });
  return Tensors{ops::map({x, mask},
                          [&](const Exprs& e) {
                            return cast(x.dtype(), cast(precision, e[0]) * cast(precision, e[1]) /
                                                       (1.0 - ratio));
                          }),
                 mask};
}

}  // namespace

Operators value_operators() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Shape", shape},
      {"Size", size},
      {"Range", range},
      {"Identity", [](Node& node) -> Results { return Data{node.datum(0)}; }},
      {"Dropout", dropout},
  };
}

}  // namespace plait::onnx
