#include "frontend/text/spelling.hpp"

#include <ranges>

#include "base/support.hpp"
#include "frontend/text/ranges.hpp"
#include "ir/overflow.hpp"
#include "ir/print.hpp"
#include "ir/real_text.hpp"
#include "ir/traverse.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// Indices and reads read best in place, but repeating long ones would grow exponentially.
constexpr int64_t kLongestRepeat = 32;
constexpr int kMostHeightInPlace = 24;

Node call_of(std::string_view function, Nodes arguments) {
  return {Kind::Call, std::string(function), std::move(arguments)};
}
Node operator_of(std::string_view symbol, Node a, Node b) {
  return make(Kind::Operator, std::string(symbol), std::move(a), std::move(b));
}
Node tuple_of(Nodes items) {
  return items.size() == 1 ? std::move(items[0]) : Node{Kind::Tuple, "", std::move(items)};
}

Node typed_number(Expr e) {
  const bool is_usual = e.type() == DType::F32 || e.type().is_index() || e.type().is_bool();
  return is_usual ? spell_number(e) : make(Kind::Call, to_string(e.type()), spell_number(e));
}

/// The name of the function that stands for a reduction, or "" if there is none.
std::string_view plain_reduction(const Reduction& r) {
  const auto op = r.simple_op();
  const Type type = r.identity[0].type();
  const auto starts_at = [&](Expr identity) { return r.identity[0] == literal(type, identity); };
  if (!op || r.combiner[0].arg(0) == r.combiner[0].arg(1)) return "";
  if (op == Op::Min && starts_at(highest(type.element))) return "min";
  if (op == Op::Max && starts_at(lowest(type.element))) return "max";
  if (type.is_bool())
    return op == Op::And && starts_at(1) ? "all" : op == Op::Or && starts_at(0) ? "any" : "";
  return op == Op::Add && starts_at(0) ? "sum" : op == Op::Mul && starts_at(1) ? "prod" : "";
}

/// Spells formulas down to their reductions, each of which has a speller of its own.
class Speller {
 public:
  explicit Speller(Names& names) : names_(names) {}

  Node run(const Exprs& roots) {
    for (const Expr e : subexpressions(roots)) keys_.emplace(e, key_of(e));
    const Exprs order = post_order(roots);
    Node where{Kind::Where, "", Nodes(1)};
    for (const Expr e : order) {
      Spelt spelt{node_for(e)};
      for (const Expr operand : operands_of(e)) {
        if (operand.is_literal()) continue;
        spelt.length += spelt_.at(operand).length;
        spelt.height = std::max(spelt.height, spelt_.at(operand).height + 1);
      }
      if (deserves_name(e, spelt)) {
        const std::string name = names_.borrow("v");
        where.parts.push_back(make(Kind::Binding, name, std::move(spelt.node)));
        spelt = {name_node(name)};
      }
      spelt_.emplace(e, std::move(spelt));
    }
    where.parts[0] = tuple_of(mapped(roots, [&](Expr root) { return alone(root); }));
    for (const Node& binding : where.from(1)) names_.release(binding.text);
    return where.parts.size() == 1 ? std::move(where.parts[0]) : std::move(where);
  }

 private:
  /// Orders the operands of commutative operations: the highest first, and numbers last.
  struct Key {
    int depth;
    std::string first_leaf;
    size_t hash;
    auto operator<=>(const Key&) const = default;
  };
  struct Spelt {
    Node node;
    int64_t length = 1;
    int height = 0;
  };

  Key key_of(Expr e) const {
    if (const auto found = keys_.find(e); found != keys_.end()) return found->second;
    Key key{e.is_literal() ? 1 : 0, "",
            static_cast<size_t>(e.op()) * 32 + static_cast<size_t>(e.dtype())};
    if (e.is_literal()) key.hash += static_cast<size_t>(e.bits()) * 4096;
    if (e.args().empty() && names_.vars.contains(e)) key.first_leaf = names_.vars.at(e);
    if (e.op() == Op::Read)
      key.first_leaf = fmt::format("{:9}", names_.tensors.at(tensor_of(e)).ordinal);
    key.hash += std::hash<std::string>()(key.first_leaf);
    for (const Expr arg : ordered_args(e)) {
      const Key inner = key_of(arg);
      key.depth = std::min(key.depth, e.op() == Op::Read ? -1 : inner.depth - 1);
      if (key.first_leaf.empty()) key.first_leaf = inner.first_leaf;
      key.hash = (key.hash ^ inner.hash ^ key.hash >> 31U) * 0x9e3779b97f4a7c15U;
    }
    return key;
  }

  Exprs ordered_args(Expr e) const {
    Exprs args = e.args();
    if (info(e.op()).commutes)
      std::ranges::stable_sort(args, {}, [&](Expr arg) { return key_of(arg); });
    return args;
  }

  Exprs operands_of(Expr e) const { return e.op() == Op::Reduce ? Exprs() : ordered_args(e); }

  Exprs post_order(const Exprs& roots) {
    Exprs order;
    std::vector<std::pair<Expr, bool>> pending;
    for (const Expr root : std::views::reverse(roots)) pending.emplace_back(root, false);
    while (!pending.empty()) {
      const auto [e, is_finished] = pending.back();
      pending.pop_back();
      if (is_finished) order.push_back(e);
      if (is_finished || e.is_literal() || ++uses_[e] > 1) continue;
      pending.emplace_back(e, true);
      const Exprs operands = operands_of(e);
      for (const Expr next : std::views::reverse(operands)) pending.emplace_back(next, false);
      // Written in place, these would be taken to be under the read's condition.
      if (e.op() == Op::Read && !guard_of(e).is_true())
        append(outside_guards_,
               filtered(std::span(e.args()).subspan(1), [](Expr arg) { return arg.node().reads; }));
    }
    return order;
  }

  bool deserves_name(Expr e, const Spelt& spelt) const {
    if (e.args().empty()) return false;
    const bool reads_well =
        (e.type().is_index() || e.op() == Op::Read) && spelt.length <= kLongestRepeat;
    return (uses_.at(e) > 1 && !reads_well) || spelt.height >= kMostHeightInPlace ||
           contains(outside_guards_, e);
  }

  Node alone(Expr e) const { return e.is_literal() ? typed_number(e) : spelt_.at(e).node; }
  /// Where something else gives a number its type.
  Node in_context(Expr e) const { return e.is_literal() ? spell_number(e) : spelt_.at(e).node; }

  Nodes together(const Exprs& operands) const {
    const bool has_type = !std::ranges::all_of(operands, &Expr::is_literal);
    return mapped(operands, [&](Expr e) { return has_type ? in_context(e) : alone(e); });
  }

  Node node_for(Expr e) const {
    const Exprs args = operands_of(e);
    switch (e.op()) {
      case Op::Var:
      case Op::Operand: return name_node(names_.vars.at(e));
      case Op::Cast: return make(Kind::Call, to_string(e.type()), alone(args[0]));
      case Op::Bitcast: return make(Kind::Call, "as_" + to_string(e.type()), alone(args[0]));
      case Op::Select:
        return extended(make(Kind::Call, "select", alone(args[0])), together({args[1], args[2]}));
      case Op::Read: return read(e);
      case Op::Reduce: return reduction(reduction_of(e));
      case Op::Checked:
        return make(Kind::Call, "checked", alone(args[0]), alone(args[1]),
                    name_node(e.context()->checks().at(e.immediate())));
      case Op::Neg: return make(Kind::Operator, "-", alone(args[0]));
      case Op::Not: return negation(args[0]);
      case Op::FloorDiv: return division("//", args[0], args[1]);
      case Op::FloorMod: return division("%", args[0], args[1]);
      case Op::Rem: return call_of("rem", together(args));
      default: break;
    }
    if (e.type().is_index() && (e.op() == Op::Add || e.op() == Op::Mul)) {
      Node polynomial = e.op() == Op::Add ? sum(args) : term(e, false);
      // Unmarked, the language would compute it as values.
      return may_overflow_on_data(e) ? make(Kind::Call, "fits", std::move(polynomial)) : polynomial;
    }
    const OpInfo& op = info(e.op());
    if (op.symbol.empty() || (e.op() == Op::Div && !e.type().is_float()))
      return call_of(op.name, together(args));
    return {Kind::Operator, std::string(op.symbol), together(args)};
  }

  /// The language divides by data as values, which gives 0 a meaning. An index divides as it is.
  Node division(std::string_view symbol, Expr a, Expr b) const {
    const bool is_plain = is_uniform(b) || (b > 0).is_true();
    return operator_of(symbol, alone(a),
                       is_plain ? alone(b) : make(Kind::Call, "unchecked", alone(b)));
  }

  Node negation(Expr e) const {
    Node operand = alone(e);
    if (!operand.is(Kind::Operator, "=="))
      return make(Kind::Operator, e.type().is_bool() ? "not" : "~", std::move(operand));
    operand.text = "!=";
    return operand;
  }

  /// A product of indices, with its coefficient first; or that product's negation.
  Node term(Expr e, bool negated) const {
    if (e.is_literal()) return spell_number(negated ? -e : e);
    if (e.op() != Op::Mul) return alone(e);
    Exprs factors = ordered_args(e);
    Node product;
    if (factors.back().is_literal()) {
      const Expr coefficient = negated ? -factors.back() : factors.back();
      if (coefficient != Expr(1)) product = spell_number(coefficient);
      factors.pop_back();
    }
    for (const Expr factor : factors)
      product = product.is_present() ? operator_of("*", std::move(product), alone(factor))
                                     : alone(factor);
    return product;
  }

  Node sum(Exprs terms) const {
    const auto is_subtracted = [&](Expr e) {
      const bool is_in_place = e.op() == Op::Mul && !spelt_.at(e).node.is(Kind::Name);
      const Expr coefficient = is_in_place ? e.arg(0) : e;
      return coefficient.is_literal() && coefficient.bits() < 0 && coefficient.bits() != INT64_MIN;
    };
    std::ranges::stable_partition(terms, std::not_fn(is_subtracted));
    // One mark serves for the whole sum.
    const auto unmarked = [&](Expr e) {
      const Node node = alone(e);
      return node.is(Kind::Call, "fits") ? node[0] : node;
    };
    Node total = unmarked(terms[0]);
    for (const Expr e : std::span(terms).subspan(1)) {
      total = is_subtracted(e) ? operator_of("-", std::move(total), term(e, true))
                               : operator_of("+", std::move(total), unmarked(e));
    }
    return total;
  }

  Node read(Expr e) const {
    const Tensor tensor = tensor_of(e);
    Node element{Kind::Read, names_.tensors.at(tensor).name};
    for (const Expr index : indices_of(e)) {
      Node subscript = alone(index);
      if (subscript.is(Kind::Call, "index") && is_signed(index.arg(0).dtype()))
        subscript = Node(subscript[0]);
      const Expr extent = simplify(tensor.dim(static_cast<int>(element.parts.size())));
      element.parts.push_back(is_in_range(index, extent, guard_of(e))
                                  ? std::move(subscript)
                                  : make(Kind::Call, "unchecked", std::move(subscript)));
    }
    if (!guard_of(e).is_true())
      return make(Kind::If, "", std::move(element), alone(guard_of(e)), in_context(fill_of(e)));
    if (tensor.rank() == 0) element.kind = Kind::Name;
    return element;
  }

  Node reduction(const Reduction& r) const {
    return with_axes(r.axes, "k", names_, [&](Nodes arguments) {
      arguments.push_back(spell(r.values, names_));
      if (const std::string_view name = plain_reduction(r); !name.empty())
        return call_of(name, std::move(arguments));
      Node call = extended(call_of("reduce", std::move(arguments)), spell_fold(r, names_));
      return r.values.size() == 1
                 ? call
                 : make(Kind::Component, "", std::move(call), spell_number(r.result));
    });
  }

  Names& names_;
  std::unordered_map<Expr, Key> keys_;
  std::unordered_map<Expr, int> uses_;
  std::unordered_map<Expr, Spelt> spelt_;
  Exprs outside_guards_;
};

}  // namespace

std::string Names::claim(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++suffixes_[wanted]);
  return name;
}

std::string Names::borrow(const std::string& prefix) {
  for (int number = 0;; ++number) {
    if (std::string name = prefix + std::to_string(number); taken_.insert(name).second) return name;
  }
}

Node spell(const Exprs& formulas, Names& names) { return Speller(names).run(formulas); }

Node spell_number(Expr literal) {
  if (literal.type().is_bool()) return {Kind::Number, literal.is_true() ? "true" : "false"};
  if (literal.type().is_float()) return {Kind::Number, real_text(literal)};
  return {Kind::Number, literal.dtype() == DType::U64
                            ? std::to_string(static_cast<uint64_t>(literal.bits()))
                            : std::to_string(literal.bits())};
}

Node with_axes(const Exprs& axes, const std::string& prefix, Names& names,
               const std::function<Node(Nodes)>& use) {
  const auto outer =
      mapped(axes, [&](Expr axis) { return names.vars.contains(axis) ? names.vars.at(axis) : ""; });
  Nodes declarations = mapped(axes, [&](Expr axis) {
    return operator_of("<", name_node(names.vars[axis] = names.borrow(prefix)),
                       spell({simplify(extent_of(axis))}, names));
  });
  Node node = use(std::move(declarations));
  for (size_t n = 0; n < axes.size(); ++n) {
    names.release(names.vars.at(axes[n]));
    names.vars[axes[n]] = outer[n];
  }
  return node;
}

Nodes spell_fold(const Reduction& fold, Names& names) {
  Nodes parameters;
  for (const char* side : {"a", "b"}) {
    for (size_t n = 0; n < fold.identity.size(); ++n)
      parameters.push_back(name_node(names.borrow(side)));
  }
  const Exprs operands =
      filtered(subexpressions(fold.combiner), [](Expr e) { return e.op() == Op::Operand; });
  for (const Expr e : operands)
    names.vars[e] = parameters[e.immediate() % 2 * fold.identity.size() + e.immediate() / 2].text;
  Node combination = spell(fold.combiner, names);
  for (const Expr e : operands) names.vars.erase(e);
  for (const Node& parameter : parameters) names.release(parameter.text);
  Nodes parts(2);
  parts[0] = tuple_of(mapped(fold.identity, spell_number));
  parts[1] = extended(make(Kind::Lambda, "", std::move(combination)), std::move(parameters));
  return parts;
}

}  // namespace plait::text
