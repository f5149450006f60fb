#include "frontend/text/scope.hpp"

#include <ranges>

#include "base/support.hpp"
#include "frontend/text/text.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/operand.hpp"

namespace plait::text {

using namespace ir;

const Scope::Meaning* Scope::find(const std::string& name) const {
  for (const Names& level : std::views::reverse(levels_)) {
    if (const auto found = level.meanings.find(name); found != level.meanings.end())
      return &found->second;
  }
  return nullptr;
}

const Scope::Meaning& Scope::meaning_of(const Node& name) const {
  if (const Meaning* meaning = find(name.text)) return *meaning;
  refuse(name.at, "{} is not defined; expected {}", quote(name.text),
         name.is(Kind::Read) ? "a parameter, or a tensor from an earlier line"
                             : "a parameter, a size, an index, or a name from an earlier line");
}

Tensor Scope::find_tensor(const std::string& name) const {
  const Meaning* meaning = find(name);
  const auto* tensor = meaning != nullptr ? std::get_if<Tensor>(meaning) : nullptr;
  return tensor != nullptr ? *tensor : Tensor();
}

Tensor Scope::tensor_named(const Node& name) const {
  if (!name.is(Kind::Read)) expect(name, Kind::Name, "a tensor's name");
  const Meaning& meaning = meaning_of(name);
  if (const auto* tensor = std::get_if<Tensor>(&meaning)) return *tensor;
  refuse(name.at, "expected a tensor, but {} is {}", quote(name.text),
         describe(std::get<Operand>(meaning)));
}

void Scope::define(const Node& name, Meaning meaning) {
  if (find(name.text) != nullptr)
    refuse(name.at, "{} is already defined; expected a new name", quote(name.text));
  levels_.back().meanings.emplace(name.text, meaning);
}

void Scope::define_axis(const Node& name, ir::Expr axis) {
  define(name, Operand{axis});
  levels_.back().axes.push_back(axis);
}

ir::Exprs Scope::open_axes() const {
  ir::Exprs axes;
  for (const Names& level : levels_) append(axes, level.axes);
  return axes;
}

void Scope::redefine(const Node& name, Tensor tensor) {
  const auto found = levels_.back().meanings.find(name.text);
  if (found == levels_.back().meanings.end()) {
    refuse(name.at,
           "{} belongs outside this block; update a copy or a loop's state, and yield that",
           quote(name.text));
  }
  found->second = tensor;
}

void Scope::require(Place at, Expr condition, const std::string& message) {
  if (open_branches == 0 && simplify(condition).is_false()) throw Fault{at, message};
  if (!condition.is_true()) context.require(condition, placed(at, message));
}

void Scope::require_verbatim(Place at, Expr condition, const std::string& message) {
  if (open_branches == 0 && simplify(condition).is_false()) throw Fault{at, message};
  context.require(condition, message);
}

std::string Scope::placed(Place at, const std::string& message) const {
  return at == kNowhere ? message : position_text(document, at) + ": " + message;
}

Expr Scope::size_for(Place at, Expr value) {
  if (is_uniform(value)) return simplify(value);
  for (const Names& level : levels_) {
    if (const auto found = level.sizes.find(value); found != level.sizes.end())
      return found->second;
  }
  const Expr size = read_sizes(tabulate(context, {}, value), {"size"},
                               placed(at, "a size cannot be negative, but this is {found}"))[0];
  // It outlives the statement, whose indices have levels of their own; but not a block.
  if (context.current_scope() == 0) levels_.front().sizes.emplace(value, size);
  return levels_.back().sizes[value] = size;
}

Exprs Scope::read_sizes(Tensor values, const std::vector<std::string>& names,
                        const std::optional<std::string>& if_negative) {
  ReadSizes kind;
  if (if_negative) kind.check = context.add_check(*if_negative);
  const Exprs symbols = mapped(names, [&](const std::string& name) {
    return context.late_symbol(name, hint_for(name, kUsualHint), !if_negative);
  });
  Operation& operation = context.adopt(Operation{kind, {values}, {}, symbols});
  const Tensor marker = operation.results.emplace_back(result_of(operation, DType::I64, {0}));
  context.binders(context.current_scope()).push_back(&marker.node());
  return symbols;
}

int64_t Scope::hint_for(const std::string& size, int64_t otherwise) const {
  const auto found = hints.find(size);
  return found != hints.end() ? found->second : otherwise;
}

Tensor tabulate(Context& context, const Exprs& axes, Expr value) {
  return ops::compute(context, mapped(axes, extent_of),
                      [&](const Exprs& indices) { return substitute(value, axes, indices); });
}

const Node& expect(const Node& node, Kind kind, std::string_view what) {
  if (!node.is(kind)) refuse(node.at, "expected {}, but found {}", what, quote(summary_of(node)));
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): nodes live in the document
  return node;
}

}  // namespace plait::text
