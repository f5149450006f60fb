// What a tile machine cannot do is either refused, or left to the host. The host gets integers and
// addresses, which are little work; arithmetic in f64 or a sort would be the model itself.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/on_chip.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

class Refuser {
 public:
  std::vector<std::string> faults_in(const Graph& graph) {
    for (Tensor tensor : graph.tensors()) {
      const bool is_real = tensor.kind() == TensorKind::Input
                               ? is_float(tensor.dtype())
                               : std::ranges::any_of(tensor.operands(), [&](Tensor operand) {
                                   return from_real_inputs_.contains(operand);
                                 });
      if (is_real) from_real_inputs_.insert(tensor);
      if (const char* reason = fault_of(tensor))
        add_unique(faults_, fmt::format("{}: {}", place_of(tensor), reason));
      if (const Operation* operation = operation_of(tensor)) {
        for (const Graph& body : operation->bodies) faults_in(body);
      }
    }
    return faults_;
  }

 private:
  static std::string place_of(Tensor tensor) {
    const Label& label = tensor.label();
    if (!label.origins.empty()) return tensor.context().origins()[label.origins.back()].text();
    return (tensor.kind() == TensorKind::Input ? "input " : "") + quote(label.name);
  }

  /// Coordinates and scales that come from sizes alone may be f64: the host prepares those.
  bool computes_in_f64(Tensor tensor) const {
    const auto is_data = [&](Expr read) { return from_real_inputs_.contains(tensor_of(read)); };
    return std::ranges::any_of(subexpressions({tensor.body()}), [&](Expr e) {
      return e.type() == DType::F64 && std::ranges::any_of(reads_in(e), is_data);
    });
  }

  const char* fault_of(Tensor tensor) const {
    constexpr const char* kNoF64 = "it computes in f64, and the hardware's widest float is f32";
    if (tensor.is_constant() || tensor.kind() == TensorKind::Input) return nullptr;
    if (tensor.kind() == TensorKind::Compute) {
      if (computes_in_f64(tensor)) return kNoF64;
      return is_product(tensor.body()) && is_integer(tensor.dtype())
                 ? "it sums products of integers, and the tensor engine takes only floats"
                 : nullptr;
    }
    const Operation& operation = *operation_of(tensor);
    if (operation.as<Sort>()) return "it sorts, and the hardware has no instruction for that";
    if (const auto* scatter = operation.as<Scatter>(); scatter != nullptr && scatter->op) {
      return "it scatters to indices that may repeat, and the hardware has no atomic update";
    }
    if (const auto* scan = operation.as<Scan>(); scan != nullptr && !scan->fold.simple_op())
      return "it is a scan by something other than a sum, a product, a minimum or a maximum";
    const bool is_f64 = tensor.dtype() == DType::F64 && from_real_inputs_.contains(tensor);
    return is_f64 && !operation.is_control() ? kNoF64 : nullptr;
  }

  std::unordered_set<Tensor> from_real_inputs_;
  std::vector<std::string> faults_;
};

Expr element_at(Tensor tensor, Expr position) {
  return tensor(unflatten(position, tensor.shape()));
}

/// A tensor shaped like `result`, from a formula for the element at a row-major position.
Tensor in_place_of(Tensor result, const std::function<Expr(Expr)>& element) {
  const Tensor made = define(result.context(), result.shape(),
                             [&](const Exprs& i) { return element(flatten(i, result.shape())); });
  made.label() = result.label();
  return made;
}

/// Each total is summed afresh, under a triangular mask.
Tensor scanned(Tensor result, const Scan& scan, Tensor terms) {
  const Shape lines{scan.lines.outer, scan.lines.length, scan.lines.inner};
  return in_place_of(result, [&](Expr position) {
    const Exprs at = unflatten(position, lines);
    return reduce(result.context(), *scan.fold.simple_op(), {lines[1]}, [&](const Exprs& k) {
      return select(k[0] <= at[1], element_at(terms, flatten({at[0], k[0], at[2]}, lines)),
                    scan.fold.identity[0]);
    });
  });
}

/// Each row looks up the last update that names it, so the order of writes cannot matter.
Tensor replaced_rows(Tensor result, const Scatter& scatter, const Tensors& operands) {
  Context& context = result.context();
  const Expr count = product(result.shape());
  const Expr rows = exact_quotient(count, scatter.width).value_or(count / scatter.width);
  const Tensor last = define(context, {rows}, [&](const Exprs& row) {
    return reduce(context, Op::Max, {scatter.updates}, [&](const Exprs& update) {
      const Expr names_it = eq(element_at(operands[1], update[0]), cast(DType::I64, row[0]));
      return select(names_it, cast(DType::I64, update[0]), -1);
    });
  });
  last.label().origins = result.label().origins;
  const Tensor values = define(context, {scatter.updates, scatter.width}, [&](const Exprs& i) {
    return element_at(operands[2], i[0] * scatter.width + i[1]);
  });
  return in_place_of(result, [&](Expr position) {
    const Expr update = last({position / scatter.width});
    return select(update < 0, element_at(operands[0], position),
                  values({cast(kIndex, max(update, 0)), position % scatter.width}));
  });
}

/// Takes out of one formula what the chip cannot compute.
class Divider {
 public:
  Divider(Context& context, const Label& label)
      : context_(context), label_{.origins = label.origins} {}

  Expr divide(Expr e) {
    if (e.is_literal() || e.type().is_index()) return e;
    if (!done_.contains(e)) {
      const Expr part = divide_once(e);
      done_[e] = part;
    }
    return done_.at(e);
  }

 private:
  Expr divide_once(Expr e) {
    if (e.op() == Op::Read) return is_strided(e) && looks_up_plainly(e) ? e : look_up(e);
    if (!is_on_chip(e)) return prepared(e);
    return with_args(e, mapped(e.args(), [&](Expr arg) { return divide(arg); }));
  }

  static bool looks_up_plainly(Expr read) {
    const Expr row = row_of_look_up(read);
    return !row.defined() || (is_strided(row) && !row_of_look_up(row).defined());
  }

  /// A read of a new tensor, which takes in the host's own tensors that it would read.
  Expr prepared(Expr e) const {
    const Exprs axes = axes_in(e);
    Label label = label_;
    const Expr body = rewrite(e, [&](Expr part) {
      if (part.op() != Op::Read || !guard_of(part).is_true()) return part;
      const Tensor tensor = tensor_of(part);
      const bool joins = tensor.kind() == TensorKind::Compute && !is_reduction(tensor) &&
                         !is_tile_type(tensor.dtype()) && !tensor.is_constant();
      if (joins && !tensor.label().origins.empty()) label.origins = tensor.label().origins;
      return joins ? expand_read(part) : part;
    });
    return define_over(context_, axes, body, label)(axes);
  }

  /// The subscripts that have no fixed strides, and all that share an axis with them, become one
  /// row number in the place of the last. That may exceed its own dimension, but not the tensor.
  Expr look_up(Expr read) {
    const Tensor table = tensor_of(read);
    const Expr guard = guard_of(read);
    Exprs at = indices_of(read);
    Exprs row(at.size(), 0);
    Exprs axes = axes_in(guard);
    int last = -1;
    for (bool grew = true; std::exchange(grew, false);) {
      for (int dim = 0; dim < table.rank(); ++dim) {
        if (is_affine(at[dim]) && !depends_on_any(at[dim], axes)) continue;
        append(axes, axes_in(at[dim]));
        row[dim] = std::exchange(at[dim], 0);
        last = std::max(last, dim);
        grew = true;
      }
    }
    if (last >= 0) {
      const Expr number = flatten({row.begin(), row.begin() + last + 1},
                                  {table.shape().begin(), table.shape().begin() + last + 1});
      at[last] = cast(kIndex, prepared(cast(DType::I32, select(guard, number, 0))));
    } else if (!std::ranges::all_of(at, [](Expr index) { return index == Expr(0); })) {
      return prepared(read);
    }
    return select(divide(guard), table(at), divide(fill_of(read)));
  }

  Context& context_;
  Label label_;
  Substitution done_;
};

}  // namespace

void refuse_for_tiles(const Graph& graph, const target::Trainium& machine) {
  const std::vector<std::string> faults = Refuser().faults_in(graph);
  if (faults.empty()) return;
  fail<UnsupportedError>("{} cannot run this model:\n  {}", machine.name,
                         join(faults, "\n  ", std::identity()));
}

Graph spell_out_operations(const Graph& graph) {
  const auto is_indexed = [](Tensor tensor) {
    return operation_of(tensor) != nullptr && !operation_of(tensor)->is_control();
  };
  if (std::ranges::none_of(graph.tensors(), is_indexed)) return graph;
  return replace_tensors(graph, [&](Tensor tensor, const Replacement& replacement) {
    if (tensor.kind() == TensorKind::Compute) {
      return define_over(tensor.context(), tensor.axes(),
                         redirect_reads(tensor.body(), replacement), tensor.label());
    }
    if (!is_indexed(tensor)) return Tensor();
    const Operation& operation = *operation_of(tensor);
    const Tensors operands = mapped(operation.operands, replacement);
    if (const auto* scan = operation.as<Scan>()) return scanned(tensor, *scan, operands[0]);
    return replaced_rows(tensor, std::get<Scatter>(operation.kind), operands);
  });
}

Graph set_host_work_apart(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor original, Draft& draft) {
    const bool may_be_on_chip = draft.body.defined() && !original.is_constant() &&
                                is_tile_type(original.dtype()) &&
                                !contains(original.shape(), Expr(0)) &&
                                (draft.body.op() == Op::Read || is_on_chip(draft.body));
    if (may_be_on_chip) draft.body = Divider(original.context(), draft.label).divide(draft.body);
    return Tensor();
  });
}

}  // namespace plait::optimize
