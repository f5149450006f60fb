// Elementwise operations as instructions. An operand that is a number or a column rides along in
// the instruction that uses it, and most instructions have room for two such steps.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "schedule/trainium/evaluator.hpp"

namespace plait::schedule::tile {

using namespace ir;
using namespace ir::tile;

namespace {

/// The vector engine's reciprocal, and anything that runs on the general-purpose one.
constexpr double kSlowCycles = 8;

bool compares_indices(Expr e) {
  return (e.op() == Op::Lt || e.op() == Op::Le || e.op() == Op::Eq) && e.arg(0).type().is_index();
}

bool is_binary(Expr e) {
  using enum Op;
  const auto ops = {Add, Sub, Mul, Min, Max, And, Or, Xor, Eq, Lt, Le};
  return contains(ops, e.op()) && !e.arg(0).type().is_index();
}

}  // namespace

/// A bool is 0 or 1.
const char* Evaluator::name_of(Op op) {
  switch (op) {
    case Op::Add: return "add";
    case Op::Sub: return "subtract";
    case Op::Mul: return "multiply";
    case Op::And:
    case Op::Min: return "minimum";
    case Op::Or:
    case Op::Max: return "maximum";
    case Op::Pow: return "power";
    case Op::Xor: return "not_equal";
    case Op::Eq: return "equal";
    case Op::Lt: return "less";
    case Op::Le: return "less_equal";
    default: fail<InternalError>("internal error: no engine has {}", info(op).name);
  }
}

Tile Evaluator::compute(Expr e, const Frame& frame) {
  if (is_number(e, frame.layout)) return wide_tile_of(e, frame);
  if (is_binary(e)) return binary(e, frame);
  if (compares_indices(e)) return choose(e, boolean(true), boolean(false), frame);
  switch (e.op()) {
    case Op::Call: return activation(e, frame);
    case Op::Select: return choose(e.arg(0), e.arg(1), e.arg(2), frame);
    case Op::Cast: return convert(e, frame);
    case Op::Pow: return power(e, frame);
    case Op::Not:
      return tensor_scalar(e, {e.arg(0), "equal", literal(DType::F32, 0), false}, frame);
    default: ensure(e.op() == Op::Div, "no engine has {}", info(e.op()).name);
  }
  const Expr data = tile_of(e.arg(1), frame.layout).first(frame.rows);
  Tile result = writer_.sbuf(DType::F32, frame.rows, frame.width);
  writer_.emit("reciprocal", {{"dst", result.base}, {"data", data}},
               kSlowCycles * writer_.typical(frame.width));
  return result;
}

bool Evaluator::is_small(Expr e, const Frame& frame) {
  const Cuts& columns = frame.layout.columns;
  return is_number(e, frame.layout) || (!columns.empty() && !moves_along(e, columns));
}

Expr Evaluator::small_operand(Expr e, const Frame& frame) {
  if (is_number(e, frame.layout)) return cast(DType::F32, number(e));
  return writer_.plain(tile_of(e, frame.layout), DType::F32).first(frame.rows);
}

std::optional<Evaluator::Scaled> Evaluator::as_scaled(Expr e, const Frame& frame) {
  if (!is_binary(e)) return std::nullopt;
  if (is_small(e.arg(1), frame)) return Scaled{e.arg(0), name_of(e.op()), e.arg(1), false};
  if (!is_small(e.arg(0), frame)) return std::nullopt;
  return Scaled{e.arg(1), name_of(e.op()), e.arg(0), !info(e.op()).commutes};
}

std::optional<Evaluator::Scaled> Evaluator::as_inner(Expr e, Expr user, const Frame& frame) {
  if (!is_binary(e) || is_small(e, frame) || !dependences_.has_one_user(e) ||
      dependences_.is_shared(e))
    return std::nullopt;
  // What can leave a loop does better to leave it.
  const auto depth = [&](Expr part) {
    return writer_.depth_of(frame.layout, request_for(part, frame.layout).axes);
  };
  return depth(e) == depth(user) ? as_scaled(e, frame) : std::nullopt;
}

Tile Evaluator::tensor_scalar(Expr e, const Scaled& outer, const Frame& frame) {
  Context& context = writer_.context();
  const std::optional<Scaled> inner = as_inner(outer.data, e, frame);
  const Scaled& first = inner ? *inner : outer;
  const Tile data = tile_of(first.data, frame.layout);
  Arguments arguments{{"data", data.first(frame.rows)},
                      {"op0", op(context, first.op)},
                      {"operand0", small_operand(first.other, frame)}};
  if (first.is_reversed) arguments.emplace_back("reverse0", boolean(true));
  if (inner) {
    arguments.emplace_back("op1", op(context, outer.op));
    arguments.emplace_back("operand1", small_operand(outer.other, frame));
    if (outer.is_reversed) arguments.emplace_back("reverse1", boolean(true));
  }
  Tile result = writer_.sbuf(e.dtype(), frame.rows, frame.width);
  arguments.insert(arguments.begin(), {"dst", result.base});
  writer_.emit("tensor_scalar", arguments, writer_.typical(frame.width));
  return result;
}

Tile Evaluator::binary(Expr e, const Frame& frame) {
  if (const auto scaled = as_scaled(e, frame)) return tensor_scalar(e, *scaled, frame);
  const auto left = as_inner(e.arg(0), e, frame);
  const auto inner = left ? left : as_inner(e.arg(1), e, frame);
  const Tile a = tile_of(inner ? inner->data : e.arg(0), frame.layout);
  Tile b = tile_of(e.arg(inner && !left ? 0 : 1), frame.layout);
  if (a.in_psum && b.in_psum) b = writer_.plain(b, b.dtype());
  const Expr small = inner ? small_operand(inner->other, frame) : Expr();
  Tile result = writer_.sbuf(e.dtype(), frame.rows, frame.width);
  if (!inner) {
    combine(result, a.first(frame.rows), b.first(frame.rows), e.op());
    return result;
  }
  Context& context = writer_.context();
  Arguments arguments{{"dst", result.base},
                      {"data", a.first(frame.rows)},
                      {"op0", op(context, inner->op)},
                      {"operand0", small},
                      {"op1", op(context, name_of(e.op()))},
                      {"operand1", b.first(frame.rows)}};
  if (inner->is_reversed) arguments.emplace_back("reverse0", boolean(true));
  if (!left && !info(e.op()).commutes) arguments.emplace_back("reverse1", boolean(true));
  writer_.emit("scalar_tensor_tensor", arguments, writer_.typical(frame.width));
  return result;
}

/// The general-purpose engine has it, and takes only two whole tiles in SBUF.
Tile Evaluator::power(Expr e, const Frame& frame) {
  const Tile base = writer_.plain(wide_tile_of(e.arg(0), frame), DType::F32);
  const Tile exponent = writer_.plain(wide_tile_of(e.arg(1), frame), DType::F32);
  Tile result = writer_.sbuf(DType::F32, frame.rows, frame.width);
  combine(result, base.first(frame.rows), exponent.first(frame.rows), Op::Pow);
  return result;
}

void Evaluator::combine(const Tile& into, Expr a, Expr b, Op operation) {
  writer_.emit("tensor_tensor",
               {{"dst", into.base},
                {"data1", a},
                {"data2", b},
                {"op", op(writer_.context(), name_of(operation))}},
               writer_.typical(into.width));
}

/// `f(data + bias)` or `f(data * scale)`, and perhaps the sum of each row of that. Given both, the
/// engine might not round the product.
Tile Evaluator::activation(Expr e, const Frame& frame) {
  Expr data = e.arg(0);
  Arguments options;
  if (const auto sum = as_inner(data, e, frame);
      sum && (data.op() == Op::Add || (data.op() == Op::Sub && !sum->is_reversed))) {
    const Expr bias = data.op() == Op::Add ? sum->other : sum->other * -1.0;
    const bool needs_tile = !writer_.machine().has_constant_bias && is_number(bias, frame.layout);
    options.emplace_back("bias", needs_tile ? tile_of(bias, frame.layout).first(frame.rows)
                                            : small_operand(bias, frame));
    data = sum->data;
  } else if (const auto scaled = as_inner(data, e, frame); scaled && data.op() == Op::Mul) {
    options.emplace_back("scale", small_operand(scaled->other, frame));
    data = scaled->data;
  }
  const Expr operand = tile_of(data, frame.layout).first(frame.rows);
  Tile result = writer_.sbuf(DType::F32, frame.rows, frame.width);
  Arguments arguments{
      {"dst", result.base}, {"op", op(writer_.context(), e.name())}, {"data", operand}};
  append(arguments, options);
  if (row_sums_.value == e && row_sums_.layout == frame.layout) {
    row_sums_.sums = writer_.sbuf(DType::F32, frame.rows, 1);
    arguments.emplace_back("reduce_op", op(writer_.context(), "add"));
    arguments.emplace_back("reduce_res", row_sums_.sums->base);
    arguments.emplace_back("reduce_cmd", setting(writer_.context(), "reduce_cmd.reset_reduce"));
  }
  writer_.emit("activation", arguments, writer_.typical(frame.width));
  return result;
}

/// The arguments with which an instruction counts out an affine index over a tile.
Arguments Evaluator::counting(Expr index, const Frame& frame) {
  std::vector<Span> spans;
  const auto stride_along = [&](const Cut& cut) {
    if (!moves_along(index, {cut})) return Expr(0);
    spans.push_back(writer_.span(cut));
    return linear_in(index, cut.axis)->stride;
  };
  std::vector<Run> steps = mapped(frame.layout.columns, [&](const Cut& cut) {
    return Run{stride_along(cut), writer_.span(cut).length};
  });
  if (steps.empty()) steps.push_back({0, 1});
  const Expr down = frame.layout.rows ? stride_along(*frame.layout.rows) : 0;
  return {{"pattern", runs(writer_.context(), steps)},
          {"offset", writer_.at(index, spans)},
          {"channel_multiplier", down}};
}

Tile Evaluator::choose(Expr condition, Expr a, Expr b, const Frame& frame) {
  const DType dtype = a.dtype();
  const bool is_mask = compares_indices(condition) && !is_integer(dtype) &&
                       (is_number(a, frame.layout) || is_number(b, frame.layout));
  if (!is_mask) {
    const Tile predicate = writer_.plain(wide_tile_of(condition, frame), DType::U8);
    const Tile source = writer_.plain(wide_tile_of(a, frame), dtype);
    Tile result = writer_.sbuf(dtype, frame.rows, frame.width);
    fill(result, b, frame);
    writer_.emit("tensor_copy_predicated",
                 {{"dst", result.base},
                  {"src", source.first(frame.rows)},
                  {"predicate", predicate.first(frame.rows)}},
                 writer_.typical(frame.width));
    return result;
  }
  const bool is_inverse = !is_number(b, frame.layout);
  const bool is_equality = condition.op() == Op::Eq;
  const Expr margin = is_inverse && !is_equality ? -1 - margin_of(condition) : margin_of(condition);
  const char* test = !is_equality ? "greater_equal" : is_inverse ? "not_equal" : "equal";
  const Tile kept = writer_.plain(wide_tile_of(is_inverse ? b : a, frame), dtype);
  Tile result = writer_.sbuf(dtype, frame.rows, frame.width);
  Arguments arguments{{"dst", result.base}};
  append(arguments, counting(margin, frame));
  append(arguments, Arguments{{"cmp_op", op(writer_.context(), test)},
                              {"on_true_tile", kept.first(frame.rows)},
                              {"on_false_value", small_operand(is_inverse ? a : b, frame)}});
  writer_.emit("affine_select", arguments, writer_.typical(frame.width));
  return result;
}

Tile Evaluator::convert(Expr e, const Frame& frame) {
  const Expr from = e.arg(0);
  if (e.type().is_bool())
    return tensor_scalar(e, {from, "not_equal", literal(DType::F32, 0), false}, frame);
  if (!from.type().is_index()) {
    const Expr data = tile_of(from, frame.layout).first(frame.rows);
    Tile result = writer_.sbuf(e.dtype(), frame.rows, frame.width);
    writer_.copy(result.base, data, frame.width);
    return result;
  }
  const Tile counted = writer_.sbuf(DType::I32, frame.rows, frame.width);
  Arguments arguments{{"dst", counted.base}};
  append(arguments, counting(from, frame));
  writer_.emit("iota", arguments, writer_.typical(frame.width));
  return writer_.plain(counted, e.dtype());
}

}  // namespace plait::schedule::tile
