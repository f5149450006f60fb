#include "frontend/text/formula.hpp"

#include "base/support.hpp"
#include "frontend/text/ranges.hpp"
#include "frontend/text/text.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/operand.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// Later stages recurse over formulas, which only names can make deeper than their text.
constexpr int kMostDepth = 2048;

int depth_of(Expr formula) {
  std::unordered_map<Expr, int> depths;
  for (const Expr e : subexpressions({formula})) {
    int depth = 0;
    for (const Expr arg : e.args()) depth = std::max(depth, depths[arg] + 1);
    depths[e] = depth;
  }
  return depths[formula];
}

/// An index may be anything where it divides by a size of 0, and importers have made use of that.
Expr without_division_by_zero(Expr index) {
  return rewrite(index, [](Expr e) {
    if ((e.op() != Op::FloorDiv && e.op() != Op::FloorMod) || !is_uniform(e.arg(1))) return e;
    const Expr size = e.arg(1);
    return with_args(e,
                     {e.arg(0), proves(size >= 0) ? max(size, 1) : select(eq(size, 0), 1, size)});
  });
}

/// Calls `visit` for each Read in a tree.
void for_each_read(const Node& node, const std::function<void(const Node&)>& visit) {
  if (node.is(Kind::Read)) visit(node);
  for (const Node& part : node.parts) for_each_read(part, visit);
}

}  // namespace

std::span<const Node> items_of(const Node& node) {
  return node.is(Kind::Tuple) ? node.from(0) : std::span(&node, 1);
}

bool Formulas::is_unchecked(const Node& node) const {
  return scope_.document.is_trusted && node.is(Kind::Call, "unchecked");
}

const Node& promised(const Node& node) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): nodes live in the document
  if (!node.is(Kind::Call, "unchecked")) return node;
  require_arguments(node, 1, "value");
  return node[0];
}

void require_arguments(const Node& call, size_t count, std::string_view form) {
  if (call.parts.size() != count) refuse(call.at, "expected {}({})", call.text, form);
}

Operand Formulas::value(const Node& node) {
  switch (node.kind) {
    case Kind::Number: return at_place(node.at, [&] { return number_from(node.text); });
    case Kind::Name: return named(node);
    case Kind::Read:
      return read(node, boolean(true), [](DType dtype) { return literal(dtype, 0); });
    case Kind::Operator: return operation(node);
    case Kind::If: return conditional(node);
    case Kind::Call: return call(node, -1);
    case Kind::Component:
      return call(expect(node[0], Kind::Call, "a reduction of tuples"),
                  static_cast<int>(number(node[1], 0, INT16_MAX, "a component's number")));
    case Kind::Where: {
      const Scope::Level level(scope_);
      return value(with_names(node));
    }
    default: refuse(node.at, "expected one value, but found {}", quote(summary_of(node)));
  }
}

std::vector<Operand> Formulas::values(std::span<const Node> nodes) {
  return mapped(nodes, [&](const Node& node) { return value(node); });
}

Expr Formulas::value_as(const Node& node, Type type, std::string_view role) {
  const Operand operand = value(node);
  return at_place(node.at, [&] { return as_type(operand, type, role); });
}

Expr Formulas::element(const Node& node) {
  const Operand operand = value(node);
  const Expr e = at_place(node.at, [&] { return settled(operand); });
  return cast(e.dtype(), e);
}

Expr Formulas::size(const Node& node) {
  Expr e;
  // A size is wanted wherever the program runs, whatever condition the formula is under.
  under({}, [&] { e = value_as(node, kIndex, "a size"); });
  if (!axes_in({e}).empty()) {
    refuse(node.at,
           "a size cannot depend on an index; use the largest, and a condition, as in "
           "sum(k < n, x[k] if k <= i)");
  }
  e = scope_.size_for(node.at, e);
  if (range_of(e).low > kLargestSize)
    refuse(node.at, "the size {} is too large; expected at most 2^48", to_string(e));
  if (!proves(e >= 0)) scope_.require(node.at, e >= 0, "the size " + to_string(e) + " is negative");
  return simplify(e);
}

int64_t Formulas::number(const Node& node, int64_t least, int64_t most, std::string_view role) {
  const auto known = simplify(value_as(node, kIndex, role)).integer();
  if (!known || *known < least || *known > most)
    refuse(node.at, "{} must be a number from {} to {}", role, least, most);
  return *known;
}

void Formulas::bind(std::span<const Node> bindings) {
  for (const Node& binding : bindings) {
    const Operand operand = value(expect(binding, Kind::Binding, "name = value")[0]);
    if (depth_of(operand.expr) > kMostDepth)
      refuse(binding.at, "this formula is more than {} operations deep; make part of it a tensor",
             kMostDepth);
    scope_.define(binding, operand);
  }
}

const Node& Formulas::with_names(const Node& node) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): nodes live in the document
  if (!node.is(Kind::Where)) return node;
  bind(node.from(1));
  return node[0];
}

Operand Formulas::named(const Node& node) {
  const Scope::Meaning& meaning = scope_.meaning_of(node);
  if (const auto* operand = std::get_if<Operand>(&meaning)) return *operand;
  const Tensor tensor = std::get<Tensor>(meaning);
  if (tensor.rank() == 0) return {tensor({})};
  refuse(node.at, "{} is {}; expected {} subscript{} after it", quote(node.text),
         ops::describe(tensor), tensor.rank(), tensor.rank() == 1 ? "" : "s");
}

void Formulas::under(Expr condition, const std::function<void()>& work) {
  struct Restore {
    Expr& guard;
    Expr outer;
    ~Restore() { guard = outer; }
  } restore{guard_, guard_};
  guard_ = condition.defined() ? guard_ & condition : boolean(true);
  work();
}

Operand Formulas::operation(const Node& node) {
  if (precedence_of(node.text, node.parts.size()) == 0)
    refuse(node.at, "there is no operator {} of {} operands", quote(node.text), node.parts.size());
  const bool divides = node.text == "//" || node.text == "%";
  if (divides && is_unchecked(node[1])) {
    const Expr dividend = value_as(node[0], kIndex, "the dividend");
    const Expr divisor = value_as(promised(node[1]), kIndex, "the divisor");
    return {node.text == "%" ? dividend % divisor : dividend / divisor};
  }
  std::vector<Operand> operands{value(node[0])};
  // The right side of `and` and `or` counts only where the left does not decide.
  const Expr left = operands[0].expr;
  const bool protects = left.type().is_bool() && (node.text == "and" || node.text == "or");
  under(
      !protects            ? boolean(true)
      : node.text == "and" ? left
                           : !left,
      [&] { append(operands, values(divides ? std::span(&promised(node[1]), 1) : node.from(1))); });
  return at_place(node.at, [&] { return apply_named(node.text, operands); });
}

Operand Formulas::conditional(const Node& node) {
  if (!node[2].is_present())
    refuse(node.at, "expected \"else\"; only an update or a reduction's term can do without");
  const Expr condition = value_as(node[1], DType::Bool, "a condition");
  Operand a;
  Operand b;
  under(!condition, [&] { b = value(node[2]); });
  // A read with a condition is one operation, which the scheduler cuts loops at.
  const Tensor tensor = node[0].is(Kind::Read) ? scope_.tensor_named(node[0]) : Tensor();
  if (tensor.defined() && (b.is_untyped || b.expr.type() == tensor.dtype())) {
    return read(node[0], condition, [&](DType dtype) {
      return at_place(node[2].at, [&] { return as_type(b, dtype, "the value after \"else\""); });
    });
  }
  under(condition, [&] { a = value(node[0]); });
  return at_place(node.at, [&] { return choice(condition, a, b); });
}

Operand Formulas::call(const Node& node, int component) {
  static const std::map<std::string_view, Op> reductions{
      {"sum", Op::Add}, {"mean", Op::Add}, {"prod", Op::Mul}, {"product", Op::Mul},
      {"min", Op::Min}, {"max", Op::Max},  {"all", Op::And},  {"any", Op::Or}};
  static const std::map<std::string_view, Op> totals{
      {"cumsum", Op::Add}, {"cumprod", Op::Mul}, {"cummin", Op::Min}, {"cummax", Op::Max}};
  const std::string& name = node.text;
  if (name == "reduce") return {tuple_reduction(node, component)};
  if (component >= 0) refuse(node.at, "only reduce(...) has components");
  const bool brings_index = !node.parts.empty() && new_index(node[0]) != nullptr;
  if (reductions.contains(name) && (brings_index || !is_function(name)))
    return {reduction(node, reductions.at(name))};
  if (totals.contains(name)) return {running(node, totals.at(name))};
  if (name == "argmin" || name == "argmax") return {position_of_extreme(node)};
  if (name == "checked") return {explicit_check(node)};
  if (name == "fits") {
    require_arguments(node, 1, "index");
    return {scope_.document.is_trusted ? fitting_index(node[0])
                                       : value_as(node[0], kIndex, "the index")};
  }
  if (name == "dim") {
    require_arguments(node, 2, "tensor, axis");
    const Tensor tensor = scope_.tensor_named(node[0]);
    return {
        simplify(tensor.dim(static_cast<int>(number(node[1], 0, tensor.rank() - 1, "the axis"))))};
  }
  if (name == "scatter" || name == "scan" || name == "argsort")
    refuse(node.at, "{0} gives whole tensors; expected a line of its own, y = {0}(...)", name);
  if (name == "unchecked") refuse(node.at, "unchecked(...) goes around a whole subscript");
  if (!is_function(name)) {
    refuse(node.at, "there is no function {}{}", quote(name),
           scope_.find_tensor(name).defined() ? "; expected square brackets after a tensor" : "");
  }
  const std::vector<Operand> operands = values(node.parts);
  return at_place(node.at, [&] { return apply_named(name, operands); });
}

// Indices.

const Node* Formulas::new_index(const Node& node) const {
  const Node& name = node.is(Kind::Operator, "<") && node.parts.size() == 2 ? node[0] : node;
  return name.is(Kind::Name) && scope_.find(name.text) == nullptr ? &name : nullptr;
}

Indices Formulas::indices(const std::vector<const Node*>& declarations,
                          const std::vector<const Node*>& uses) {
  if (declarations.size() > ops::kMaxRank)
    refuse(declarations.back()->at, "expected at most {} indices", ops::kMaxRank);
  return mapped(declarations, [&](const Node* declaration) {
    Index index{new_index(*declaration)};
    if (index.name == nullptr) {
      refuse(declaration->at, "expected a new index, as in i or i < n, but found {}{}",
             quote(summary_of(*declaration)),
             declaration->is(Kind::Name) ? ", which is already defined" : "");
    }
    if (index.name != declaration) return Index{index.name, size((*declaration)[1])};
    const std::string& name = index.name->text;
    const Node* first = nullptr;
    const auto take_range = [&](const Node& read) {
      const Tensor tensor = scope_.find_tensor(read.text);
      if (!tensor.defined() || tensor.rank() != std::ssize(read.parts)) return;
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        if (!read[axis].is(Kind::Name, name)) continue;
        const Expr extent = simplify(tensor.dim(axis));
        if (first == nullptr) {
          first = &read;
          index.extent = extent;
        } else if (extent != simplify(index.extent)) {
          scope_.require(
              read[axis].at, eq(extent, index.extent),
              fmt::format("{0} runs over {1} in {2}, and over {3} here; these must be equal, "
                          "unless a range is given, as in {0} < {1}",
                          summary_of(*index.name), to_string(index.extent), summary_of(*first),
                          to_string(extent)));
        }
      }
    };
    for (const Node* use : uses) for_each_read(*use, take_range);
    if (first != nullptr) return Index{index.name, simplify(index.extent)};
    // A read that is wrong in itself is the likelier mistake.
    for (const Node* use : uses) for_each_read(*use, [&](const Node& read) { tensor_for(read); });
    refuse(
        declaration->at,
        "{0} is not defined, and as an index has no range; expected {0} < size, or {0} alone as a "
        "subscript",
        summary_of(*index.name));
  });
}

Exprs Formulas::open(const Indices& indices) {
  return mapped(indices, [&](const Index& index) {
    const Expr axis = scope_.context.axis(simplify(index.extent));
    scope_.define_axis(*index.name, axis);
    return axis;
  });
}

// Reads.

Tensor Formulas::tensor_for(const Node& read) const {
  const Tensor tensor = scope_.tensor_named(read);
  if (tensor.rank() == std::ssize(read.parts)) return tensor;
  refuse(read.at, "{} is {}; expected {} subscript{}, but found {}", quote(read.text),
         ops::describe(tensor), tensor.rank(), tensor.rank() == 1 ? "" : "s", read.parts.size());
}

std::vector<Formulas::Subscript> Formulas::subscripts(const Node& read) {
  std::vector<Subscript> result;
  for (int axis = 0; axis < tensor_for(read).rank(); ++axis)
    result.push_back(made_safe(read, axis, value_as(promised(read[axis]), kIndex, "a subscript")));
  return result;
}

Formulas::Subscript Formulas::made_safe(const Node& read, int axis, Expr index) {
  const Node& node = read[axis];
  const Tensor tensor = scope_.tensor_named(read);
  const Expr extent = simplify(tensor.dim(axis));
  if (is_unchecked(node) || is_in_range(index, extent, guard_)) return {index};

  const std::string place = fmt::format("axis {} of {}", axis, summary_of(name_node(read.text)));
  const Exprs axes = axes_in({index, guard_});
  // An importer's promise holds only where there is an element to compute.
  const bool is_promised = node.is(Kind::Call, "unchecked");
  const Expr is_moot = is_promised ? is_empty(scope_.open_axes()) : boolean(false);
  const Expr is_unused = is_moot | is_empty(axes) | (is_uniform(guard_) ? !guard_ : boolean(false));
  if (const Expr fits = condition_for_range(index, extent);
      fits.defined() && (is_uniform(guard_) || proves(fits))) {
    scope_.require(node.at, is_unused | fits,
                   fmt::format("the subscript {} is out of range for {}, which has {} elements",
                               summary_of(node), place, to_string(extent)));
    return {index};
  }

  if (is_promised) index = without_division_by_zero(index);
  for (const Expr e : subexpressions({index})) {
    const bool has_bound =
        e.op() == Op::FloorDiv || e.op() == Op::FloorMod || e.op() == Op::Checked;
    if (has_bound && is_uniform(e.arg(1)))
      scope_.require(node.at, is_unused | ne(e.arg(1), 0), "this subscript divides by 0");
  }
  if (guard_.is_true() && !contains(mapped(axes, extent_of), extent))
    scope_.require(node.at, is_unused | (extent > 0), place + " is empty, and cannot be indexed");
  const Expr counts = guard_ & !is_moot;
  const Expr limit = proves(extent > 0) ? extent : select(counts, extent, 1);
  const Expr used = select(counts, index, 0);
  Exprs shared;
  for (const Expr own : axes)
    shared.push_back(scope_.context.shared_axis(static_cast<int>(shared.size()), extent_of(own)));
  const auto [check, is_new] = checks_[extent].try_emplace(substitute(used, axes, shared));
  if (is_new) {
    check->second = scope_.context.add_check(scope_.placed(
        node.at,
        "the subscript {found} is out of range for " + place + ", which has {limit} elements"));
  }
  return {checked(used, limit, check->second), true};
}

Operand Formulas::read(const Node& node, Expr condition, const std::function<Expr(DType)>& fill) {
  const Tensor tensor = tensor_for(node);
  std::vector<Subscript> parts;
  under(condition, [&] { parts = subscripts(node); });
  Exprs indices;
  Expr guard = condition;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    auto [index, is_checked] = parts[axis];
    const Expr extent = simplify(tensor.dim(axis));
    if (!guard_.is_true() && !is_in_range(index, extent, condition)) guard = guard & guard_;
    if (is_checked) {
      const Exprs axes = axes_in({index});
      index = cast(kIndex, tabulate(scope_.context, axes, index)(axes));
      if (!(guard_ & condition).is_true()) guard = guard & guard_ & (extent > 0);
    }
    indices.push_back(index);
  }
  return {ir::read(tensor, indices, guard, fill(tensor.dtype()))};
}

Expr Formulas::fitting_index(const Node& node) {
  static const std::map<std::string_view, Op> ops{{"+", Op::Add}, {"-", Op::Sub}, {"*", Op::Mul}};
  if (!node.is(Kind::Operator) || node.parts.size() != 2 || !ops.contains(node.text))
    return value_as(node, kIndex, "the index");
  return apply(ops.at(node.text), {fitting_index(node[0]), fitting_index(node[1])});
}

Expr Formulas::explicit_check(const Node& node) {
  require_arguments(node, 3, "index, size, \"message\"");
  const Expr index = value_as(node[0], kIndex, "the index");
  const Expr extent = value_as(node[1], kIndex, "the size");
  const std::string& message = expect(node[2], Kind::Name, "a message").text;
  return checked(select(guard_, index, 0), select(guard_, extent, 1),
                 scope_.context.add_check(message));
}

}  // namespace plait::text
