#include "codegen/nki/module.hpp"

#include <fmt/core.h>

#include "base/support.hpp"
#include "codegen/nki/entry.hpp"
#include "codegen/nki/helpers.hpp"
#include "ir/trainium/tile.hpp"

namespace plait::codegen::nki {

using namespace ir;

namespace {

/// Changes when a module's own interface does: `run`, `load_weights`, or the weights' file.
constexpr int kFormat = 1;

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
  functions += "\n\n" + print_entry(module, interface.schedule, needs);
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
