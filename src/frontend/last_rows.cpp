// Demand goes from the outputs backwards. A formula that is read only at the end of an axis is made
// again with just that position, and so reads less of its own operands. The originals stay valid.
#include "frontend/last_rows.hpp"

#include <ranges>
#include <unordered_map>

#include "base/error.hpp"
#include "base/similar.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "ops/movement.hpp"
#include "ops/operand.hpp"

namespace plait::frontend {
namespace {

using namespace ir;

using Axes = std::vector<int>;

Expr last_of(Tensor tensor, int axis) { return simplify(tensor.dim(axis) - 1); }

Exprs with_each(Exprs list, const Axes& axes, Expr value) {
  for (const int axis : axes) list[axis] = value;
  return list;
}

/// The axes on which a read takes the last of several positions.
Axes read_at_end(Expr read) {
  const Tensor tensor = tensor_of(read);
  const Exprs indices = indices_of(read);
  Axes axes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Expr last = last_of(tensor, axis);
    if (last != Expr(0) && simplify(indices[axis]) == last && proves(last >= 0))
      axes.push_back(axis);
  }
  return axes;
}

/// The tensor's element at `indices`, but at the end of these axes.
Expr at_end(Tensor tensor, const Axes& axes, Exprs indices) {
  for (const int axis : axes) indices[axis] = last_of(tensor, axis);
  return substitute(tensor.body(), tensor.axes(), indices);
}

class Cutter {
 public:
  /// Notes a use of the tensor that needs only the end of these axes.
  void use(Tensor tensor, const Axes& axes) {
    Axes& common = ends_.try_emplace(tensor, axes).first->second;
    std::erase_if(common, [&](int axis) { return !contains(axes, axis); });
  }

  /// Once every use from outside the tensors has been noted.
  void cut(const std::vector<Tensor>& tensors) {
    for (const Tensor tensor : std::views::reverse(tensors)) {
      if (!ends_.contains(tensor)) continue;
      if (tensor.kind() != TensorKind::Compute) use(tensor, {});
      if (const Axes axes = ends_.at(tensor); !axes.empty()) {
        for (const Expr read : reads_in(at_end(tensor, axes, tensor.axes())))
          use(tensor_of(read), read_at_end(read));
      } else {
        for (const Tensor operand : tensor.operands()) use(operand, {});
      }
    }
    for (const Tensor tensor : tensors) {
      if (const Axes& axes = ends_[tensor]; !axes.empty()) parts_[tensor] = part_of(tensor, axes);
    }
  }

  Tensor end_of(Tensor tensor, int axis) const {
    return parts_.contains(tensor) ? parts_.at(tensor)
                                   : ops::narrow(tensor, axis, last_of(tensor, axis), 1);
  }

 private:
  Tensor part_of(Tensor tensor, const Axes& axes) const {
    const Tensor part =
        define(tensor.context(), with_each(tensor.shape(), axes, 1), [&](const Exprs& indices) {
          return rewrite(at_end(tensor, axes, indices), [&](Expr e) { return redirected(e); });
        });
    part.label() = {tensor.label().name, tensor.label().origins};
    part.method() = tensor.method();
    return part;
  }

  Expr redirected(Expr e) const {
    if (e.op() != Op::Read || !parts_.contains(tensor_of(e))) return e;
    return read(parts_.at(tensor_of(e)), with_each(indices_of(e), ends_.at(tensor_of(e)), 0),
                guard_of(e), fill_of(e));
  }

  /// The axes of which every use so far needs only the end.
  std::unordered_map<Tensor, Axes> ends_;
  std::unordered_map<Tensor, Tensor> parts_;
};

int row_axis(const Output& output) { return static_cast<int>(output.shape.size()) - 2; }

void require_rows(const Graph& graph, const std::string& name) {
  const auto output = std::ranges::find(graph.outputs, name, &Output::name);
  if (output == graph.outputs.end()) {
    const auto names = mapped(graph.outputs, [](const Output& other) { return other.name; });
    fail<InputError>("there is no output {} to take the last row of; the nearest names are {}",
                     quote(name), join(nearest_names(name, names), ", ", quote));
  }
  if (row_axis(*output) < 0) {
    fail<InputError>("the output {} is {}, and needs two axes or more to have a last row",
                     quote(name), ops::describe(output->tensor));
  }
  graph.context->require(output->shape[row_axis(*output)] >= 1,
                         fmt::format("the output {} must have a last row", quote(name)));
}

}  // namespace

void keep_last_rows(Graph& graph, const std::vector<std::string>& outputs) {
  if (outputs.empty()) return;
  for (const std::string& name : outputs) require_rows(graph, name);
  Cutter cutter;
  for (const Tensor binder : graph.binders) cutter.use(binder, {});
  for (const Output& output : graph.outputs)
    cutter.use(output.tensor, contains(outputs, output.name) ? Axes{row_axis(output)} : Axes());
  cutter.cut(graph.tensors());
  for (Output& output : graph.outputs) {
    if (!contains(outputs, output.name)) continue;
    output.tensor = cutter.end_of(output.tensor, row_axis(output));
    output.shape = ops::shape_of(output.tensor);
  }
}

}  // namespace plait::frontend
