#include "ops/forest/forest.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/forest/exits.hpp"
#include "ops/ops.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using ir::Op;

constexpr int64_t kMostTableEntries = int64_t{1} << 28;

// Costs, in gathered elements. They were measured on a Zen 5, where one takes 0.3 ns.
constexpr double kStep = 3.5;             ///< Of one row down one tree.
constexpr double kLeaf = 1.5;             ///< With one weight.
constexpr double kTestOfOneRow = 1;       ///< In vectors of tests.
constexpr double kTestOfFewRows = 2;      ///< For all that are in one vector.
constexpr double kTestOfManyRows = 0.08;  ///< For each.

std::span<const Forest::Weight> weights_of(const Forest& forest, Subtree leaf) {
  if (leaf == kNoLeaf || !is_leaf(leaf)) return {};
  return std::span(forest.weights).subspan(forest.nodes[~leaf].first, forest.nodes[~leaf].count);
}

/// A group for each target if no tree has two, as in boosting. Otherwise there is one group, whose
/// leaves each have a weight for every target.
Groups groups_of(const Forest& forest, const Splits& splits) {
  constexpr int32_t kNone = -1;
  constexpr int32_t kSeveral = -2;
  const auto both = [&](int32_t a, int32_t b) {
    if (a == kNone || b == kNone) return a == kNone ? b : a;
    return a == b ? a : kSeveral;
  };
  std::vector<int32_t> targets;
  const auto target_of = [&](Subtree tree) {
    int32_t target = is_leaf(tree) ? kNone : targets[tree];
    for (const Forest::Weight& weight : weights_of(forest, tree))
      target = both(target, weight.target);
    return target;
  };
  for (const Split& split : splits.all)
    targets.push_back(both(target_of(split.left), target_of(split.right)));

  const int64_t trees = std::ssize(splits.roots);
  if (forest.targets > trees) return {trees > 0 ? splits.roots : std::vector{kNoLeaf}};
  Groups groups(forest.targets);
  size_t longest = 1;
  for (const Subtree root : splits.roots) {
    if (target_of(root) == kSeveral) return {splits.roots};
    std::vector<Subtree>& group = groups[std::max(target_of(root), 0)];
    group.push_back(root);
    longest = std::max(longest, group.size());
  }
  if (static_cast<int64_t>(longest) * forest.targets > 4 * trees) return {splits.roots};
  for (std::vector<Subtree>& group : groups) group.resize(longest, kNoLeaf);
  return groups;
}

double identity_of(Op fold) {
  if (fold == Op::Add) return 0;
  return fold == Op::Min ? HUGE_VAL : -HUGE_VAL;
}

/// As [leaves, width], and in f32 if that loses nothing.
Tensor weights_at(Context& context, const Forest& forest, const std::vector<Subtree>& leaves,
                  int64_t width, Op fold) {
  if (std::ssize(leaves) > kMostTableEntries / width) {
    fail<UnsupportedError>("{} nodes with {} targets each are over the limit of {} weights",
                           leaves.size(), width, kMostTableEntries);
  }
  std::vector<double> values(leaves.size() * width, identity_of(fold));
  for (size_t n = 0; n < leaves.size(); ++n) {
    for (const auto& [target, weight] : weights_of(forest, leaves[n])) {
      double& value = values[n * width + target % width];
      value = fold == Op::Add   ? value + weight
              : fold == Op::Min ? std::min(weight, value)
                                : std::max(weight, value);
    }
  }
  const bool needs_f64 = std::ranges::any_of(
      values, [](double value) { return std::abs(value - static_cast<float>(value)) > 0; });
  return table(context, needs_f64 ? DType::F64 : DType::F32, values, {std::ssize(leaves), width});
}

/// One way to compute the scores.
class Scorer {
 public:
  Scorer(const Forest& forest, const Splits& splits, Exits exits, int64_t width, Op fold)
      : splits_(splits),
        exits_(std::move(exits)),
        weights_(weights_at(splits.for_nan.context(), forest, exits_.leaves, width, fold)),
        targets_(forest.targets),
        fold_(fold) {}

  /// In f64, so that the order of the sum does not decide a tie between votes.
  Tensor operator()(Tensor x) const {
    const Formula leaf_at = exits_.find(splits_.columns_of(x));
    return compute(x.context(), {x.dim(0), targets_}, [&](const Exprs& i) {
      const Expr group = weights_.dim(1) == Expr(1) ? i[1] : 0;
      return reduce(x.context(), fold_, {exits_.count}, [&](const Exprs& k) {
        return cast(DType::F64, weights_({leaf_at({i[0], group, k[0]}), i[1] - group}));
      });
    });
  }

  /// With no axis of rows, vectors run along the trees.
  Tensor row_by_row(Tensor x) const {
    if (simplify(x.dim(0)) == Expr(1)) return (*this)(x);
    return ir::loop(x.context(), x.dim(0), {}, [&](Expr row, const Tensors&) {
      const Tensor one =
          compute(x.context(), {1, x.dim(1)}, [&](const Exprs& i) { return x({row, i[1]}); });
      return ir::Iteration{.slices = {squeeze((*this)(one), {0})}};
    })[0];
  }

 private:
  const Splits& splits_;
  Exits exits_;
  Tensor weights_;
  int64_t targets_;
  Op fold_;
};

/// By whichever way is cheapest for the number of rows.
Tensor folded_weights(const Forest& forest, const Splits& splits, Tensor x, Op fold) {
  const Groups groups = groups_of(forest, splits);
  const int64_t width = forest.targets / std::ssize(groups);
  const auto scorer = [&](Exits exits) {
    return Scorer(forest, splits, std::move(exits), width, fold);
  };
  const auto cost = [&](int64_t count, int64_t tests, double each) {
    return double(count) * (double(tests) * each + kLeaf * std::sqrt(width));
  };
  const double walking = cost(std::ssize(groups[0]), splits.greatest_depth(), kStep);
  const auto most = static_cast<int64_t>(walking / cost(1, kMostTestsInPiece, kTestOfManyRows));
  const std::optional<Exits> pieces = by_pieces(splits, groups, most);
  if (!pieces) return scorer(by_walking(splits, groups))(x);

  const Scorer testing = scorer(*pieces);
  const double one_row = cost(pieces->count, pieces->tests, kTestOfOneRow);
  const double few_rows = cost(pieces->count, pieces->tests, kTestOfFewRows);
  const auto singly = [&] {
    return Tensors{
        (one_row < walking ? testing : scorer(by_walking(splits, groups))).row_by_row(x)};
  };
  const auto few = static_cast<int64_t>(std::ceil(few_rows / std::min(one_row, walking)));
  return ir::branch(x.context(), x.dim(0) <= few, singly, [&] { return Tensors{testing(x)}; })[0];
}

}  // namespace

Tensor forest_scores(const Forest& forest, Tensor x, Op fold) {
  Context& context = x.context();
  int32_t highest = 0;
  for (const Forest::Node& node : forest.nodes) {
    if (node.test != Forest::Test::Leaf) highest = std::max(highest, node.feature);
  }
  context.require(
      simplify(x.dim(1)) > highest,
      fmt::format("the trees test feature {}, but the input is {}", highest, describe(x)));
  const Splits splits =
      splits_of(context, forest, x.dtype() == DType::F64 ? DType::F64 : DType::F32);
  const Tensor scores = folded_weights(forest, splits, x, fold);
  if (fold == Op::Add) return scores;
  return map(scores, [&](Expr score) { return select(eq(score, identity_of(fold)), 0.0, score); });
}

}  // namespace plait::ops
