// A graph as a kernel: its hints, its constants, and then its tensors in order, with each fact as
// early as its sizes are known. Formulas are first simplified by all the facts, as they will be
// when they are parsed.
#include <cmath>
#include <map>

#include "base/support.hpp"
#include "frontend/text/scope.hpp"
#include "frontend/text/spelling.hpp"
#include "frontend/text/text.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/operand.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// Larger constants go after the kernel, in base 64.
constexpr int64_t kMostListed = 16;

bool is_one(Expr size) { return simplify(size) == Expr(1); }

Expr simplified_body(Tensor tensor) {
  return rewrite(simplify(tensor.body()), [&](Expr e) {
    if (contains(tensor.axes(), e) && is_one(extent_of(e))) return Expr(0);
    if (e.op() != Op::Read) return e;
    Exprs indices = indices_of(e);
    for (int axis = 0; axis < tensor_of(e).rank(); ++axis) {
      if (is_one(tensor_of(e).dim(axis))) indices[axis] = 0;
    }
    return read(tensor_of(e), indices, guard_of(e), fill_of(e));
  });
}

/// Axes of size 1 have the same lines, but the result may differ along only the right one.
int axis_of(const Lines& lines, const Operation& operation) {
  const Tensor tensor = operation.operands[0];
  const Shape result = ops::shape_of(operation.results[0]);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Lines own = lines_along(tensor.shape(), axis);
    if (simplify(own.outer) == simplify(lines.outer) &&
        simplify(own.length) == simplify(lines.length) &&
        simplify(own.inner) == simplify(lines.inner) &&
        ops::replaced(ops::shape_of(tensor), axis, result[axis]) == result)
      return axis;
  }
  fail<InternalError>("internal error: an operation runs along no axis of its operand");
}

/// The fact that fails every run of a body, if it has one.
std::optional<Fact> refusal_of(const Graph& graph) {
  for (const Fact& fact : graph.facts()) {
    if (fact.condition.is_false()) return fact;
  }
  return std::nullopt;
}

class Transcriber {
 public:
  explicit Transcriber(const Graph& graph) : graph_(graph), context_(*graph.context) {}

  Node run(std::string name) {
    for (const Tensor input : graph_.inputs) introduce(input, input.label().name);
    Nodes parameters = mapped(graph_.inputs, [&](Tensor input) { return declaration(input); });
    Nodes body;
    for (const Tensor constant : constants_in(graph_)) body.push_back(constant_statement(constant));
    statements(graph_, results_of(graph_), body);
    if (!hints_.empty()) body.insert(body.begin(), {Kind::Hint, "", std::move(hints_)});
    Names output_names;
    Nodes outputs = mapped(graph_.outputs, [&](const Output& output) {
      Node tensor = reference(output.tensor);
      const std::string given = output_names.claim(output.name);
      return tensor.text == given ? tensor : make(Kind::Binding, given, tensor);
    });
    return make(Kind::Kernel, std::move(name), list_of(std::move(parameters)),
                list_of(std::move(outputs)), list_of(std::move(body)));
  }

 private:
  // Names.

  Node introduce(Tensor tensor, const std::string& wanted) {
    const std::string name = names_.claim(wanted.empty() ? fmt::format("t{}", ++unnamed_) : wanted);
    names_.tensors[tensor] = {name, ++ordinals_};
    return name_node(name);
  }
  Node introduce(Tensor tensor) { return introduce(tensor, tensor.label().name); }
  Node introduce(Expr symbol) {
    return name_node(names_.vars[symbol] = names_.claim(symbol.name()));
  }

  Node introduce_with_hint(Expr symbol) {
    Node name = introduce(symbol);
    const int64_t hint = std::clamp<int64_t>(context_.hint(symbol), 0, kLargestSize);
    if (hint != kUsualHint) hints_.push_back(make(Kind::Binding, name.text, spell_number(hint)));
    return name;
  }

  Node reference(Tensor tensor) const { return name_node(names_.tensors.at(tensor).name); }
  Nodes references(std::span<const Tensor> tensors) const {
    return mapped(tensors, [&](Tensor tensor) { return reference(tensor); });
  }
  Node formula(Expr e) { return spell({simplify(e)}, names_); }

  Node declaration(Tensor tensor) {
    return extended(make(Kind::Declaration, reference(tensor).text,
                         name_node(std::string(name_of(tensor.dtype())))),
                    mapped(tensor.shape(), [&](Expr size) {
                      if (size.is_literal()) return spell_number(size);
                      return names_.vars.contains(size) ? name_node(names_.vars.at(size))
                                                        : introduce_with_hint(size);
                    }));
  }

  /// Names the sizes of the tensors that are symbols and have none yet.
  void name_sizes(std::span<const Tensor> tensors, Nodes& block) {
    for (const Tensor tensor : tensors) {
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        const Expr size = tensor.dim(axis);
        if (size.op() != Op::Var || names_.vars.contains(size)) continue;
        block.push_back(make(Kind::Let, "",
                             make(Kind::Binding, introduce(size).text,
                                  make(Kind::Call, "dim", reference(tensor), spell_number(axis)))));
      }
    }
  }

  // Which tensors.

  Expr body_of(Tensor tensor) {
    Expr& body = bodies_[tensor];
    if (!body.defined()) body = simplified_body(tensor);
    return body;
  }

  /// As Graph::tensors, without those that only unsimplified formulas read.
  Tensors needed(const Graph& graph, Tensors pending) {
    append(pending, graph.binders);
    std::map<int, Tensor> found;
    while (!pending.empty()) {
      const Tensor tensor = pending.back();
      pending.pop_back();
      if (!found.emplace(tensor.id(), tensor).second) continue;
      if (tensor.kind() == TensorKind::Compute)
        append(pending, mapped(reads_in(body_of(tensor)), tensor_of));
      if (const Operation* operation = operation_of(tensor)) {
        append(pending, operation->operands);
        append(pending, operation->results);
      }
    }
    return mapped(found, [](const auto& entry) { return entry.second; });
  }

  static Tensors results_of(const Graph& graph) {
    return mapped(graph.outputs, [](const Output& output) { return output.tensor; });
  }

  Tensors constants_in(const Graph& graph) {
    Tensors constants;
    for (const Tensor tensor : needed(graph, results_of(graph))) {
      if (tensor.kind() == TensorKind::Constant) constants.push_back(tensor);
      const Operation* operation = operation_of(tensor);
      if (operation == nullptr || tensor != operation->results[0]) continue;
      for (const Graph& body : operation->bodies) {
        if (!refusal_of(body)) append(constants, constants_in(body));
      }
    }
    std::ranges::sort(constants, {}, &Tensor::id);
    constants.erase(std::ranges::unique(constants).begin(), constants.end());
    return constants;
  }

  // Statements.

  Node constant_statement(Tensor tensor) {
    introduce(tensor);
    Node node = make(Kind::Const, "", declaration(tensor), Node());
    const Array& array = tensor.data();
    Exprs elements;
    for (int64_t n = 0; n < array.count() && array.count() <= kMostListed; ++n)
      elements.push_back(literal_at(array, n));
    // Only its bytes tell one NaN from another.
    if (array.count() > kMostListed ||
        std::ranges::any_of(elements, [](Expr e) { return std::isnan(e.real()); })) {
      node.data = std::make_shared<const Array>(array);
    } else {
      node.parts[1] =
          tensor.rank() == 0 ? spell_number(elements[0]) : list_of(mapped(elements, spell_number));
    }
    return node;
  }

  Node requirement(const Fact& fact) {
    return make(Kind::Require, "", spell({fact.condition}, names_),
                name_node(context_.checks().at(fact.check)));
  }

  void statements(const Graph& graph, const Tensors& results, Nodes& block) {
    std::vector<Fact> facts = graph.facts();
    const auto state_facts = [&] {
      std::erase_if(facts, [&](const Fact& fact) {
        const bool is_ready = std::ranges::all_of(
            free_vars(fact.condition), [&](Expr symbol) { return names_.vars.contains(symbol); });
        if (is_ready) block.push_back(requirement(fact));
        return is_ready;
      });
    };
    state_facts();
    for (const Tensor tensor : needed(graph, results)) {
      if (names_.tensors.contains(tensor)) continue;
      if (const Operation* operation = operation_of(tensor)) {
        operation_statements(*operation, block);
        if (!operation->symbols.empty()) state_facts();
      } else {
        ensure(tensor.kind() == TensorKind::Compute,
               "the graph reads an input that it does not list");
        block.push_back(definition(tensor));
      }
    }
  }

  Node origin_of(Tensor tensor) const {
    const std::vector<int>& origins = tensor.label().origins;
    if (origins.empty()) return {};
    const Origin& origin = context_.origins().at(origins.back());
    if (origin.op == kPlainOrigin && origin.name == reference(tensor).text) return {};
    return make(Kind::Origin, origin.op, name_node(origin.name));
  }

  Node definition(Tensor tensor) {
    Node target = introduce(tensor);
    return with_axes(tensor.axes(), "i", names_, [&](Nodes indices) {
      if (!indices.empty()) target = {Kind::Read, target.text, std::move(indices)};
      return make(Kind::Define, "", make(Kind::List, "", target), spell({body_of(tensor)}, names_),
                  origin_of(tensor));
    });
  }

  void operation_statements(const Operation& operation, Nodes& block) {
    if (const auto* sizes = operation.as<ReadSizes>()) {
      const Node message = sizes->check ? name_node(context_.checks().at(*sizes->check)) : Node();
      block.push_back(extended(
          make(Kind::Sizes, sizes->check ? "size" : "offset", reference(operation.operands[0]),
               message),
          mapped(operation.symbols, [&](Expr symbol) { return introduce_with_hint(symbol); })));
      return;
    }
    Nodes targets = mapped(operation.results, [&](Tensor result) { return introduce(result); });
    block.push_back(make(Kind::Define, "", list_of(std::move(targets)), value_of(operation),
                         origin_of(operation.results[0])));
    name_sizes(operation.results, block);
  }

  Node value_of(const Operation& operation) {
    const Nodes operands = references(operation.operands);
    if (const auto* scatter = operation.as<Scatter>()) {
      return make(Kind::Call, "scatter", operands[0], make(Kind::Call, "unchecked", operands[1]),
                  operands[2], formula(scatter->width),
                  name_node(std::string(scatter->op ? info(*scatter->op).name : "replace")));
    }
    if (const auto* scan = operation.as<Scan>()) {
      return extended(make(Kind::Call, "scan",
                           operands.size() == 1 ? operands[0] : Node{Kind::Tuple, "", operands},
                           spell_number(axis_of(scan->lines, operation))),
                      spell_fold(scan->fold, names_));
    }
    if (const auto* sort = operation.as<Sort>()) {
      Node keep = formula(sort->keep);
      if (!(sort->keep <= sort->lines.length).is_true()) keep = make(Kind::Call, "unchecked", keep);
      return make(Kind::Call, "argsort", operands[0], spell_number(axis_of(sort->lines, operation)),
                  keep, name_node(sort->descending ? "descending" : "ascending"));
    }
    if (const auto* loop = operation.as<Loop>()) return loop_node(operation, *loop);
    Node node = make(Kind::Branch, "", formula(operation.as<Branch>()->condition));
    for (const Graph& body : operation.bodies)
      node.parts.push_back(block_of(operation, body, 0, false));
    return node;
  }

  Node loop_node(const Operation& operation, const Loop& loop) {
    const Graph& body = operation.bodies[0];
    Node node = make(Kind::Loop, introduce(loop.iteration).text, formula(loop.trips), list_of({}));
    for (int n = 0; n < loop.carried; ++n) {
      node.parts[1].parts.push_back(
          make(Kind::Binding, introduce(body.inputs[n]).text, reference(operation.operands[n])));
    }
    node.parts.push_back(block_of(operation, body, loop.carried, loop.may_stop));
    return node;
  }

  /// The body's inputs after its states go by the names of the operands that they stand for.
  Node block_of(const Operation& operation, const Graph& body, size_t states, bool may_stop) {
    if (const auto refusal = refusal_of(body)) return make(Kind::List, "", requirement(*refusal));
    const int outer = ordinals_;
    for (size_t n = states; n < body.inputs.size(); ++n)
      names_.tensors[body.inputs[n]] = Names::Entry(names_.tensors.at(operation.operands[n]));
    Nodes block;
    name_sizes(std::span(body.inputs).first(states), block);

    Tensors results = results_of(body);
    Expr proceed;
    if (may_stop) {
      proceed = cast(DType::Bool, body_of(results.back()));
      results.pop_back();
    }
    Tensors wanted = results;
    if (may_stop) append(wanted, mapped(reads_in(proceed), tensor_of));
    statements(body, wanted, block);
    block.push_back(
        extended(make(Kind::Yield, "", may_stop ? formula(proceed) : Node()), references(results)));
    // A formula of constants may be wanted again outside.
    std::erase_if(names_.tensors, [&](const auto& entry) { return entry.second.ordinal > outer; });
    return list_of(std::move(block));
  }

  const Graph& graph_;
  const Context& context_;
  Names names_;
  std::unordered_map<Tensor, Expr> bodies_;
  Nodes hints_;
  int unnamed_ = 0;
  int ordinals_ = 0;
};

}  // namespace

Document transcribe(const Graph& graph, std::string name) {
  return {.kernel = Transcriber(graph).run(std::move(name)), .is_trusted = true};
}

}  // namespace plait::text
