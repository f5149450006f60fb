// Every narrow tensor and expression is given two forms: a wide one for those who compute with it,
// and a stored one for those who want its bits. Whichever nobody reads drops out of the graph.
#include "ir/widen.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// For a type that is not narrow, the two forms are the same.
template <class T>
struct Forms {
  T wide;
  T stored;
  /// Whether the two have equal values.
  bool is_exact = true;
  /// Whether the stored form was made by rounding the wide one.
  bool is_derived = false;
};

Forms<Expr> from_stored(Expr stored) {
  return {is_narrow(stored.dtype()) ? cast(carrier_of(stored.dtype()), stored) : stored, stored};
}

Forms<Expr> from_wide(Type type, Expr wide) {
  const Expr stored = cast(type, wide);
  if (!is_narrow_float(type.element)) return from_stored(stored);
  return {.wide = wide, .stored = stored, .is_exact = false, .is_derived = true};
}

/// The stored value, in its carrier type.
Expr rounded(const Forms<Expr>& value) {
  return value.is_exact ? value.wide : from_stored(value.stored).wide;
}

/// A tensor with the shape and the label of `like`, and a formula over its axes.
Tensor redefine(Tensor like, Expr body) {
  const Tensor made = define(like.context(), like.shape(), [&](const Exprs& indices) {
    return substitute(body, like.axes(), indices);
  });
  made.label() = like.label();
  return made;
}

/// `tensor` stands for `like`, in one of its two forms.
Tensor converted(Tensor like, Tensor tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : redefine(like, cast(dtype, tensor(like.axes())));
}

bool computes(const Operation& operation) {
  const auto* scatter = operation.as<Scatter>();
  return scatter != nullptr ? scatter->op.has_value() : !operation.is_control();
}

bool is_same(const Graph& a, const Graph& b) {
  return a.binders == b.binders &&
         std::ranges::equal(a.outputs, b.outputs, {}, &Output::tensor, &Output::tensor);
}

/// Whether the least change in an operand may change the result altogether.
bool is_discontinuous(Expr e) {
  switch (e.op()) {
    case Op::Eq: return e.arg(0) != e.arg(1);  // Rounding makes no NaN, and hides none.
    case Op::Lt:
    case Op::Le:
    case Op::Rem:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return true;
    case Op::Cast: return !e.type().is_float();
    default: return false;
  }
}

/// The narrow floats that anything discontinuous reads, as they are or through moves and choices.
/// All their readers take them rounded, so that `x - floor(x)` is never negative.
std::unordered_set<Tensor> read_sharply(const Tensors& tensors) {
  std::unordered_set<Tensor> found;
  Exprs pending;
  for (const Tensor tensor : tensors) {
    const Operation* operation = operation_of(tensor);
    if (operation != nullptr && operation->as<Sort>() != nullptr)
      pending.push_back(operation->operands[0](operation->operands[0].axes()));
    const auto is_narrow_tensor = [](Tensor operand) { return is_narrow_float(operand.dtype()); };
    if (tensor.kind() != TensorKind::Compute ||
        std::ranges::none_of(tensor.operands(), is_narrow_tensor))
      continue;
    for (const Expr e : subexpressions({tensor.body()})) {
      if (is_discontinuous(e)) append(pending, e.args());
    }
  }
  while (!pending.empty()) {
    const Expr e = pending.back();
    pending.pop_back();
    if (!is_narrow_float(e.dtype())) continue;
    if (e.op() == Op::Select) append(pending, std::span(e.args()).subspan(1));
    if (e.op() != Op::Read || !found.insert(tensor_of(e)).second) continue;
    if (tensor_of(e).kind() == TensorKind::Compute) pending.push_back(tensor_of(e).body());
  }
  return found;
}

class Widener {
 public:
  explicit Widener(Revision revise = {}) : revise_(std::move(revise)) {}

  Graph run(Graph graph) {
    const Tensors tensors = graph.tensors();
    rounded_ = read_sharply(tensors);
    for (const Tensor tensor : tensors) {
      if (tensors_.contains(tensor)) continue;
      if (tensor.kind() == TensorKind::Compute) {
        add_formula(tensor);
      } else if (tensor.kind() == TensorKind::Result) {
        add_operation(*operation_of(tensor));
      } else {
        add(tensor, tensor);
      }
    }
    for (Output& output : graph.outputs) output.tensor = tensors_.at(output.tensor).stored;
    for (Tensor& binder : graph.binders) binder = tensors_.at(binder).stored;
    return graph;
  }

  Expr run(Expr value) {
    visit({value});
    return forms_of(value).stored;
  }

 private:
  /// Takes `successor` as one form of `tensor`, and derives the other.
  void add(Tensor tensor, Tensor successor) {
    const DType dtype = tensor.dtype();
    const Tensor stored = converted(tensor, successor, dtype);
    const bool is_exact = successor == stored || !is_float(dtype) || rounded_.contains(tensor);
    tensors_[tensor] = {converted(tensor, is_exact ? stored : successor, carrier_of(dtype)), stored,
                        is_exact};
  }

  void add_formula(Tensor tensor) {
    visit({tensor.body()});
    const Forms<Expr> body = forms_of(tensor.body());
    const auto with_body = [&](Expr e) {
      return e == tensor.body() && !has_moved_symbols_ ? tensor : redefine(tensor, e);
    };
    const Tensor wide = with_body(revise_ ? revise_(tensor, body.wide) : body.wide);
    const bool is_to_round = !body.is_exact && rounded_.contains(tensor);
    if (body.is_derived || is_to_round || !is_narrow(tensor.dtype())) return add(tensor, wide);
    tensors_[tensor] = {wide, with_body(body.stored), body.is_exact};
  }

  void add_operation(const Operation& old) {
    const bool is_wide = computes(old);
    Operation made{old.kind,
                   {},
                   mapped(old.bodies, [&](const Graph& body) { return widen(body, revise_); }),
                   old.symbols};
    for (const Tensor operand : old.operands) {
      made.operands.push_back(is_wide ? tensors_.at(operand).wide : tensors_.at(operand).stored);
    }
    if (!has_moved_symbols_ && made.operands == old.operands &&
        std::ranges::equal(made.bodies, old.bodies, is_same)) {
      for (const Tensor result : old.results) add(result, result);
      return;
    }
    if (!old.symbols.empty()) has_moved_symbols_ = true;
    if (auto* scan = std::get_if<Scan>(&made.kind)) {
      visit(scan->fold.combiner);
      scan->fold.identity = wide_forms(scan->fold.identity);
      scan->fold.combiner = wide_forms(scan->fold.combiner);
    }
    Operation& operation = old.results[0].context().adopt(std::move(made));
    for (const Tensor result : old.results) {
      const DType dtype = is_wide ? carrier_of(result.dtype()) : result.dtype();
      operation.results.push_back(result_of(operation, dtype, result.shape()));
      operation.results.back().label() = result.label();
    }
    for (size_t i = 0; i < old.results.size(); ++i) add(old.results[i], operation.results[i]);
  }

  void visit(const Exprs& roots) {
    for (const Expr e : subexpressions(roots)) {
      if (!exprs_.contains(e)) exprs_.emplace(e, translate(e));
    }
  }

  Forms<Expr> forms_of(Expr e) const {
    if (!e.is_literal()) return exprs_.at(e);
    return {is_narrow(e.dtype()) ? literal(carrier_of(e.dtype()), e) : e, e};
  }

  Exprs wide_forms(const Exprs& exprs) const {
    return mapped(exprs, [&](Expr e) { return forms_of(e).wide; });
  }

  Forms<Expr> translate(Expr e) const {
    if (e.op() == Op::Read) return translate_read(e);
    const Exprs args = wide_forms(e.args());
    if (args == e.args() && !is_narrow(e.dtype())) return {e, e};
    if (e.op() != Op::Cast && is_discontinuous(e))
      return from_wide(
          e.type(),
          with_args(e, mapped(e.args(), [&](Expr arg) { return rounded(forms_of(arg)); })));
    switch (e.op()) {
      case Op::Operand: {
        const Expr wide = e.context()->intern(
            {.op = Op::Operand, .type = carrier_of(e.dtype()), .immediate = e.immediate()});
        return from_wide(e.type(), wide);
      }
      case Op::Cast: return translate_cast(e.type(), forms_of(e.arg(0)));
      case Op::Bitcast: return from_stored(bitcast(e.dtype(), forms_of(e.arg(0)).stored));
      case Op::Select: {
        const Forms<Expr> a = forms_of(e.arg(1));
        const Forms<Expr> b = forms_of(e.arg(2));
        return {with_args(e, args), select(args[0], a.stored, b.stored), a.is_exact && b.is_exact,
                a.is_derived || b.is_derived};
      }
      default: return from_wide(e.type(), with_args(e, args));
    }
  }

  static Forms<Expr> translate_cast(Type type, const Forms<Expr>& from) {
    if (is_narrow_float(type.element) && from.wide.type().is_index()) {
      return from_wide(type, cast(DType::F32, from.wide));
    }
    return from_stored(cast(type, rounded(from)));
  }

  Forms<Expr> translate_read(Expr e) const {
    const Forms<Tensor>& tensor = tensors_.at(tensor_of(e));
    if (tensor.wide == tensor_of(e) && wide_forms(e.args()) == e.args()) return {e, e};
    const Exprs indices = wide_forms(indices_of(e));
    const Expr guard = forms_of(guard_of(e)).wide;
    const Forms<Expr> fill = forms_of(fill_of(e));
    return {read(tensor.wide, indices, guard, fill.wide),
            read(tensor.stored, indices, guard, fill.stored), tensor.is_exact && fill.is_exact,
            fill.is_derived};
  }

  Revision revise_;
  std::unordered_set<Tensor> rounded_;
  std::unordered_map<Tensor, Forms<Tensor>> tensors_;
  std::unordered_map<Expr, Forms<Expr>> exprs_;
  /// Whether an operation that binds symbols has been made anew. Tensors run in order of creation,
  /// so all that follow it must be made anew too.
  bool has_moved_symbols_ = false;
};

}  // namespace

Graph widen(const Graph& graph, const Revision& revise) { return Widener(revise).run(graph); }

bool rounds_operands(Expr e) { return e.op() == Op::Cast || is_discontinuous(e); }

Expr widen_value(Expr value) { return Widener().run(value); }

}  // namespace plait::ir
