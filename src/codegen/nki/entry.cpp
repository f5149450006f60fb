#include "codegen/nki/entry.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/nki/parts.hpp"
#include "ir/trainium/tile.hpp"
#include "ir/traverse.hpp"

namespace plait::codegen::nki {

using namespace ir;

namespace {

/// An outer kernel.
class PartPrinter final : BlockPrinter {
 public:
  PartPrinter(const Module& module, Needs& needs)
      : BlockPrinter(Speller::Place::Kernel, needs), module_(module) {}

  std::string print(const std::string& name, const Exprs& params, const Block& body,
                    const Exprs& results) {
    line("@nki.jit");
    wrapped("def " + name, mapped(params, std::ref(spell_)), ":");
    indented(body, "return " + spell_.list(results));
    return std::move(text_);
  }

 private:
  void statement(const Stmt& stmt) override {
    const auto* launch = std::get_if<Launch>(&stmt);
    if (launch == nullptr) return BlockPrinter::statement(stmt);
    const Expr result = result_in(module_, *launch);
    const Exprs given = filtered(launch->args, [&](Expr arg) { return arg != result; });
    wrapped(spell_(result) + " = " + launch->function, mapped(given, std::ref(spell_)));
  }

  const Module& module_;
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
      if (const auto* launch = std::get_if<Launch>(&stmt))
        made_.insert(result_in(module_, *launch));
    });
    std::vector<std::string> params{"weights"};
    append(params, inputs_);
    params.emplace_back("launch=call");
    wrapped("def run", params, ":");
    indented(entry.body, "return [" + join(graph.outputs, ", ", [&](const Output& output) {
                           const std::string array = spell_(schedule_.pointers.at(output.tensor));
                           return fmt::format(
                               "{}.reshape({})", array,
                               output.shape.empty() ? "()" : spell_.shape(output.shape));
                         }) + "]");
    return parts_ + text_;
  }

 private:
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

  void statements(const Block& block) override {
    if (is_in_part_) return BlockPrinter::statements(block);
    for (const auto& item : in_parts(module_, block)) {
      std::visit(Overloaded{[&](const Stmt* stmt) { statement(*stmt); },
                            [&](const Part& part) { launch(part); }},
                 item);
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
    const Expr result = result_in(module_, s);
    const Exprs given = filtered(s.args, [&](Expr arg) { return arg != result; });
    if (!tile::is_on_host(function_of(module_, s).body)) return launch(s.function, given, {result});
    wrapped(spell_(result) + " = " + s.function, mapped(given, std::ref(spell_)));
    put_in_stack(result);
  }

  /// A kernel sees bools as bytes.
  void launch(const std::string& kernel, const Exprs& given, const Exprs& results) {
    const auto is_bool = [](Expr array) { return array.type() == pointer_to(DType::Bool); };
    std::vector<std::string> arguments{kernel};
    for (Expr arg : given)
      arguments.push_back(spell_(arg) + (is_bool(arg) ? ".view(np.uint8)" : ""));
    wrapped(spell_.list(results) + " = launch", arguments);
    for (Expr result : results) {
      if (is_bool(result)) line(fmt::format("{0} = {0}.view(np.bool_)", spell_(result)));
      put_in_stack(result);
    }
  }

  void put_in_stack(Expr result) {
    if (!slices_.contains(result)) return;
    const Expr place = slices_.at(result);
    line(fmt::format("{0}[{1}:][:{2}.size] = {2}.reshape(-1)", spell_(place.arg(0)),
                     spell_(place.arg(1)), spell_(result)));
  }

  void launch(const Part& part) {
    is_in_part_ = true;
    const bool may_be_empty = !part.has_tiles.is_true();
    if (may_be_empty) line(fmt::format("if {}:", spell_(part.has_tiles)));
    depth_ += may_be_empty ? 1 : 0;
    if (part.body.size() == 1) {
      statement(part.body.front());
    } else {
      const Exprs given =
          filtered(free_vars(part.body), [&](Expr var) { return !contains(part.made, var); });
      const Exprs results = filtered(part.made, [&](Expr array) { return leaves(part, array); });
      const std::string name = fmt::format("plait_part{}", part_count_++);
      parts_ += PartPrinter(module_, needs_).print(name, given, part.body, results) + "\n\n";
      launch(name, given, results);
    }
    if (may_be_empty) {
      --depth_;
      line("else:");
      indented(part.otherwise);
    }
    is_in_part_ = false;
  }

  /// Whether anything outside the part needs one of its arrays.
  bool leaves(const Part& part, Expr array) const {
    const auto is_it = [&](const Output& output) {
      return schedule_.pointers.at(output.tensor) == array;
    };
    return slices_.contains(array) || std::ranges::any_of(schedule_.main.graph.outputs, is_it) ||
           part.uses.at(array) < uses_.at(array);
  }

  const Module& module_;
  const Schedule& schedule_;
  std::vector<std::string> inputs_;
  std::unordered_set<Expr> weights_;
  std::unordered_set<Expr> made_;
  Uses uses_ = uses_in(module_.functions.front().body);
  std::string parts_;
  int part_count_ = 0;
  bool is_in_part_ = false;
  /// The results that belong in a loop's stack, and where.
  std::unordered_map<Expr, Expr> slices_;
};

}  // namespace

std::string print_entry(const Module& module, const Schedule& schedule, Needs& needs) {
  return EntryPrinter(module, schedule, needs).print();
}

}  // namespace plait::codegen::nki
