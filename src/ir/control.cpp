// Branches and loops. A body is built in the open, using whatever tensors it likes, and is then
// closed: each outer tensor that it reads becomes an input, and an operand of the operation.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// For sizes of which nothing is known.
constexpr int64_t kTypicalSize = 32;

class Scope {
 public:
  explicit Scope(Context& context)
      : context_(context), number_(context.enter_scope()), origins_(context.open_origins()) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    while (context_.open_origins() > origins_) context_.leave_origin();
    context_.leave_scope();
  }
  int number() const { return number_; }

 private:
  Context& context_;
  int number_;
  size_t origins_;
};

/// A body before it is closed. Tensors older than `first_tensor` are outside it.
struct OpenBody {
  int scope = 0;
  int first_tensor = 0;
  Tensors state;
  Tensors outputs;
  bool fails = false;
};

Shape current_shape(Tensor tensor) { return mapped(tensor.shape(), simplify); }

Tensors binders_of(Context& context, int scope) {
  return mapped(context.binders(scope), [](const TensorNode* node) { return Tensor(node); });
}

/// The body's own tensors, in order. The outer ones that they read are added to `captures`.
Tensors members_of(Context& context, const OpenBody& body, Tensors& captures) {
  Tensors members;
  std::unordered_set<Tensor> seen;
  Tensors pending = body.outputs;
  append(pending, binders_of(context, body.scope));
  while (!pending.empty()) {
    const Tensor tensor = pending.back();
    pending.pop_back();
    if (tensor.is_constant() || contains(body.state, tensor) || !seen.insert(tensor).second)
      continue;
    if (tensor.id() < body.first_tensor) {
      add_unique(captures, tensor);
      continue;
    }
    members.push_back(tensor);
    append(pending, tensor.operands());
  }
  std::ranges::sort(members, {}, &Tensor::id);
  return members;
}

Graph close(Context& context, const OpenBody& body, const Tensors& members,
            const Tensors& captures) {
  Graph graph{.context = context.borrowed(), .inputs = body.state, .scope = body.scope};
  std::unordered_map<Tensor, Tensor> inside;
  for (Tensor capture : captures)
    inside[capture] =
        graph.inputs.emplace_back(input(context, "", capture.dtype(), capture.shape()));
  const auto closed = [&](Tensor tensor) {
    return inside.contains(tensor) ? inside.at(tensor) : tensor;
  };

  for (Tensor member : members) {
    if (inside.contains(member)) continue;
    if (const Operation* operation = operation_of(member)) {
      const Tensors& results =
          with_operands(*operation, mapped(operation->operands, closed), operation->bodies).results;
      for (size_t i = 0; i < results.size(); ++i) inside[operation->results[i]] = results[i];
      continue;
    }
    inside[member] = define(context, member.shape(), [&](const Exprs& i) {
      return substitute(redirect_reads(member.body(), closed), member.axes(), i);
    });
    inside[member].label() = member.label();
  }
  for (Tensor output : body.outputs)
    graph.outputs.push_back({"", closed(output), current_shape(output)});
  graph.binders = mapped(binders_of(context, body.scope), closed);
  return graph;
}

/// Completes an operation whose kind, symbols and leading operands are set.
Tensors finish(Context& context, Operation made, const std::vector<OpenBody>& bodies,
               const std::vector<Shape>& shapes) {
  Tensors captures;
  const std::vector<Tensors> members =
      mapped(bodies, [&](const OpenBody& body) { return members_of(context, body, captures); });
  for (size_t i = 0; i < bodies.size(); ++i)
    made.bodies.push_back(close(context, bodies[i], members[i], captures));
  append(made.operands, captures);
  Operation& operation = context.adopt(std::move(made));
  for (size_t i = 0; i < shapes.size(); ++i)
    operation.results.push_back(result_of(operation, bodies[0].outputs[i].dtype(), shapes[i]));
  if (!operation.symbols.empty())
    context.binders(context.current_scope()).push_back(&operation.results[0].node());
  return operation.results;
}

/// Whether a size can be evaluated before the body whose first symbol is no older than `marker`.
bool is_known_before(Expr size, Expr marker) {
  return std::ranges::all_of(free_vars(size),
                             [&](Expr symbol) { return symbol.id() < marker.id(); });
}

OpenBody open_branch(Context& context, const std::function<Tensors()>& build, std::string& error) {
  const Scope scope(context);
  OpenBody body{scope.number(), context.tensor_count()};
  try {
    body.outputs = build();
  } catch (const ModelError& fault) {
    error = fault.what();
    body.fails = true;
    context.binders(body.scope).clear();
    context.refuse(error);
  }
  return body;
}

void require_alike(Tensor a, Tensor b, const std::string& what) {
  if (a.dtype() == b.dtype() && a.rank() == b.rank()) return;
  const std::string message = fmt::format(
      "{} is {}{} in one case and {}{} in another, but must keep its type and rank", what,
      name_of(a.dtype()), to_string(a.shape()), name_of(b.dtype()), to_string(b.shape()));
  if (a.dtype() != b.dtype()) throw ModelError(message);
  throw RankVaries(message);
}

}  // namespace

Tensors branch(Context& context, Expr condition, const std::function<Tensors()>& then,
               const std::function<Tensors()>& otherwise) {
  condition = simplify(condition);
  if (condition.is_literal()) return condition.is_true() ? then() : otherwise();
  if (!is_uniform(condition)) {
    condition = read_sizes(define(context, {}, [&](const Exprs&) { return condition; }),
                           "condition", 1)[0] > 0;
  }
  const Expr marker = context.local("marker", kIndex);
  std::string error;
  std::vector<OpenBody> bodies{open_branch(context, then, error),
                               open_branch(context, otherwise, error)};
  if (bodies[0].fails && bodies[1].fails) throw ModelError(error);
  for (int side : {0, 1}) {
    if (!bodies[side].fails) continue;
    // Its outputs are never computed, and are there only to agree with the other's.
    bodies[side].outputs = mapped(bodies[1 - side].outputs, [&](Tensor other) {
      const Shape shape = mapped(current_shape(other), [&](Expr size) {
        return is_known_before(size, marker) ? size : Expr(0);
      });
      return define(context, shape, [&](const Exprs&) { return literal(other.dtype(), 0); });
    });
  }
  const Tensors& first = bodies[0].outputs;
  const Tensors& second = bodies[1].outputs;
  if (first.size() != second.size())
    fail<ModelError>("the branches have {} and {} outputs, but must have as many", first.size(),
                     second.size());
  if (first.empty()) return {};

  Operation made{Branch{condition}};
  std::vector<Shape> shapes;
  for (size_t i = 0; i < first.size(); ++i) {
    require_alike(first[i], second[i], fmt::format("output {}", i));
    Shape& shape = shapes.emplace_back(current_shape(first[i]));
    for (int axis = 0; axis < first[i].rank(); ++axis) {
      const Expr other = simplify(second[i].dim(axis));
      if (shape[axis] == other && is_known_before(other, marker)) continue;
      shape[axis] = made.symbols.emplace_back(
          context.late_symbol("size", std::max(hinted(shape[axis]), hinted(other))));
    }
  }
  return finish(context, std::move(made), bodies, shapes);
}

namespace {

class LoopBuilder {
 public:
  using Body = std::function<Iteration(Expr, const Tensors&)>;

  LoopBuilder(Context& context, Expr trips, const Tensors& initial)
      : context_(context),
        initial_(initial),
        loop_{.trips = max(simplify(trips), 0),
              .carried = static_cast<int>(initial.size()),
              .initial_shapes = mapped(initial, current_shape)},
        varies_(mapped(initial, [](Tensor tensor) { return std::vector<bool>(tensor.rank()); })) {}

  Tensors build(const Body& body) {
    while (!try_body(body)) {
    }
    const int results = static_cast<int>(open_.outputs.size()) - (loop_.may_stop ? 1 : 0);
    if (results == 0) return {};
    Operation made{loop_, initial_};
    std::vector<Shape> shapes;
    for (int i = 0; i < loop_.carried; ++i) {
      shapes.push_back(shape_with(i, [&](int64_t hint) {
        return made.symbols.emplace_back(context_.late_symbol("size", hint));
      }));
    }
    Expr length = loop_.trips;
    if (loop_.may_stop && results > loop_.carried)
      length = made.symbols.emplace_back(context_.late_symbol("length", kTypicalSize));
    for (int i = loop_.carried; i < results; ++i) {
      Shape& shape = shapes.emplace_back(current_shape(open_.outputs[i]));
      if (!std::ranges::all_of(shape,
                               [&](Expr size) { return is_known_before(size, loop_.iteration); })) {
        fail<SliceVaries>(
            "the slices of a stacked output have the shape {}, which may change from one iteration "
            "to the next",
            to_string(shape));
      }
      shape.insert(shape.begin(), length);
    }
    return finish(context_, std::move(made), {open_}, shapes);
  }

 private:
  /// The shape of a state, with a new symbol for each size that varies.
  Shape shape_with(int state, const std::function<Expr(int64_t hint)>& new_symbol) const {
    Shape shape = loop_.initial_shapes[state];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (varies_[state][axis])
        shape[axis] = new_symbol(std::max(hinted(shape[axis]), kTypicalSize));
    }
    return shape;
  }

  /// False if a size turns out to vary that was taken not to.
  bool try_body(const Body& body) {
    const Scope scope(context_);
    open_ = {scope.number(), context_.tensor_count()};
    loop_.iteration = context_.late_symbol("iteration", 1, false, loop_.trips);
    for (int i = 0; i < loop_.carried; ++i) {
      const Shape shape =
          shape_with(i, [&](int64_t hint) { return context_.late_symbol("size", hint); });
      open_.state.push_back(input(context_, "", initial_[i].dtype(), shape));
    }
    const Iteration step = body(loop_.iteration, open_.state);
    ensure(step.next.size() == initial_.size(),
           "a loop's body returned the wrong number of states");
    open_.outputs = step.next;
    append(open_.outputs, step.slices);
    loop_.may_stop = step.proceed.defined() && !step.proceed.is_true();
    if (loop_.may_stop) {
      open_.outputs.push_back(
          define(context_, {}, [&](const Exprs&) { return cast(DType::I64, step.proceed); }));
    }

    bool settled = true;
    for (int i = 0; i < loop_.carried; ++i) {
      require_alike(initial_[i], step.next[i], fmt::format("state {}", i));
      for (int axis = 0; axis < initial_[i].rank(); ++axis) {
        if (varies_[i][axis] || simplify(step.next[i].dim(axis)) == loop_.initial_shapes[i][axis])
          continue;
        varies_[i][axis] = true;
        settled = false;
      }
    }
    return settled;
  }

  Context& context_;
  const Tensors& initial_;
  Loop loop_;
  std::vector<std::vector<bool>> varies_;
  OpenBody open_;
};

}  // namespace

Tensors loop(Context& context, Expr trips, const Tensors& initial,
             const std::function<Iteration(Expr, const Tensors&)>& body) {
  return LoopBuilder(context, trips, initial).build(body);
}

}  // namespace plait::ir
