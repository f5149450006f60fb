#include "codegen/nki/statements.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::codegen::nki {

using namespace ir;

Expr result_of(const Function& function) {
  for (const Stmt& stmt : function.body) {
    const auto* effect = std::get_if<Evaluate>(&stmt);
    if (effect != nullptr && is_call(effect->call, "result")) return effect->call.arg(0);
  }
  fail<InternalError>("internal error: {} has no result", function.name);
}

void BlockPrinter::wrapped(const std::string& head, const std::vector<std::string>& arguments,
                           const std::string& tail) {
  constexpr size_t kLineLength = 100;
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

void BlockPrinter::indented(const Block& block, const std::string& last) {
  ++depth_;
  const size_t before = text_.size();
  statements(block);
  if (!last.empty() || text_.size() == before) line(last.empty() ? "pass" : last);
  --depth_;
}

void BlockPrinter::statements(const Block& block) {
  for (const Stmt& stmt : block) statement(stmt);
}

void BlockPrinter::statement(const Stmt& stmt) {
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

void BlockPrinter::loop(const For& s) {
  const std::string bounds = spell_.list(s.begin == Expr(0) ? Exprs{s.end} : Exprs{s.begin, s.end});
  line(fmt::format("for {} in range({}):", spell_(s.var), bounds));
  indented(s.body, s.proceed.defined() ? fmt::format("if {}: break", spell_(!s.proceed)) : "");
}

void BlockPrinter::choice(const If& s, const char* keyword) {
  line(fmt::format("{} {}:", keyword, spell_(s.condition)));
  indented(s.then);
  if (s.otherwise.empty()) return;
  const auto* next = std::get_if<If>(&s.otherwise.front());
  if (next != nullptr && s.otherwise.size() == 1) return choice(*next, "elif");
  line("else:");
  indented(s.otherwise);
}

}  // namespace plait::codegen::nki
