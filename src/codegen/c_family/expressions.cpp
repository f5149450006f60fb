#include "codegen/c_family/expressions.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/builtin.hpp"
#include "ir/traverse.hpp"

namespace plait::codegen::c_family {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// It never gets a name, so that a sum can subtract it.
bool is_index_product(Expr e) { return e.op() == Op::Mul && e.type().is_index(); }

std::unordered_map<Expr, int> count_uses(const Exprs& roots) {
  std::unordered_map<Expr, int> uses;
  for (const Expr root : roots) ++uses[root];
  Exprs users_first = ir::subexpressions(roots);
  std::ranges::reverse(users_first);
  for (const Expr e : users_first) {
    const int times = is_index_product(e) ? uses[e] : 1;
    for (const Expr arg : e.args()) uses[arg] += times;
  }
  return uses;
}

/// Lower-case letters and digits, in words joined by underscores. It starts with a letter.
std::string stem_of(std::string_view hint) {
  constexpr size_t kLongest = 24;
  std::string stem;
  for (char c : hint.substr(0, kLongest)) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9' && !stem.empty())) {
      stem += c;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  return stem.empty() ? "v" : stem;
}

Exprs factors_of(Expr term) { return term.op() == Op::Mul ? term.args() : Exprs{term}; }

}  // namespace

Expressions::Expressions(const ir::Function& kernel, const Dialect& dialect)
    : dialect_(dialect), pointers_(kernel), unbounded_(kernel) {
  Exprs roots;
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    append(roots, uses_of(stmt));
    const auto* let = std::get_if<ir::Let>(&stmt);
    if (let != nullptr && let->is_mutable) unstable_.insert(let->var);
  });
  uses_ = count_uses(roots);
  for (const Expr e : ir::subexpressions(roots)) {
    if (e.node().reads || !std::ranges::all_of(e.args(), [&](Expr arg) { return is_stable(arg); }))
      unstable_.insert(e);
  }
}

void Expressions::line(const std::string& text) {
  lines_ += text.ends_with('\n') ? text : text + "\n";
}

std::string Expressions::block(const std::function<void()>& write) {
  std::string outer_lines = std::exchange(lines_, "");
  auto outer_names = named_;
  write();
  named_ = std::move(outer_names);
  return braced(std::exchange(lines_, std::move(outer_lines)));
}

/// No keyword, builtin or definition is in lower case and ends with an underscore and a number.
std::string Expressions::fresh_name(std::string_view hint) {
  const std::string stem = stem_of(hint);
  return fmt::format("{}_{}", stem, stems_[stem]++);
}

std::string Expressions::define(Expr var) { return (named_[var] = {fresh_name(var.name())}).text; }

void Expressions::remember(Expr value, Expr var) {
  if (!value.is_literal() && is_stable(value) && value.type() == var.type())
    named_.try_emplace(value, named_.at(var));
}

Code Expressions::hold(Expr like, const Code& code) {
  const ir::Type type = like.type();
  const std::string name = fresh_name(type.is_index() || type.is_pointer() ? "at"
                                      : type.is_bool()                     ? "is"
                                                                           : "v");
  line(fmt::format(fmt::runtime(type.is_pointer() ? "{} const {} = {};" : "const {} {} = {};"),
                   type_of(like), name, code.text));
  return {name};
}

Codes Expressions::evaluate(const Exprs& roots) {
  current_.clear();
  Counts uses_here = count_uses(roots);
  for (const Expr e : ir::subexpressions(roots)) {
    if (named_.contains(e)) continue;
    const Code code = spell(e);
    const bool is_alone = roots.size() == 1 && e == roots[0];
    if (is_alone || !deserves_name(e, code, is_stable(e) ? uses_[e] : uses_here[e])) {
      current_[e] = code;
    } else {
      (is_stable(e) ? named_ : current_)[e] = hold(e, code);
    }
  }
  return mapped(roots, [&](Expr root) { return code_of(root); });
}

bool Expressions::deserves_name(Expr e, const Code& code, int uses) const {
  constexpr size_t kShort = 16;
  constexpr size_t kLong = 72;
  // These have effects, and so must be evaluated once, whichever way a choice goes.
  if (e.op() == Op::Checked || e.op() == Op::Call) return true;
  if (is_index_product(e)) return false;
  const bool is_simple = e.type().is_index() && e.op() == Op::Add && code.text.size() <= kShort;
  return (uses > 1 && !is_simple) || code.text.size() > kLong;
}

std::string Expressions::type_of(Expr e) const {
  if (e.type().is_pointer()) return pointer_type(e, stored_name(e.dtype()));
  return unbounded_.contains(e) ? "i64" : type_name(e.type());
}

std::string Expressions::pointer_type(Expr pointer, std::string_view element) const {
  return fmt::format("{}{}{}*",
                     dialect_.qualifiers[static_cast<size_t>(pointers_.space_of(pointer))],
                     pointers_.is_constant(pointer) ? "const " : "", element);
}

Code Expressions::code_of(Expr e) const {
  if (e.is_literal()) return literal(e, dialect_);
  const auto found = named_.find(e);
  return found != named_.end() ? found->second : current_.at(e);
}

Code Expressions::spell(Expr e) const {
  ensure(!e.type().is_vector(), "a GPU's kernel has a vector");
  if (e.op() == Op::Var) ensure(false, "{} is used, but not defined", quote(e.name()));
  if (e.op() == Op::Call) return spell_builtin(e);
  if (e.type().is_index()) return spell_index(e);
  const Codes args = mapped(e.args(), [&](Expr arg) { return code_of(arg); });
  switch (e.op()) {
    case Op::Select: return choice(args[0], args[1], args[2]);
    case Op::Cast: return cast(e.dtype(), e.arg(0).type(), args[0]);
    case Op::Bitcast: return bitcast(e.dtype(), e.arg(0).dtype(), args[0]);
    case Op::Load: return spell_load(e);
    case Op::Address: return prefix("&", element(args[0], args[1]));
    default:
      ensure(e.op() >= Op::Add && e.op() <= Op::Round, "a GPU's kernel has a {}",
             ir::info(e.op()).name);
      return elementwise(e, args, dialect_);
  }
}

Code Expressions::spell_load(Expr e) const {
  Code value = element(code_of(e.arg(0)), code_of(e.arg(1)));
  if (e.type().is_bool()) value = infix(value, "!=", {"0"});
  return e.arg(2).is_true() ? value : choice(code_of(e.arg(2)), value, code_of(e.arg(3)));
}

Code Expressions::spell_builtin(Expr e) const {
  const Codes args = mapped(e.args(), [&](Expr arg) { return code_of(arg); });
  switch (ir::builtin_of(e)) {
    case ir::Builtin::AwaitCopies: return call("await_all_but_" + args[0].text + "_batches", {});
    case ir::Builtin::Shuffle:
      return call(fmt::format("{}_{}", e.name(), name_of(e.dtype())), args);
    default: return call(e.name(), args);
  }
}

Code Expressions::spell_index(Expr e) const {
  const Codes args = mapped(e.args(), [&](Expr arg) { return code_of(arg); });
  switch (e.op()) {
    case Op::Add: return spell_sum(e);
    case Op::Mul: return spell_product(e.args());
    case Op::FloorDiv:
    case Op::FloorMod: return spell_division(e);
    case Op::Min:
    case Op::Max: return call_on_indices(ir::info(e.op()).name, e, args);
    case Op::Select: {
      const Code chosen = choice(args[0], args[1], args[2]);
      // Two literals would leave it an int, however wide indices are.
      return e.arg(1).is_literal() && e.arg(2).is_literal() ? converted(type_of(e), chosen)
                                                            : chosen;
    }
    case Op::Cast: {
      const DType from = e.arg(0).dtype();
      return unbounded_.contains(e) ? cast(DType::I64, from, args[0])
                                    : converted("index_t", args[0]);
    }
    case Op::Checked:
      return call("checked", {args[0], args[1], {std::to_string(e.immediate())}, {"status"}});
    default: fail<InternalError>("internal error: a GPU's kernel has a {}", ir::info(e.op()).name);
  }
}

/// With a 64-bit operand first, every partial result has 64 bits too.
Exprs Expressions::widest_first(Exprs operands) const {
  std::ranges::stable_partition(operands, [&](Expr e) { return unbounded_.contains(e); });
  return operands;
}

Code Expressions::spell_sum(Expr e) const {
  const Exprs terms = widest_first(e.args());
  Code sum = code_of(terms.front());
  for (const Expr term : std::span(terms).subspan(1)) {
    Exprs factors = factors_of(term);
    const auto coefficient = std::ranges::find_if(factors, &Expr::is_literal);
    if (coefficient == factors.end() || coefficient->bits() >= 0 ||
        coefficient->bits() == INT64_MIN) {
      sum = infix(sum, "+", code_of(term));
      continue;
    }
    *coefficient = -coefficient->bits();
    if (factors.size() > 1) std::erase(factors, Expr(1));
    sum = infix(sum, "-", spell_product(factors));
  }
  return sum;
}

Code Expressions::spell_product(Exprs factors) const {
  const bool is_negated = std::erase(factors, Expr(-1)) > 0;
  factors = widest_first(std::move(factors));
  Code product = is_negated ? prefix("-", code_of(factors[0])) : code_of(factors[0]);
  for (const Expr factor : std::span(factors).subspan(1))
    product = infix(product, "*", code_of(factor));
  return product;
}

Code Expressions::spell_division(Expr e) const {
  const bool is_quotient = e.op() == Op::FloorDiv;
  const Code a = code_of(e.arg(0));
  Code b = code_of(e.arg(1));
  const int64_t divisor = e.arg(1).integer().value_or(0);
  // These round down whatever the sign, and spare the compiler from wondering about it.
  if (divisor > 0 && divisor <= INT32_MAX && std::has_single_bit(static_cast<uint64_t>(divisor))) {
    return is_quotient
               ? infix(a, ">>", {std::to_string(std::countr_zero(static_cast<uint64_t>(divisor)))})
               : infix(a, "&", {std::to_string(divisor - 1)});
  }
  const int64_t least_divisor = range_of(e.arg(1)).low;
  if (range_of(e.arg(0)).low < 0 || least_divisor < 0)
    return call_on_indices(ir::info(e.op()).name, e, {a, b});
  if (least_divisor == 0) b = call_on_indices("max", e.arg(1), {b, {"1"}});
  return infix(a, is_quotient ? "/" : "%", b);
}

Code Expressions::call_on_indices(std::string_view name, Expr e, const Codes& args) const {
  return call(fmt::format("{}_{}", name, unbounded_.contains(e) ? "i64" : "index"), args);
}

}  // namespace plait::codegen::c_family
