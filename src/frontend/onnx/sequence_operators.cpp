// Operators on sequences and optionals.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/operation.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {
namespace {

using ops::Sequence;

Results only(Sequence sequence) { return Data{Datum(std::move(sequence))}; }

/// Calls `use` with the position in an input, or with `fallback`. Among tensors that differ in
/// rank, the position decides structure.
Results at_position(Node& node, size_t input, Expr fallback,
                    const std::function<Results(Expr)>& use) {
  if (fallback.defined() && !node.has_input(input)) return use(fallback);
  node.expect_length(input, 1, "the position");
  const Exprs given = node.indices(input, "the position");
  if (given.size() != 1) ops::item(node.input(input), "the position");
  try {
    return use(given[0]);
  } catch (const ir::RankVaries&) {
    if (node.sequence(0).is_packed()) throw;
    return use(node.fixed(input, "the position")[0]);
  }
}

Results sequence_empty(Node& node) {
  return only({dtype_of(node.integer("dtype", static_cast<int64_t>(DType::F32)))});
}

Results sequence_construct(Node& node) {
  const Tensors list = node.inputs();
  ops::require_same_type(list);
  return only({list[0].dtype(), list});
}

Results sequence_length(Node& node) {
  return ops::from_elements(node.context(), DType::I64, {}, {node.sequence(0).length()});
}

Results sequence_at(Node& node) {
  return at_position(node, 1, {}, [&](Expr position) {
    return element_at(node.environment().sizes, node.sequence(0), position);
  });
}

Results sequence_insert(Node& node) {
  return at_position(node, 2, node.sequence(0).length(), [&](Expr position) {
    return only(insert(node.environment().sizes, node.sequence(0), position, node.input(1)));
  });
}

Results sequence_erase(Node& node) {
  return at_position(node, 1, -1, [&](Expr position) {
    return only(erase(node.environment().sizes, node.sequence(0), position));
  });
}

/// Pieces that are sure to have one length keep it as a size, which may then be that of a list.
Sequence cut_at_run_time(Node& node, Tensor x, int axis, Tensor lengths) {
  const Expr each = node.environment().known.value(lengths({node.context().symbol("piece", 0)}));
  if (!each.defined() || !each.is_literal() || each.bits() < 1 || each.bits() > ir::kLargestSize)
    return cut(node.environment().sizes, x, axis, lengths);
  const Shape shape = ops::shape_of(x);
  const Expr count = ops::require_equal(
      node.context(),
      ops::divide_evenly(node.context(), shape[axis], each.bits(), "the size to split"),
      lengths.dim(0),
      fmt::format("the lengths must add up to axis {} of {}", axis, ops::describe(x)));
  const Shape apart = ops::joined(ops::joined(ops::take(shape, axis), {count, each.bits()}),
                                  ops::drop(shape, axis + 1));
  return ops::unstack(ops::reshape(x, apart), axis);
}

Results split_to_sequence(Node& node) {
  const Tensor x = node.input(0);
  const int axis = ops::normalize_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true);
  if (!node.has_input(1))
    return only(ops::unstack(keeps_axis ? ops::expand_dims(x, {axis + 1}) : x, axis));

  Tensor lengths = ops::astype(node.input(1, Elements::Integer), DType::I64);
  if (lengths.rank() == 0) {
    const Expr each = node.count(1, "the length");
    node.context().require(each > 0, "the length of the pieces must be positive");
    if (each == Expr(1)) return only(ops::unstack(ops::expand_dims(x, {axis + 1}), axis));
    const Expr whole = ops::shape_of(x)[axis];
    lengths = ops::compute(node.context(), {ceil_div(whole, each)},
                           [&](const Exprs& i) { return min(each, whole - i[0] * each); });
  }
  ops::require_rank(lengths, 1, "the lengths");
  const auto count = ops::shape_of(lengths)[0].integer();
  if (!count || *count > ops::kLongestList) return only(cut_at_run_time(node, x, axis, lengths));
  Exprs sizes;
  for (int64_t n = 0; n < *count; ++n)
    sizes.push_back(ops::as_index(node.environment().trace(lengths({n}))));
  sizes = mapped(node.environment().sizes.read(sizes),
                 [](Expr size) { return clamp(size, -ir::kLargestSize, ir::kLargestSize); });
  return only({x.dtype(), ops::split(x, sizes, axis)});
}

Results concat_from_sequence(Node& node) {
  const Sequence& sequence = node.sequence(0);
  node.context().require(sequence.length() > 0,
                         "the sequence is empty, so there is nothing to join");
  ops::SizeReader& sizes = node.environment().sizes;
  const int64_t axis = node.integer("axis");
  return node.flag("new_axis") ? stack(sizes, sequence, axis) : concatenate(sizes, sequence, axis);
}

Results optional(Node& node) {
  node.ignore({"type"});  // What is absent needs no type.
  return Data{node.has_input(0) ? node.datum(0) : Datum::absent()};
}

Results optional_has_element(Node& node) {
  const bool has_element = node.has_input(0) && node.datum(0).form != Datum::Form::Absent;
  return ops::from_elements(node.context(), DType::Bool, {}, {ir::boolean(has_element)});
}

Results optional_get_element(Node& node) {
  if (node.datum(0).form == Datum::Form::Absent)
    fail<ModelError>("the optional is empty, and must hold something");
  return Data{node.datum(0)};
}

}  // namespace

Operators sequence_operators() {
  return {
      {"SequenceEmpty", sequence_empty},
      {"SequenceConstruct", sequence_construct},
      {"SequenceLength", sequence_length},
      {"SequenceAt", sequence_at},
      {"SequenceInsert", sequence_insert,
       "A sequence whose length is known only at run time holds tensors of one rank."},
      {"SequenceErase", sequence_erase},
      {"SplitToSequence", split_to_sequence},
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional},
      {"OptionalHasElement", optional_has_element},
      {"OptionalGetElement", optional_get_element},
  };
}

}  // namespace plait::onnx
