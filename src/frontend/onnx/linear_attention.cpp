#include "frontend/onnx/linear_attention.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/control.hpp"
#include "ir/print.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {
namespace {

using ops::compute;

/// An input of [batch, length, ?], in f32.
Tensor per_token(Node& node, size_t position, std::string_view role) {
  const Tensor x = node.input(position, Elements::Float);
  ops::require_rank(x, 3, role);
  ops::require_same_type({node.input(0), x});
  ops::require_shape(x, ops::replaced(node.input(0).shape(), 2, x.dim(2)), role);
  return ops::astype(x, DType::F32);
}

/// Likewise, for one that only some update rules take, and whose last size is one of two.
Tensor rate(Node& node, size_t position, bool is_used, const Exprs& widths, std::string_view role) {
  if (!is_used) {
    if (node.has_input(position))
      fail<ModelError>("{} must be left out with this `update_rule`", role);
    return {};
  }
  const Tensor x = per_token(node, position, role);
  node.context().require(eq(x.dim(2), widths[0]) | eq(x.dim(2), widths[1]),
                         fmt::format("the last size of {} must be {} or {}, but it is {}", role,
                                     to_string(widths[0]), to_string(widths[1]), ops::describe(x)));
  return x;
}

}  // namespace

LinearHeads standard_linear_heads(Node& node) {
  constexpr int64_t kMaxHeads = int64_t{1} << 20;
  const int64_t query = node.integer("q_num_heads");
  const int64_t key = node.integer("kv_num_heads");
  const int64_t value = node.opset() >= 29 ? node.integer("v_num_heads", 0) : 0;
  if (key < 1 || query < 1 || query > kMaxHeads || query % key != 0) {
    fail<ModelError>(
        "`q_num_heads` ({}) must be a positive multiple of `kv_num_heads` ({}), up to 2^20", query,
        key);
  }
  if (value == 0) return {query, key, key, query};
  if (value < 0 || value > kMaxHeads || query != key || value % key != 0) {
    fail<ModelError>(
        "`v_num_heads` ({}) must be a positive multiple of `kv_num_heads` ({}), up to 2^20, and "
        "that must equal `q_num_heads` ({})",
        value, key, query);
  }
  return {query, key, value, value};
}

Results linear_attention_of(Node& node, const LinearHeads& heads) {
  node.ignore({"chunk_size"});
  ir::Context& context = node.context();
  const auto [is_gated, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"linear", {false, false}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}}});
  const Tensor q = per_token(node, 0, "the queries");
  const Tensor k = per_token(node, 1, "the keys");
  const Tensor v = per_token(node, 2, "the values");
  const Expr batch = q.dim(0);
  const Expr depth = ops::divide_evenly(context, q.dim(2), heads.query, "the queries' last size");
  const Expr width = ops::divide_evenly(context, v.dim(2), heads.state, "the values' last size");
  ops::require_shape(k, {batch, q.dim(1), depth * heads.key}, "the keys");
  const Tensor decay = rate(node, 4, is_gated, {heads.state, depth * heads.state}, "the decay");
  const Tensor beta = rate(node, 5, corrects, {heads.state, 1}, "beta");
  const double given_scale = node.real("scale", 0);
  const Expr scale =
      cast(DType::F32, given_scale != 0 ? Expr(given_scale) : 1.0 / sqrt(cast(DType::F64, depth)));

  const Shape shape{batch, heads.state, depth, width};
  const Tensor past = node.has_input(3)
                          ? node.input(3, Elements::Float)
                          : ops::full(context, shape, ir::literal(node.input(0).dtype(), 0));
  ops::require_shape(past, shape, "the past state");

  const auto iterate = [&, is_gated = is_gated, corrects = corrects](Expr t, const Data& carried) {
    const auto key = [&](Expr sample, Expr head, Expr row) {
      return k({sample, t, head / (heads.state / heads.key) * depth + row});
    };
    Tensor state = carried[0].tensor;
    if (is_gated) {
      state = compute(context, shape, [&](const Exprs& i) {
        return state(i) *
               exp(decay(
                   {i[0], t, select(eq(decay.dim(2), heads.state), i[1], i[1] * depth + i[2])}));
      });
    }
    const Shape rows{batch, heads.state, width};
    Tensor update =
        compute(context, rows, [&](const Exprs& i) { return v({i[0], t, i[1] * width + i[2]}); });
    if (corrects) {
      const Tensor recalled = compute(context, rows, [&](const Exprs& i) {
        return ir::sum(context, {depth}, [&](const Exprs& d) {
          return key(i[0], i[1], d[0]) * state({i[0], i[1], d[0], i[2]});
        });
      });
      update = compute(context, rows, [&](const Exprs& i) {
        return beta({i[0], t, min(i[1], beta.dim(2) - 1)}) * (update(i) - recalled(i));
      });
    }
    state = compute(context, shape, [&](const Exprs& i) {
      return state(i) + key(i[0], i[1], i[2]) * update({i[0], i[1], i[3]});
    });
    const Tensor output = compute(context, {batch, heads.output, width}, [&](const Exprs& i) {
      return ir::sum(context, {depth}, [&](const Exprs& d) {
        return q({i[0], t, i[1] / (heads.output / heads.query) * depth + d[0]}) *
               state({i[0], i[1] / (heads.output / heads.state), d[0], i[2]});
      });
    });
    return Step{{Datum(state)}, node.wants_output(2) ? Tensors{output, state} : Tensors{output}};
  };
  const Repeated repeated = repeat(
      node.environment(), {simplify(q.dim(1)), {Datum(ops::astype(past, DType::F32))}, iterate});

  const Tensor outputs = ops::reshape(ops::move_axis(repeated.stacks[0], 0, 1),
                                      {batch, q.dim(1), width * heads.output});
  Tensors results{ops::map(outputs, [&](Expr x) { return cast(node.input(0).dtype(), x * scale); }),
                  ops::astype(repeated.last[0].tensor, past.dtype())};
  if (node.wants_output(2))
    results.push_back(ops::astype(ops::move_axis(repeated.stacks[1], 0, 1), past.dtype()));
  return results;
}

}  // namespace plait::onnx
