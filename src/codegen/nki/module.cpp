#include "codegen/nki/module.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/nki/expressions.hpp"
#include "codegen/nki/helpers.hpp"
#include "ir/trainium/tile.hpp"
#include "ir/traverse.hpp"

namespace plait::codegen::nki {

using namespace ir;

namespace {

/// Changes when a module's own interface does: `run`, `load_weights`, or the weights' file.
constexpr int kFormat = 1;
constexpr size_t kLineLength = 100;

/// What the functions of a module have used.
struct Needs {
  std::set<std::string> helpers;
  std::set<int> checks;
};

bool is_call(Expr e, std::string_view name) { return e.op() == Op::Call && e.name() == name; }

/// The parameter that a kernel or a host function makes and returns.
Expr result_of(const Function& function) {
  for (const Stmt& stmt : function.body) {
    const auto* effect = std::get_if<Evaluate>(&stmt);
    if (effect != nullptr && is_call(effect->call, "result")) return effect->call.arg(0);
  }
  fail<InternalError>("internal error: {} has no result", function.name);
}

/// The statements that all functions have.
class BlockPrinter {
 public:
  BlockPrinter(Speller::Place place, Needs& needs) : spell_(place, needs.helpers), needs_(needs) {}
  BlockPrinter(const BlockPrinter&) = delete;
  BlockPrinter& operator=(const BlockPrinter&) = delete;
  virtual ~BlockPrinter() = default;

 protected:
  void line(const std::string& text) { text_ += std::string(4 * depth_, ' ') + text + "\n"; }

  /// `head(arguments)tail`, over as many lines as that takes.
  void wrapped(const std::string& head, const std::vector<std::string>& arguments,
               const std::string& tail = "") {
    std::string current = head + "(";
    for (size_t n = 0; n < arguments.size(); ++n) {
      const std::string piece = arguments[n] + (n + 1 < arguments.size() ? "," : "");
      if (n > 0 && 4 * depth_ + current.size() + piece.size() + 2 > kLineLength) {
        line(current);
        current = "    " + piece;
      } else {
        current += (n > 0 ? " " : "") + piece;
      }
    }
    line(current + ")" + tail);
  }

  void indented(const Block& block, const std::string& last = "") {
    ++depth_;
    const size_t before = text_.size();
    for (const Stmt& stmt : block) statement(stmt);
    if (!last.empty() || text_.size() == before) line(last.empty() ? "pass" : last);
    --depth_;
  }

  virtual void statement(const Stmt& stmt) {
    for (Expr e : subexpressions(uses_of(stmt))) {
      if (e.op() == Op::Checked) needs_.checks.insert(static_cast<int>(e.immediate()));
    }
    const auto assign = [&](const Exprs& vars, const Exprs& values) {
      const std::string right = spell_.list(values);
      if (!vars.empty()) line(spell_.list(vars) + " = " + right);
    };
    std::visit(Overloaded{
                   [&](const Let& s) { assign({s.var}, {s.value}); },
                   [&](const Assign& s) { assign(s.vars, s.values); },
                   [&](const For& s) { loop(s); },
                   [&](const If& s) { choice(s, "if"); },
                   [](const auto&) { ensure(false, "Python has no such statement"); },
               },
               stmt.base());
  }

  Speller spell_;
  Needs& needs_;
  std::string text_;

 private:
  void loop(const For& s) {
    const std::string bounds =
        spell_.list(s.begin == Expr(0) ? Exprs{s.end} : Exprs{s.begin, s.end});
    line(fmt::format("for {} in range({}):", spell_(s.var), bounds));
    indented(s.body, s.proceed.defined() ? fmt::format("if {}: break", spell_(!s.proceed)) : "");
  }

  void choice(const If& s, const char* keyword) {
    line(fmt::format("{} {}:", keyword, spell_(s.condition)));
    indented(s.then);
    if (s.otherwise.empty()) return;
    const auto* next = std::get_if<If>(&s.otherwise.front());
    if (next != nullptr && s.otherwise.size() == 1) return choice(*next, "elif");
    line("else:");
    indented(s.otherwise);
  }

  size_t depth_ = 0;
};

/// A kernel, or a function of whole arrays.
class FunctionPrinter final : BlockPrinter {
 public:
  FunctionPrinter(const Function& function, Needs& needs)
      : BlockPrinter(
            tile::is_on_host(function.body) ? Speller::Place::Arrays : Speller::Place::Kernel,
            needs),
        function_(function),
        is_on_host_(tile::is_on_host(function.body)) {}

  std::string print(const std::string& note) {
    const Expr result = result_of(function_);
    spell_.bind(result, spell_.fresh("out"));
    std::vector<std::string> params;
    for (Expr param : function_.params) {
      if (param == result) continue;
      if (param.type().is_pointer())
        spell_.bind(param, spell_.fresh(fmt::format("x{}", params.size())));
      params.push_back(spell_(param));
    }
    if (!note.empty()) line("# " + note);
    line(is_on_host_ ? "@np.errstate(all=\"ignore\")" : "@nki.jit");
    wrapped("def " + function_.name, params, ":");
    indented(function_.body, "return out");
    return std::move(text_);
  }

 private:
  void statement(const Stmt& stmt) override {
    if (const auto* effect = std::get_if<Evaluate>(&stmt)) return evaluate(effect->call);
    if (std::holds_alternative<For>(stmt))
      return spell_.with_local_names([&] { BlockPrinter::statement(stmt); });
    const auto* store = std::get_if<Store>(&stmt);
    if (store == nullptr) return BlockPrinter::statement(stmt);
    const Expr value = store->value.context() == nullptr
                           ? store->value
                           : store->value.context()->local("value", store->value.type());
    if (!value.is_literal()) BlockPrinter::statement(Let{value, store->value});
    line(fmt::format("out.reshape(-1)[{}] = {}", spell_(store->index), spell_(value)));
  }

  void evaluate(Expr call) {
    if (is_call(call, "on_host")) return;
    if (is_call(call, "push")) return line(spell_(call));
    if (!is_call(call, "result"))
      return wrapped("nisa." + call.name(), mapped(call.args(), [&](Expr e) { return spell_(e); }));
    const std::string shape = spell_.shape(std::span(call.args()).subspan(1));
    const std::string type = spell_.type(call.dtype());
    line(is_on_host_ ? fmt::format("out = np.empty({}, {})", shape, type)
                     : fmt::format("out = nl.ndarray({}, {}, buffer=nl.shared_hbm)", shape, type));
  }

  const Function& function_;
  bool is_on_host_;
};

/// The host function. Arrays are Python's objects, so what obtains memory has nothing to print.
class EntryPrinter final : BlockPrinter {
 public:
  EntryPrinter(const Module& module, const Schedule& schedule, Needs& needs)
      : BlockPrinter(Speller::Place::Entry, needs), module_(module), schedule_(schedule) {}

  std::string print() {
    const Graph& graph = schedule_.main.graph;
    const Function& entry = module_.functions.front();
    spell_.bind(entry.params[0], "None");
    inputs_ = mapped(graph.inputs, [&](Tensor input) { return spell_.fresh(input.label().name); });
    for (size_t n = 0; n < graph.weights.size(); ++n) {
      if (!schedule_.pointers.contains(graph.weights[n])) continue;
      weights_.insert(schedule_.pointers.at(graph.weights[n]));
      spell_.bind(schedule_.pointers.at(graph.weights[n]), fmt::format("weights[{}]", n));
    }
    walk(entry.body, [&](const Stmt& stmt) {
      if (const auto* launch = std::get_if<Launch>(&stmt)) made_.insert(result_in(*launch));
    });
    std::vector<std::string> params{"weights"};
    append(params, inputs_);
    wrapped("def run", params, ":");
    indented(entry.body, "return [" + join(graph.outputs, ", ", [&](const Output& output) {
                           const std::string array = spell_(schedule_.pointers.at(output.tensor));
                           return fmt::format(
                               "{}.reshape({})", array,
                               output.shape.empty() ? "()" : spell_.shape(output.shape));
                         }) + "]");
    return std::move(text_);
  }

 private:
  const Function& function_of(const Launch& launch) const {
    return *std::ranges::find(module_.functions, launch.function, &Function::name);
  }

  Expr result_in(const Launch& launch) const {
    const Function& function = function_of(launch);
    return launch.args[position_of(function.params, result_of(function))];
  }

  void spell_runtime_calls(const Stmt& stmt) {
    for (Expr e : subexpressions(uses_of(stmt))) {
      if (is_call(e, "plait_rt_read"))
        spell_.bind(e, fmt::format("int({}.flat[{}])", spell_(e.arg(1)), spell_(e.arg(2))));
      if (e.op() != Op::Call || !e.name().starts_with("plait_rt_input")) continue;
      const std::string& input = inputs_[e.arg(1).bits()];
      if (is_call(e, "plait_rt_input")) spell_.bind(e, "np.ascontiguousarray(" + input + ")");
      if (is_call(e, "plait_rt_input_rank")) spell_.bind(e, input + ".ndim");
      if (is_call(e, "plait_rt_input_size"))
        spell_.bind(e, fmt::format("{}.shape[{}]", input, e.arg(2).bits()));
    }
  }

  void statement(const Stmt& stmt) override {
    spell_runtime_calls(stmt);
    std::visit(Overloaded{
                   [&](const Let& s) { define(s); },
                   [&](const Check& s) { check(s); },
                   [&](const Launch& s) { launch(s); },
                   [](const Allocate&) {},
                   [](const Store&) {},
                   [&](const auto&) { BlockPrinter::statement(stmt); },
               },
               stmt.base());
  }

  void define(const Let& s) {
    if (weights_.contains(s.var) || is_call(s.value, "plait_rt_output")) return;
    if (is_call(s.value, "plait_rt_array")) {
      // Only a loop's stack is made by no kernel.
      if (made_.contains(s.var)) return;
      return line(fmt::format("{} = np.empty({}, {})", spell_(s.var), spell_(s.value.arg(0)),
                              spell_.type(s.var.dtype())));
    }
    if (s.value.op() == Op::Address) {
      slices_[s.var] = s.value;
      return;
    }
    if (is_call(s.value, "plait_rt_input")) spell_.bind(s.var, inputs_[s.value.arg(1).bits()]);
    BlockPrinter::statement(s);
  }

  void check(const Check& s) {
    if (s.check == Check::kAlreadyReported) return;
    needs_.checks.insert(s.check);
    if (is_call(s.found, "plait_rt_input_dtype")) {
      return line(fmt::format("require({}.dtype.name == \"{}\", {})",
                              inputs_[s.found.arg(1).bits()],
                              dtype_name(static_cast<DType>(s.limit.bits())), s.check));
    }
    Exprs arguments{s.condition, s.check};
    const std::string& message = module_.context->checks()[s.check];
    if (message.find("{found}") != std::string::npos ||
        message.find("{limit}") != std::string::npos)
      append(arguments, Exprs{s.found, s.limit});
    line(fmt::format("require({})", spell_.list(arguments)));
  }

  void launch(const Launch& s) {
    const Expr result = result_in(s);
    const bool is_kernel = !tile::is_on_host(function_of(s).body);
    const auto view = [&](Expr array, const char* type) {
      return is_kernel && array.type() == pointer_to(DType::Bool) ? fmt::format(".view({})", type)
                                                                  : "";
    };
    const Exprs given = filtered(s.args, [&](Expr arg) { return arg != result; });
    wrapped(spell_(result) + " = " + s.function,
            mapped(given, [&](Expr arg) { return spell_(arg) + view(arg, "np.uint8"); }),
            view(result, "np.bool_"));
    if (!slices_.contains(result)) return;
    const Expr place = slices_.at(result);
    line(fmt::format("{0}[{1}:][:{2}.size] = {2}.reshape(-1)", spell_(place.arg(0)),
                     spell_(place.arg(1)), spell_(result)));
  }

  const Module& module_;
  const Schedule& schedule_;
  std::vector<std::string> inputs_;
  std::unordered_set<Expr> weights_;
  std::unordered_set<Expr> made_;
  /// The results that belong in a loop's stack, and where.
  std::unordered_map<Expr, Expr> slices_;
};

std::string tables(const Module& module, const Interface& interface, Needs& needs) {
  Speller spell(Speller::Place::Entry, needs.helpers);
  std::string text = fmt::format(
      "FORMAT = {}\nGENERATION = \"{}\"\nWEIGHTS_FILE = \"{}\"\nWEIGHT_BYTES = {}\nWEIGHTS = [\n",
      kFormat, interface.generation, kWeightsFile, interface.weight_offsets.back());
  const Tensors& weights = interface.schedule.main.graph.weights;
  for (size_t n = 0; n < weights.size(); ++n) {
    text += fmt::format("    ({}, {}, {}),\n", interface.weight_offsets[n],
                        spell.type(weights[n].dtype()), spell.shape(weights[n].shape()));
  }
  text += "]\nCHECKS = {\n";
  for (int check : needs.checks)
    text += fmt::format("    {}: {},\n", check, string_literal(module.context->checks()[check]));
  return text + "}\n";
}

}  // namespace

Source print(const Module& module, const Interface& interface) {
  Source source;
  Needs needs;
  std::string functions;
  for (const Function& function : std::span(module.functions).subspan(1)) {
    const auto note = interface.notes.find(function.name);
    source.functions[function.name] =
        FunctionPrinter(function, needs).print(note == interface.notes.end() ? "" : note->second);
    functions += "\n\n" + source.functions[function.name];
  }
  functions += "\n\n" + EntryPrinter(module, interface.schedule, needs).print();
  const std::string constants = tables(module, interface, needs);

  std::string& text = source.text = fmt::format(kHeading, interface.generation);
  text += needs.helpers.contains("erf") ? "\nimport math\n" : "\n";
  text += "from pathlib import Path\n\n";
  if (needs.helpers.contains("ml_dtypes")) text += "import ml_dtypes\n";
  text += "import nki\nimport nki.isa as nisa\nimport nki.language as nl\nimport numpy as np\n\n";
  text += constants + "\n" + std::string(kSupport);
  for (const auto& [name, definition] : kHelpers) {
    if (needs.helpers.contains(std::string(name))) text += "\n" + std::string(definition);
  }
  text += functions;
  return source;
}

}  // namespace plait::codegen::nki
