#include "ir/print.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <unordered_map>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/expr_printer.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

std::string identifier(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     std::ranges::all_of(name, is_plain);
  return plain ? name : quote(name);
}

std::string literal_text(Expr e) {
  if (e.type().is_bool()) return e.is_true() ? "true" : "false";
  if (e.type().is_index()) return std::to_string(e.bits());
  if (e.dtype() == DType::F32) {
    const std::string text = fmt::format("{}", static_cast<float>(e.real()));
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  if (e.dtype() == DType::F64) return fmt::format("f64({})", e.real());
  if (e.type().is_float())
    return fmt::format("{}({})", name_of(e.dtype()), static_cast<float>(e.real()));
  if (e.dtype() == DType::U64) return fmt::format("u64({})", static_cast<uint64_t>(e.bits()));
  return fmt::format("{}({})", name_of(e.dtype()), e.bits());
}

/// Indices and reads read best in place, but repeating long ones would grow exponentially.
constexpr int64_t kLongestRepeat = 32;

std::string operation_text(const Operation& operation) {
  const auto along = [](const Lines& lines) {
    return to_string({lines.outer, lines.length, lines.inner});
  };
  return std::visit(
      Overloaded{
          [](const Scatter& s) {
            return fmt::format("scatter<{} rows of {}>", s.op ? info(*s.op).name : "replace",
                               to_string(s.width));
          },
          [&](const Scan& s) {
            return fmt::format("scan<{} by {}>", along(s.lines), to_string(s.fold.combiner));
          },
          [&](const Sort& s) {
            return fmt::format("argsort<{} {}, first {}>", along(s.lines),
                               s.descending ? "down" : "up", to_string(s.keep));
          },
          [](const ReadSizes&) { return std::string("read_sizes"); },
          [](const Branch& s) { return fmt::format("if<{}>", to_string(s.condition)); },
          [](const Loop& s) {
            return fmt::format("loop<{} < {}{}>", to_string(s.iteration), to_string(s.trips),
                               s.may_stop ? ", or until told" : "");
          },
      },
      operation.kind);
}

class FunctionPrinter {
 public:
  std::string operator()(const Function& function) {
    constexpr std::array kKinds{"mixed", "host", "device", "shared"};
    const std::string params = join(function.params, ", ", [&](Expr var) { return typed(var); });
    nest(fmt::format("{} {}({})", kKinds[static_cast<int>(function.kind)], function.name, params),
         function.body);
    return std::move(text_);
  }

  void operator()(const Let& s) {
    const std::string var = typed(s.var);
    line(fmt::format("{} {} = {}", s.is_mutable ? "var" : "let", var, print_(s.value)));
  }
  void operator()(const Assign& s) {
    const std::string vars = print_(s.vars);
    line(fmt::format("{} = {}", vars, print_(s.values)));
  }
  void operator()(const Store& s) {
    const std::string guard = s.guard.is_true() ? "" : fmt::format("if {}: ", print_(s.guard));
    const std::string place = print_(load(s.pointer, s.index));
    line(fmt::format("{}{}{} = {}", guard, s.streams ? "stream " : "", place, print_(s.value)));
  }
  void operator()(const Copy& s) {
    const std::string guard = s.guard.is_true() ? "" : " if " + print_(s.guard);
    line(fmt::format("{}<{}>({}){}", s.is_async ? "copy_async" : "copy", s.count,
                     print_(Exprs{s.to, s.from}), guard));
  }
  void operator()(const Barrier&) { line("barrier"); }
  void operator()(const For& s) {
    const std::string var = print_.name(s.var);
    std::string end = s.end.defined() ? print_(s.end) : "";
    if (s.proceed.defined()) end += " while " + print_(s.proceed);
    constexpr std::array kKinds{"for", "parallel", "member", "unrolled"};
    nest(
        fmt::format("{} {} in {}..{}", kKinds[static_cast<int>(s.kind)], var, print_(s.begin), end),
        s.body);
  }
  void operator()(const If& s) {
    nest("if " + print_(s.condition), s.then);
    if (!s.otherwise.empty()) nest("else", s.otherwise);
  }
  void operator()(const Allocate& s) {
    constexpr std::array kMemories{"stack", "shared", "worker", "global", "carried"};
    const std::string var = typed(s.pointer);
    line(fmt::format("let {} = allocate<{}>({})", var, kMemories[static_cast<int>(s.memory)],
                     print_(s.count)));
  }
  void operator()(const Atomic& s) {
    const std::string previous =
        s.previous.defined() ? fmt::format("let {} = ", typed(s.previous)) : "";
    const std::string place = print_(load(s.pointer, s.index));
    line(fmt::format("{}atomic_{}<{}>({}, {})", previous, info(s.op).name,
                     name_of(s.implementation), place, print_(s.value)));
  }
  void operator()(const Evaluate& s) { line(print_(s.call)); }
  void operator()(const Prefetch& s) { line(fmt::format("prefetch({})", print_(s.address))); }
  void operator()(const Check& s) {
    line(fmt::format("check<{}>({})", s.check, print_(s.condition)));
  }
  void operator()(const Device& s) { nest(fmt::format("kernel {}", s.kernel), s.body); }
  void operator()(const Launch& s) {
    const std::string extents = print_(s.extents);
    line(fmt::format("launch {}<{}>({})", s.function, extents, print_(s.args)));
  }

 private:
  std::string typed(Expr var) { return print_.name(var) + ": " + to_string(var.type()); }

  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + "\n"; }

  void nest(const std::string& head, const Block& body) {
    line(head + " {");
    ++depth_;
    for (const Stmt& stmt : body) std::visit(*this, stmt.base());
    --depth_;
    line("}");
  }

  ExprPrinter print_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string ExprPrinter::operator()(const Exprs& roots) {
  shared_.clear();
  const Exprs order = subexpressions(roots);
  std::unordered_map<Expr, int> uses;
  for (Expr e : order) {
    for (Expr arg : e.args()) ++uses[arg];
  }
  std::vector<std::string> definitions;
  std::unordered_map<Expr, int64_t> lengths;
  for (Expr e : order) {
    int64_t& length = lengths[e] = 1;
    for (Expr arg : e.args()) length += lengths[arg];
    const bool is_subscript = e.type().is_index() || e.op() == Op::Read;
    if (uses[e] < 2 || e.args().empty() || (is_subscript && length <= kLongestRepeat)) continue;
    length = 1;
    const std::string name = fmt::format("${}", shared_.size());
    definitions.push_back(name + " = " + text(e));
    shared_[e] = name;
  }
  const std::string main = list(roots);
  return definitions.empty() ? main : main + " where " + join(definitions, ", ", std::identity());
}

std::string ExprPrinter::name(Expr var) {
  auto [entry, is_new] = names_.try_emplace(var);
  if (is_new) {
    const int earlier = name_counts_[var.name()]++;
    entry->second = identifier(var.name()) + (earlier == 0 ? "" : fmt::format(".{}", earlier));
  }
  return entry->second;
}

std::string ExprPrinter::axes(const Exprs& vars) {
  return join(vars, ", ", [&](Expr axis) { return name(axis) + " < " + text(extent_of(axis)); });
}

std::string ExprPrinter::list(std::span<const Expr> items) {
  return join(items, ", ", [&](Expr e) { return text(e); });
}

std::string ExprPrinter::text(Expr e, int context) {
  if (const auto found = shared_.find(e); found != shared_.end()) return found->second;
  switch (e.op()) {
    case Op::Literal: return literal_text(e);
    case Op::Var: return name(e);
    case Op::Operand:
      return fmt::format("{}{}", e.immediate() % 2 == 0 ? 'a' : 'b', e.immediate() / 2);
    case Op::Lane: return fmt::format("lane{}", e.type().lanes);
    case Op::Cast: return fmt::format("{}({})", to_string(e.type().scalar()), text(e.arg(0)));
    case Op::Bitcast: return fmt::format("bitcast<{}>({})", name_of(e.dtype()), text(e.arg(0)));
    case Op::Read: return access(name_of(tensor_of(e)), indices_of(e), guard_of(e), fill_of(e));
    case Op::Load: return access(text(e.arg(0)), {e.arg(1)}, e.arg(2), e.arg(3));
    case Op::Address: return "&" + access(text(e.arg(0)), {e.arg(1)}, boolean(true), {});
    case Op::Reduce: return reduction(reduction_of(e));
    case Op::Checked: return fmt::format("checked<{}>({})", e.immediate(), list(e.args()));
    case Op::Call: return fmt::format("{}({})", e.name(), list(e.args()));
    default: break;
  }
  const OpInfo& op = info(e.op());
  if (op.symbol.empty()) return fmt::format("{}({})", op.name, list(e.args()));
  std::string result = text(e.arg(0), op.precedence);
  for (Expr arg : std::span(e.args()).subspan(1)) {
    const std::string operand = text(arg, op.precedence + 1);
    const bool subtracts = e.op() == Op::Add && e.type().is_index() && operand[0] == '-';
    if (subtracts) {
      result += " - " + operand.substr(operand.starts_with("-1 * ") ? 5 : 1);
    } else {
      result += fmt::format(" {} {}", op.symbol, operand);
    }
  }
  return op.precedence < context ? "(" + result + ")" : result;
}

std::string ExprPrinter::access(const std::string& base, const Exprs& indices, Expr guard,
                                Expr fill) {
  std::string element = fmt::format("{}[{}]", base, list(indices));
  if (guard.is_true()) return element;
  const std::string condition = text(guard);
  return fmt::format("({} if {} else {})", element, condition, text(fill));
}

std::string ExprPrinter::reduction(const Reduction& r) {
  const std::string over = axes(r.axes);
  const std::string values = list(r.values);
  if (const auto op = r.simple_op()) {
    return fmt::format("{}({}, {})", *op == Op::Add ? "sum" : info(*op).name, over, values);
  }
  return fmt::format("reduce({}, ({}), from ({}), by ({})).{}", over, values, list(r.identity),
                     list(r.combiner), r.result);
}

std::string to_string(Type type) {
  std::string text(type.is_index() ? "index" : name_of(type.element));
  if (type.is_pointer()) text += "*";
  return type.is_vector() ? fmt::format("{}x{}", text, type.lanes) : text;
}

// A builder's operators print sizes for their messages, from their caller's stack.
std::string to_string(Expr e) {
  return on_deep_stack([&] { return ExprPrinter()(e); });
}

std::string to_string(const Exprs& shape) {
  return on_deep_stack([&] { return "[" + ExprPrinter()(shape) + "]"; });
}

std::string name_of(Tensor tensor) {
  const bool is_input = tensor.kind() == TensorKind::Input;
  if (is_input && !tensor.label().name.empty()) return identifier(tensor.label().name);
  return fmt::format("{}{}", tensor.is_constant() || is_input ? "%c" : "%t", tensor.id());
}

std::string to_string(Tensor tensor) {
  const std::string& name = tensor.label().name;
  const std::string note = name.empty() ? "" : "  # " + quote(name);
  const std::string type = fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.shape()));
  if (tensor.kind() == TensorKind::Input) return fmt::format("input {}: {}", name_of(tensor), type);
  if (const Operation* operation = operation_of(tensor)) {
    const std::string operands =
        join(operation->operands, ", ", [](Tensor operand) { return name_of(operand); });
    const std::string binds =
        operation->symbols.empty() ? "" : " binding " + to_string(operation->symbols);
    return fmt::format("{}: {} = {}({}).{}{}{}", name_of(tensor), type, operation_text(*operation),
                       operands, position_of(operation->results, tensor), binds, note);
  }
  if (tensor.kind() == TensorKind::Constant)
    return fmt::format("constant {}: {}{}", name_of(tensor), type, note);
  ExprPrinter print;
  const std::string axes = join(tensor.axes(), ", ", [&](Expr axis) {
    return print.name(axis) + " < " + print(extent_of(axis));
  });
  return fmt::format("{}[{}] = {}{}", name_of(tensor), axes, print(tensor.body()), note);
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (Tensor tensor : graph.inputs) text += to_string(tensor) + "\n";
  for (const Fact& fact : graph.facts()) text += "require " + to_string(fact.condition) + "\n";
  for (Tensor tensor : graph.tensors()) {
    if (tensor.kind() != TensorKind::Input) text += to_string(tensor) + "\n";
    const Operation* operation = operation_of(tensor);
    if (operation == nullptr || tensor != operation->results.back()) continue;
    for (const Graph& body : operation->bodies) text += braced(to_string(body));
  }
  for (const Output& output : graph.outputs) {
    text += fmt::format("output {}: {}{} = {}\n", identifier(output.name),
                        name_of(output.tensor.dtype()), to_string(output.shape),
                        name_of(output.tensor));
  }
  return text;
}

std::string to_string(const Function& function) { return FunctionPrinter()(function); }

std::string to_string(const Module& module) {
  return join(module.functions, "\n", [](const Function& function) { return to_string(function); });
}

}  // namespace plait::ir
