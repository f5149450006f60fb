// Operators that make a tensor from attributes and sizes, or pass one on.
#include <cstring>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/print.hpp"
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
  if (node.has("sparse_value") || node.has("value_string") || node.has("value_strings")) {
    fail<UnsupportedError>("only dense constants of numbers are supported");
  }
  return ir::constant(context, node.array("value"));
}

Results constant_of_shape(Node& node) {
  const Array value = node.has("value") ? node.array("value") : Array(DType::F32, {1});
  return ops::full(node.context(), node.sizes(0, "the shape"),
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

Results range(Node& node) {
  node.ignore({"stash_type"});  // It concerns only 16-bit floats.
  ops::require_same_type({node.input(0, Elements::Number), node.input(1), node.input(2)});
  const Exprs bounds{node.known_scalar(0, "the start"), node.known_scalar(1, "the limit"),
                     node.known_scalar(2, "the step")};
  return ops::arange(node.context(), bounds[0], bounds[1], bounds[2]);
}

Results dropout(Node& node) {
  node.ignore({"ratio", "seed"});
  const Tensor x = node.input(0, Elements::Float);
  if (node.opset() >= 12) {
    const bool has_ratio = node.optional_input(1).defined();
    const bool trains = node.has_input(2) && !node.known_scalar(2, "the training mode").is_false();
    if (trains && !(has_ratio && eq(node.known_scalar(1, "the ratio"), 0).is_true())) {
      fail<UnsupportedError>("training mode is not supported; export the model for inference");
    }
  }
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::Bool;
  return Tensors{x, ops::full(node.context(), x.shape(), ir::literal(mask_type, 1))};
}

/// Only the branch that is taken is imported.
Results branch(Node& node) {
  node.input(0, Elements::Bool);
  const Expr condition = node.known_scalar(0, "the condition");
  if (!condition.is_literal()) {
    fail<UnsupportedError>("the condition must be constant, but is {}; pin those sizes",
                           to_string(condition));
  }
  const GraphProto& yes = node.graph("then_branch");
  const GraphProto& no = node.graph("else_branch");
  return node.environment().inline_graph(condition.is_true() ? yes : no);
}

}  // namespace

Operators value_operators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
      {"Shape", shape},       {"Size", size},
      {"Range", range},       {"Identity", [](Node& node) -> Results { return node.input(0); }},
      {"Dropout", dropout},   {"If", branch},
  };
}

}  // namespace plait::onnx
