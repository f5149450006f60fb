// The statement runs once for each value of its indices. Those that subscript the target's last
// axes, whole and by themselves, make up a row; the others number the updates.
#include "frontend/text/update.hpp"

#include "base/support.hpp"
#include "frontend/text/ranges.hpp"
#include "frontend/text/text.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::text {

using namespace ir;

namespace {

std::optional<Op> op_of(const Update& update) {
  static const std::map<std::string_view, std::optional<Op>> ops{
      {"=", std::nullopt}, {"+=", Op::Add},   {"-=", Op::Sub},
      {"*=", Op::Mul},     {"min=", Op::Min}, {"max=", Op::Max}};
  const auto found = ops.find(update.symbol);
  if (found == ops.end()) refuse(update.target.at, "there is no update {}", quote(update.symbol));
  return found->second;
}

/// Finds the new names in a statement, in order, but for those that a part of it brings in itself.
class IndexFinder {
 public:
  explicit IndexFinder(const Formulas& formulas) : formulas_(formulas) {}

  void declare(const Node& node) {
    const Node* name = formulas_.new_index(node);
    if (name != nullptr && contains(known_, name->text)) {
      if (name != &node) refuse(node.at, "{} has a range already", quote(name->text));
      return;
    }
    declarations.push_back(&node);
    if (name != nullptr) known_.push_back(name->text);
  }

  void search(const Node& node) {
    if (node.is(Kind::Name) && formulas_.new_index(node) != nullptr) return declare(node);
    std::vector<std::string> own;
    const auto bring_in = [&](const Node& name) {
      if (!contains(known_, name.text)) own.push_back(known_.emplace_back(name.text));
    };
    if (node.is(Kind::Where) || node.is(Kind::Lambda))
      std::ranges::for_each(node.from(1), bring_in);
    if (node.is(Kind::Call) && is_reduction(node.text)) {
      for (size_t n = 0; n + 1 < node.parts.size() && formulas_.new_index(node[n]) != nullptr; ++n)
        bring_in(*formulas_.new_index(node[n]));
    }
    const size_t searched = node.is(Kind::Call, "checked") ? 2 : node.parts.size();
    for (size_t n = 0; n < std::min(searched, node.parts.size()); ++n) search(node[n]);
    std::erase_if(known_, [&](const std::string& name) { return contains(own, name); });
  }

  /// For names that are not indices anywhere in the statement.
  void exclude(std::span<const Node> bindings) {
    for (const Node& binding : bindings) known_.push_back(binding.text);
  }

  std::vector<const Node*> declarations;

 private:
  static bool is_reduction(std::string_view name) {
    constexpr std::string_view kNames[] = {"sum", "mean", "prod",   "product", "min",   "max",
                                           "all", "any",  "argmin", "argmax",  "reduce"};
    return contains(kNames, name);
  }

  const Formulas& formulas_;
  std::vector<std::string> known_;
};

class Updater {
 public:
  Updater(const Update& update, Scope& scope, Formulas& formulas)
      : update_(update),
        scope_(scope),
        formulas_(formulas),
        op_(op_of(update)),
        base_(scope.tensor_named(update.target)),
        target_(update.target) {
    target_.kind = Kind::Read;
  }

  std::vector<Tensor> run() {
    if (op_ && base_.dtype() == DType::Bool)
      refuse(target_.at, "{} takes numbers, but {} holds bools", update_.symbol,
             quote(target_.text));
    if (!op_ && update_.previous.is_present())
      refuse(target_.at, "only +=, -=, *=, min= and max= yield the previous values");
    const Scope::Level level(scope_);
    const bool has_names = update_.value.is(Kind::Where);
    const std::span<const Node> bindings =
        has_names ? update_.value.from(1) : std::span<const Node>();
    axes_ = formulas_.open(find_indices(bindings));
    formulas_.bind(bindings);

    const Node& term = has_names ? update_.value[0] : update_.value;
    const bool has_condition = term.is(Kind::If) && !term[2].is_present();
    if (has_condition) condition_ = formulas_.value_as(term[1], DType::Bool, "a condition");
    formulas_.under(condition_, [&] {
      for (const Formulas::Subscript& subscript : formulas_.subscripts(target_))
        subscripts_.push_back(subscript.index);
      value_ = formulas_.value_as(has_condition ? term[0] : term, base_.dtype(),
                                  "a value for " + quote(target_.text));
    });
    return update_.previous.is_present() || !covers_target() ? scattered() : mapped_whole();
  }

 private:
  /// Also leaves only the names of the indices that the target's subscripts declare.
  Indices find_indices(std::span<const Node> bindings) {
    IndexFinder finder(formulas_);
    finder.exclude(bindings);
    const auto has_range = [&](const Node& node) {
      return !node.is(Kind::Name) && formulas_.new_index(node) != nullptr;
    };
    for (const Node& range : update_.ranges) finder.declare(range);
    for (const Node* read : {&update_.previous, &update_.target}) {
      for (const Node& subscript : read->parts) {
        if (has_range(subscript)) finder.declare(subscript);
      }
    }
    for (size_t axis = 0; axis < target_.parts.size(); ++axis) {
      if (has_range(target_[axis])) target_.parts[axis] = update_.target[axis][0];
    }
    for (const Node& subscript : target_.parts) finder.search(subscript);
    finder.search(update_.value);
    return formulas_.indices(finder.declarations, {&target_, &update_.value});
  }

  /// How many of the target's last axes are each subscripted whole by an index that nothing else in
  /// the subscripts, nor in `others`, depends on.
  int whole_axes(const Exprs& others) const {
    int count = 0;
    for (int axis = base_.rank() - 1; axis >= 0; --axis, ++count) {
      const Expr index = subscripts_[axis];
      if (!contains(axes_, index) || simplify(extent_of(index)) != simplify(base_.dim(axis))) break;
      if (contains(axes_in(ops::joined(ops::take(subscripts_, axis), others)), index)) break;
    }
    return count;
  }

  bool covers_target() const {
    return std::ssize(axes_) == base_.rank() && whole_axes({}) == base_.rank();
  }

  std::vector<Tensor> mapped_whole() const {
    const Expr held = base_(subscripts_);
    const Expr updated = op_ ? ir::apply(*op_, {held, value_}) : value_;
    return {tabulate(scope_.context, subscripts_, select(condition_, updated, held))};
  }

  std::vector<Tensor> scattered() {
    const size_t leading = base_.rank() - whole_axes({condition_});
    const Exprs columns = ops::drop(subscripts_, leading);
    const Exprs updates = filtered(axes_, [&](Expr axis) { return !contains(columns, axis); });
    const Exprs order = ops::joined(updates, columns);
    const Shape shape = ops::shape_of(base_);
    const Expr row = flatten(ops::take(subscripts_, leading), ops::take(shape, leading));
    std::vector<Tensor> results =
        scatter_rows(base_, tabulate(scope_.context, updates, select(condition_, row, -1)),
                     tabulate(scope_.context, order, value_), product(ops::drop(shape, leading)),
                     op_, update_.previous.is_present());
    if (results.size() > 1)
      results[1] = tabulate(scope_.context, previous_axes(), results[1](order));
    return results;
  }

  Exprs previous_axes() {
    const Node& previous = update_.previous;
    Exprs axes;
    for (const Node& node : previous.parts) {
      const Node& name = node.is(Kind::Operator, "<") && !node.parts.empty() ? node[0] : node;
      add_unique(axes, formulas_.value(name).expr);
    }
    if (axes.size() != previous.parts.size() || !std::ranges::is_permutation(axes, axes_)) {
      refuse(previous.at,
             "there is a previous value for each update; expected each of the {} indices once",
             axes_.size());
    }
    return axes;
  }

  const Update& update_;
  Scope& scope_;
  Formulas& formulas_;
  std::optional<Op> op_;
  Tensor base_;
  Node target_;
  Exprs axes_;
  Exprs subscripts_;
  Expr condition_ = boolean(true);
  Expr value_;
};

}  // namespace

std::vector<Tensor> carry_out(const Update& update, Scope& scope, Formulas& formulas) {
  return Updater(update, scope, formulas).run();
}

std::vector<Tensor> scatter_rows(Tensor base, Tensor rows, Tensor values, Expr width,
                                 std::optional<Op> op, bool previous) {
  if (previous) return scatter_with_previous(base, rows, values, width, *op);
  return {scatter(base, rows, values, width, op)};
}

}  // namespace plait::text
