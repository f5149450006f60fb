#include "ir/graph.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/fold.hpp"
#include "ir/intern.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

TensorNode with_shape(Context& context, TensorKind kind, Shape shape) {
  TensorNode node{.kind = kind, .shape = std::move(shape)};
  for (Expr extent : node.shape) {
    ensure(extent.type() == kIndex && is_uniform(extent), "a shape is made of sizes");
    node.axes.push_back(context.shared_axis(static_cast<int>(node.axes.size()), extent));
  }
  return node;
}

bool needs_a_run(Expr e) {
  if (e.op() == Op::Read) return !tensor_of(e).is_constant();
  if (is_var(e, VarKind::Axis)) return !extent_of(e).is_literal();
  return e.op() == Op::Var;
}

/// The literal that a read of a constant is certain to give, if there is one.
Expr known_element(Tensor tensor, const Exprs& indices) {
  if (tensor.kind() != TensorKind::Constant) return {};
  const auto in_range = [&](int axis) {
    const auto index = indices[axis].integer();
    return index && *index >= 0 && *index < tensor.data().shape()[axis];
  };
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (!in_range(axis)) return {};
  }
  return literal_at(tensor.data(), flatten(indices, tensor.shape()).bits());
}

}  // namespace

void store_literal(const Array& array, int64_t position, Expr literal) {
  const uint64_t bits = stored_bits(literal);
  const size_t width = size_of(array.dtype());
  std::memcpy(array.data() + position * width, &bits, width);
}

Tensor input(Context& context, std::string name, DType dtype, Shape shape) {
  TensorNode node = with_shape(context, TensorKind::Input, std::move(shape));
  node.dtype = dtype;
  node.label.name = std::move(name);
  return Tensor(context.adopt(std::move(node)));
}

Tensor result_of(const Operation& operation, DType dtype, Shape shape) {
  Context& context =
      operation.bodies.empty() ? operation.operands[0].context() : *operation.bodies[0].context;
  TensorNode node = with_shape(context, TensorKind::Result, std::move(shape));
  node.dtype = dtype;
  node.operation = &operation;
  for (Tensor operand : operation.operands) add_unique(node.operands, operand);
  return Tensor(context.adopt(std::move(node)));
}

Tensor constant(Context& context, Array data) {
  TensorNode node =
      with_shape(context, TensorKind::Constant, {data.shape().begin(), data.shape().end()});
  node.dtype = data.dtype();
  node.data = std::move(data);
  node.is_constant = true;
  return Tensor(context.adopt(std::move(node)));
}

Tensor define(Context& context, Shape shape, const std::function<Expr(const Exprs&)>& formula) {
  for (Expr& extent : shape) extent = simplify(extent);
  TensorNode node = with_shape(context, TensorKind::Compute, std::move(shape));
  const Expr element = formula(
      mapped(node.axes, [](Expr axis) { return extent_of(axis) == Expr(1) ? Expr(0) : axis; }));
  node.dtype = element.dtype();
  node.body = cast(node.dtype, element);
  node.is_constant = std::ranges::all_of(node.shape, &Expr::is_literal);
  for (Expr e : subexpressions({node.body})) {
    if (e.op() == Op::Read) add_unique(node.operands, tensor_of(e));
    if (needs_a_run(e)) node.is_constant = false;
  }
  return Tensor(context.adopt(std::move(node)));
}

Expr Tensor::operator()(const Exprs& indices) const {
  return read(*this, indices, boolean(true), 0);
}

Expr read(Tensor tensor, const Exprs& indices, Expr guard, Expr fill) {
  ensure(std::ssize(indices) == tensor.rank(), "{} subscripts for a tensor of rank {}",
         indices.size(), tensor.rank());
  fill = cast(tensor.dtype(), guard.is_true() ? Expr(0) : fill);
  // An empty tensor has no element that a read could be in range of.
  if (guard.is_false() || contains(tensor.shape(), Expr(0))) return fill;

  Exprs subscripts;
  // A subscript on an axis of size 1 is 0. But one from data may have a check, which must stay.
  Expr keeps_checks = boolean(true);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Expr index = indices[axis];
    ensure(index.type().is_index(), "a subscript must be an index");
    const bool is_single = tensor.dim(axis) == Expr(1);
    if (is_single && index.node().reads) keeps_checks = keeps_checks & eq(index, 0);
    subscripts.push_back(is_single ? Expr(0) : index);
  }
  if (const Expr known = known_element(tensor, subscripts); known.defined()) {
    return select(guard & keeps_checks, known, fill);
  }
  Exprs args{guard, fill};
  append(args, subscripts);
  const Type type = widened(tensor.dtype(), args);
  const Expr element = tensor.context().intern(
      {.op = Op::Read, .type = type, .args = std::move(args), .tensor = &tensor.node()});
  return keeps_checks.is_true() ? element : select(keeps_checks, element, fill);
}

bool is_view(Expr formula) { return is_plain_read(formula) && reads_in(formula).size() == 1; }

Exprs reads_in(Expr e) { return find_all(e, Op::Read); }

Expr redirect_reads(Expr e, const std::function<Tensor(Tensor)>& successor) {
  return rewrite(e, [&](Expr part) {
    if (part.op() != Op::Read) return part;
    return read(successor(tensor_of(part)), indices_of(part), guard_of(part), fill_of(part));
  });
}

Expr expand_read(Expr read) {
  const Tensor tensor = tensor_of(read);
  ensure(tensor.kind() == TensorKind::Compute, "only a formula can be expanded");
  const Expr guard = guard_of(read);
  const Exprs indices = indices_of(read);
  if (guard.is_true()) return substitute(tensor.body(), tensor.axes(), indices);

  // Where the guard fails the indices may be anything, so each read in the formula takes it on.
  // It stands in for the guard meanwhile, whose own axes must not be substituted.
  const Expr pending = tensor.context().local("guard", DType::Bool);
  const Expr guarded = rewrite(tensor.body(), [&](Expr e) {
    if (e.op() != Op::Read) return e;
    return ir::read(tensor_of(e), indices_of(e), guard_of(e) & pending, fill_of(e));
  });
  Exprs from = tensor.axes();
  Exprs to = indices;
  from.push_back(pending);
  to.push_back(guard);
  const Expr value = substitute(guarded, from, to);
  // A view's read takes the fill too, and so does a zero beneath a conversion.
  const Expr source = moved_element(tensor);
  const Expr element = value.op() == Op::Cast ? value.arg(0) : value;
  if (source.defined() && is_plain_read(source) && element.op() == Op::Read &&
      tensor_of(element) == tensor_of(source) &&
      (element == value || fill_of(read) == literal(value.dtype(), 0))) {
    return cast(value.type(), ir::read(tensor_of(element), indices_of(element), guard,
                                       cast(element.type(), fill_of(read))));
  }
  return select(guard, value, fill_of(read));
}

Expr moved_element(Tensor tensor) {
  if (tensor.kind() != TensorKind::Compute) return {};
  const Expr body = tensor.body();
  const Expr element = body.op() == Op::Cast && body.type().is_float() ? body.arg(0) : body;
  const bool is_moved = element.op() == Op::Read && (element == body || element.type().is_float());
  return is_moved ? element : Expr();
}

Exprs loop_axes(Tensor tensor) {
  Exprs axes = tensor.axes();
  if (is_reduction(tensor)) append(axes, reduction_of(tensor.body()).axes);
  return axes;
}

Expr volume(const Exprs& axes) { return product(mapped(axes, extent_of)); }

Expr flatten(const Exprs& indices, const Shape& shape) {
  Expr position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + indices[axis];
  return position;
}

Exprs unflatten(Expr position, const Shape& shape) {
  Exprs indices(shape.size());
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? position / stride : position / stride % shape[axis];
    stride = stride * shape[axis];
  }
  return indices;
}

std::vector<Tensor> reachable_from(const std::vector<Tensor>& roots) {
  std::vector<Tensor> found;
  std::unordered_set<Tensor> seen;
  for (std::vector<Tensor> pending = roots; !pending.empty();) {
    const Tensor tensor = pending.back();
    pending.pop_back();
    if (!seen.insert(tensor).second) continue;
    found.push_back(tensor);
    append(pending, tensor.operands());
    if (const Operation* operation = operation_of(tensor)) append(pending, operation->results);
  }
  std::ranges::sort(found, {}, &Tensor::id);
  return found;
}

std::vector<Fact> Graph::facts() const {
  return filtered(context->facts(), [&](const Fact& fact) { return fact.scope == scope; });
}

std::vector<Tensor> Graph::tensors() const {
  std::vector<Tensor> roots = binders;
  for (const Output& output : outputs) roots.push_back(output.tensor);
  return reachable_from(roots);
}

}  // namespace plait::ir
