#include "ir/verify.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

bool is_function_only(Op op) { return op >= Op::Lane; }
bool is_graph_only(Op op) {
  return op == Op::Read || op == Op::Reduce || op == Op::Guarded || op == Op::Operand;
}

[[noreturn]] void broken(const std::string& place, std::string_view fault,
                         const std::string& part) {
  fail<InternalError>("internal error: {} {}: {}", place, fault, part);
}

/// A later fact may have made it so.
bool is_empty(Tensor tensor) {
  return std::ranges::any_of(tensor.shape(), [](Expr size) { return proves(size <= 0); });
}

bool is_certainly_out_of_range(Expr read) {
  const Exprs indices = indices_of(read);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (proves(indices[axis] < 0) ||
        proves(indices[axis] >= tensor_of(read).dim(static_cast<int>(axis))))
      return true;
  }
  return false;
}

void verify_tensor(Tensor tensor, const Graph& graph, const Exprs& symbols) {
  if (tensor.kind() == TensorKind::Input && !contains(graph.inputs, tensor) &&
      !contains(graph.weights, tensor)) {
    broken("the graph", "reads an input that it does not list", name_of(tensor));
  }
  if (tensor.kind() != TensorKind::Compute) return;
  for (Expr var : free_vars(tensor.body())) {
    if (!contains(tensor.axes(), var) && !contains(symbols, var)) {
      broken(name_of(tensor), "uses an unbound variable", to_string(var));
    }
  }
  if (contains(tensor.shape(), Expr(0))) return;
  for (Expr e : subexpressions({tensor.body()})) {
    if (is_function_only(e.op()) || e.type().is_vector()) {
      broken(name_of(tensor), "uses an operation of functions", to_string(e));
    }
    if (is_plain_read(e) && is_certainly_out_of_range(e) && !is_empty(tensor) &&
        !is_empty(tensor_of(e))) {
      broken(name_of(tensor), "reads out of range", to_string(e));
    }
  }
}

/// `symbols` are those that are bound outside it.
void verify_graph(const Graph& graph, Exprs symbols) {
  for (Tensor input : graph.inputs) append(symbols, input.shape());
  for (Tensor tensor : graph.tensors()) {
    verify_tensor(tensor, graph, symbols);
    const Operation* operation = operation_of(tensor);
    if (operation == nullptr || tensor != operation->results[0]) continue;
    Exprs inside = symbols;
    if (const auto* loop = operation->as<Loop>()) inside.push_back(loop->iteration);
    for (const Graph& body : operation->bodies) verify_graph(body, inside);
    append(symbols, operation->symbols);
  }
}

void verify_region(const Region& region, const Schedule& schedule) {
  std::unordered_set<Tensor> results;
  for (const Step& step : region.steps) {
    for (Tensor result : step.results) {
      const auto pointer = schedule.pointers.find(result);
      if (pointer == schedule.pointers.end() || pointer->second.dtype() != result.dtype())
        broken("the schedule", "has no pointer of the type of", name_of(result));
      if (!results.insert(result).second)
        broken("the schedule", "has two steps for", name_of(result));
    }
    const size_t bodies = step.control != nullptr ? step.control->bodies.size() : 0;
    if (step.regions.size() != bodies)
      broken("the schedule", "has the wrong bodies for", name_of(step.results.at(0)));
    for (const Region& inner : step.regions) verify_region(inner, schedule);
  }
  for (const Output& output : region.graph.outputs) {
    if (!results.contains(output.tensor))
      broken("the schedule", "has no step for the output", quote(output.name));
  }
}

bool is_thread_loop(const Stmt& stmt) {
  const auto* loop = std::get_if<For>(&stmt);
  return loop != nullptr && loop->kind == For::Kind::Thread;
}

class FunctionVerifier {
 public:
  FunctionVerifier(const Function& function, const Module& module)
      : function_(function), module_(module) {}

  void run() {
    for (Expr param : function_.params) define(param);
    const bool on_host =
        function_.kind == Function::Kind::Host || function_.kind == Function::Kind::Mixed;
    check(function_.body, on_host);
  }

 private:
  static constexpr std::string_view kWritesFromHost = "writes a kernel's memory from the host";

  void need(bool condition, std::string_view fault, Expr part = {}) const {
    if (!condition) broken(function_.name, fault, part.defined() ? to_string(part) : "");
  }

  void define(Expr var) { need(visible_.insert(var).second, "defines a variable twice", var); }

  void check(const Block& block, bool on_host) {
    for (const Stmt& stmt : block) {
      for (Expr e : subexpressions(uses_of(stmt))) {
        need(e.op() != Op::Var || visible_.contains(e), "uses an undefined variable", e);
        need(!is_graph_only(e.op()), "uses an operation of graphs", e);
        need(!on_host || e.op() != Op::Load, "reads a kernel's memory from the host", e);
      }
      check_placement(stmt, on_host);
      const Expr var = definition_of(stmt);
      if (var.defined()) define(var);
      for (const Block* inner : blocks_of(stmt))
        check(*inner, on_host && !std::holds_alternative<Device>(stmt));
      if (std::holds_alternative<For>(stmt)) visible_.erase(var);
    }
    for (const Stmt& stmt : block) {
      if (const Expr var = definition_of(stmt); var.defined()) visible_.erase(var);
    }
  }

  void check_placement(const Stmt& stmt, bool on_host) {
    const bool is_mixed = function_.kind == Function::Kind::Mixed;
    std::visit(
        Overloaded{
            [&](const Let& s) {
              const bool retypes = s.var.type().is_pointer() && s.value.type().is_pointer();
              need(retypes || s.var.type().scalar() == s.value.type().scalar(),
                   "gives the wrong type to", s.var);
              if (s.is_mutable) mutable_.insert(s.var);
            },
            [&](const Assign& s) {
              for (Expr var : s.vars) need(mutable_.contains(var), "assigns to a constant", var);
            },
            [&](const Store& s) {
              need(s.pointer.dtype() == s.value.dtype(), "stores the wrong type in", s.pointer);
              need(!on_host || stack_.contains(s.pointer), kWritesFromHost, s.pointer);
            },
            [&](const Atomic& s) { need(!on_host, kWritesFromHost, s.pointer); },
            [&](const For& s) {
              need(s.kind == For::Kind::Serial || !on_host, "has a thread axis on the host", s.var);
            },
            [&](const Allocate& s) {
              need(is_mixed || s.memory <= Allocate::Memory::Shared, "has no plan for", s.pointer);
              if (s.memory == Allocate::Memory::Stack) stack_.insert(s.pointer);
            },
            [&](const Copy& s) {
              need(!on_host && s.to.type() == s.from.type(), "has a bad copy to", s.to);
            },
            [&](const Check& s) { need(on_host, "checks outside the host", s.condition); },
            [&](const Device& s) {
              need(is_mixed && on_host, "has a misplaced kernel");
              need(std::ranges::count_if(s.body, is_thread_loop) <= 1,
                   "has two thread loops in a kernel");
            },
            [&](const Launch& s) {
              need(on_host && matches_a_kernel(s), "has a bad launch of " + s.function);
            },
            [](const auto&) {},
        },
        stmt.base());
  }

  bool matches_a_kernel(const Launch& launch) const {
    const auto kernel = std::ranges::find(module_.functions, launch.function, &Function::name);
    const auto type_of = [](Expr e) { return e.type(); };
    return kernel != module_.functions.end() && kernel->kind == Function::Kind::Device &&
           mapped(kernel->params, type_of) == mapped(launch.args, type_of) &&
           kernel->thread_axes.size() == launch.extents.size();
  }

  const Function& function_;
  const Module& module_;
  std::unordered_set<Expr> visible_, ever_defined_, mutable_, stack_;
};

}  // namespace

void verify(const Graph& graph) { verify_graph(graph, {}); }

void verify(const Schedule& schedule) { verify_region(schedule.main, schedule); }

void verify(const Module& module) {
  for (const Function& function : module.functions) FunctionVerifier(function, module).run();
}

}  // namespace plait::ir
