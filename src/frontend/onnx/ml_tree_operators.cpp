// The three tree ensembles of ai.onnx.ml. Each is read into a Forest.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/ml.hpp"
#include "ops/forest/forest.hpp"
#include "ops/tables.hpp"

namespace plait::onnx {
namespace {

using ops::Forest;
using Test = Forest::Test;

/// Of nodes, weights or targets. Slots for twice as many nodes are still numbered in 32 bits.
constexpr int64_t kLongestList = int64_t{1} << 28;

int32_t within(int64_t value, int64_t end, std::string_view name) {
  if (value < 0 || value >= end)
    fail<ModelError>("`{}` holds {}, and each must be at least 0 and below {}", name, value, end);
  return static_cast<int32_t>(value);
}

/// Attributes that each have a value for every node, or for every weight.
class Lists {
 public:
  Lists(Node& node, size_t length, std::string_view each)
      : node_(node), length_(length), each_(each) {
    if (length > kLongestList)
      fail<UnsupportedError>("it has {} {}s, and the limit is {}", length, each, kLongestList);
  }

  template <class List>
  List checked(std::string_view name, List list) const {
    require_length(name, list.size(), length_, each_);
    return list;
  }
  Ints integers(std::string_view name) const { return checked(name, node_.integers(name)); }
  Ints flags(std::string_view name) const {
    Ints given = node_.integers(name, Ints());
    return given.empty() ? Ints(length_) : checked(name, std::move(given));
  }
  std::vector<double> numbers(const std::string& name) const {
    return checked(name, numbers_of(node_, name));
  }
  std::vector<double> tensor(std::string_view name) const {
    return checked(name, numbers_in(node_.array(name)));
  }

 private:
  Node& node_;
  size_t length_;
  std::string_view each_;
};

int64_t targets_of(Node& node) {
  const int64_t count = node.integer("n_targets");
  if (count < 1 || count > kLongestList)
    fail<ModelError>("`n_targets` must be from 1 to {}, but is {}", kLongestList, count);
  return count;
}

// The first two forms know a node by its tree's number and its own.

Test test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 8> kNames{
      "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "", "LEAF"};
  const int position = mode.empty() ? -1 : position_of(kNames, mode);
  if (position >= 0) return static_cast<Test>(position);
  fail<ModelError>(
      "`nodes_modes` holds {}, and each must be LEAF, or BRANCH_ with LEQ, LT, GTE, GT, EQ or NEQ",
      quote(mode));
}

class NodeNumbers {
 public:
  NodeNumbers(const Ints& trees, const Ints& ids) {
    for (size_t n = 0; n < ids.size(); ++n) sorted_.push_back({trees[n], ids[n], int64_t(n)});
    if (!std::ranges::is_sorted(sorted_)) std::ranges::sort(sorted_);
    for (size_t n = 0; n < sorted_.size(); ++n) {
      const auto [tree, id, position] = sorted_[n];
      if (n == 0 || sorted_[n - 1][0] != tree) {
        trees_.push_back(tree);
        starts_.push_back(static_cast<int64_t>(n));
        roots_.push_back(static_cast<int32_t>(position));
      } else if (sorted_[n - 1][1] == id) {
        fail<ModelError>("tree {} has two nodes with the id {}", tree, id);
      }
      roots_.back() = std::min(roots_.back(), static_cast<int32_t>(position));
    }
    starts_.push_back(std::ssize(sorted_));
  }

  /// The node that each tree lists first.
  const std::vector<int32_t>& roots() const { return roots_; }

  int32_t find(int64_t tree, int64_t id, std::string_view name) const {
    if (const auto at = std::ranges::lower_bound(trees_, tree); at != trees_.end() && *at == tree) {
      const auto start = starts_.begin() + (at - trees_.begin());
      const std::span nodes(sorted_.begin() + start[0], sorted_.begin() + start[1]);
      const auto id_of = [](const Entry& entry) { return entry[1]; };
      const bool is_in_place = id >= 0 && id < std::ssize(nodes) && id_of(nodes[id]) == id;
      const auto found =
          is_in_place ? nodes.begin() + id : std::ranges::lower_bound(nodes, id, {}, id_of);
      if (found != nodes.end() && id_of(*found) == id) return static_cast<int32_t>((*found)[2]);
    }
    fail<ModelError>("`{}` names node {} of tree {}, and there is no such node", name, id, tree);
  }

 private:
  using Entry = std::array<int64_t, 3>;  ///< The tree, the id and the position in the file.
  std::vector<Entry> sorted_;
  Ints trees_;
  Ints starts_;
  std::vector<int32_t> roots_;
};

/// Their attributes begin with "class" or "target".
void read_weights(Node& node, const std::string& prefix, const NodeNumbers& numbers,
                  Forest& forest) {
  const std::string ids_name = prefix + "_nodeids";
  const std::string targets_name = prefix + "_ids";
  const Ints ids = node.integers(ids_name);
  const Lists lists(node, ids.size(), "weight");
  const Ints trees = lists.integers(prefix + "_treeids");
  const Ints targets = lists.integers(targets_name);
  const std::vector<double> values = lists.numbers(prefix + "_weights");

  std::vector<Forest::Node*> owners;
  for (size_t n = 0; n < ids.size(); ++n)
    ++owners.emplace_back(&forest.nodes[numbers.find(trees[n], ids[n], ids_name)])->count;
  int32_t total = 0;
  for (Forest::Node& one : forest.nodes) {
    one.first = total;
    total += std::exchange(one.count, 0);
  }
  forest.weights.resize(total);
  for (size_t n = 0; n < ids.size(); ++n) {
    forest.weights[owners[n]->first + owners[n]->count++] = {
        within(targets[n], forest.targets, targets_name), values[n]};
  }
}

Forest read_numbered(Node& node, const std::string& prefix, int64_t targets) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const Ints ids = node.integers("nodes_nodeids");
  const Lists lists(node, ids.size(), "node");
  const Ints trees = lists.integers("nodes_treeids");
  const Ints features = lists.integers("nodes_featureids");
  const Ints if_true = lists.integers("nodes_truenodeids");
  const Ints if_false = lists.integers("nodes_falsenodeids");
  const Ints holds_for_nan = lists.flags("nodes_missing_value_tracks_true");
  const std::vector<double> values = lists.numbers("nodes_values");
  const auto modes = lists.checked("nodes_modes", node.texts("nodes_modes"));

  const NodeNumbers numbers(trees, ids);
  Forest forest{
      .nodes = std::vector<Forest::Node>(ids.size()), .roots = numbers.roots(), .targets = targets};
  for (size_t n = 0; n < ids.size(); ++n) {
    const Test test = test_named(modes[n]);
    if (test == Test::Leaf) continue;
    forest.nodes[n] = {.test = test,
                       .holds_for_nan = holds_for_nan[n] != 0,
                       .feature = within(features[n], INT32_MAX, "nodes_featureids"),
                       .if_true = numbers.find(trees[n], if_true[n], "nodes_truenodeids"),
                       .if_false = numbers.find(trees[n], if_false[n], "nodes_falsenodeids"),
                       .value = values[n]};
  }
  read_weights(node, prefix, numbers, forest);
  return forest;
}

// The third form lists the leaves apart, each with one weight.

/// Each set ends at a NaN.
void read_members(Node& node, Forest& forest) {
  if (node.has("membership_values")) forest.members = numbers_in(node.array("membership_values"));
  const std::vector<double>& all = forest.members;
  auto next = all.begin();
  for (Forest::Node& one : forest.nodes) {
    if (one.test != Test::Member) continue;
    if (next == all.end())
      fail<ModelError>(
          "`membership_values` must have a set for each node of mode 6, but has fewer");
    const auto end = std::find_if(next, all.end(), [](double value) { return std::isnan(value); });
    one.first = within(next - all.begin(), kLongestList, "membership_values");
    one.count = within(end - next, kLongestList, "membership_values");
    next = end == all.end() ? end : end + 1;
  }
}

Forest read_listed(Node& node) {
  node.ignore({"nodes_hitrates"});
  const Ints features = node.integers("nodes_featureids");
  const Lists lists(node, features.size(), "node");
  const Ints targets = node.integers("leaf_targetids");
  const std::vector<double> weights = Lists(node, targets.size(), "leaf").tensor("leaf_weights");
  const int64_t inner = std::ssize(features);
  const auto children = [&](std::string_view name, std::string_view flags) {
    Ints ids = lists.integers(name);
    const Ints are_leaves = lists.integers(flags);
    for (int64_t n = 0; n < inner; ++n) {
      ids[n] = are_leaves[n] != 0 ? inner + within(ids[n], std::ssize(targets), name)
                                  : within(ids[n], inner, name);
    }
    return ids;
  };
  const Ints if_true = children("nodes_truenodeids", "nodes_trueleafs");
  const Ints if_false = children("nodes_falsenodeids", "nodes_falseleafs");
  const Ints holds_for_nan = lists.flags("nodes_missing_value_tracks_true");
  const std::vector<double> values = lists.tensor("nodes_splits");
  const Array modes = node.array("nodes_modes");
  require_length("nodes_modes", modes.count(), inner, "node");

  Forest forest{.roots = mapped(node.integers("tree_roots"),
                                [&](int64_t root) { return within(root, inner, "tree_roots"); }),
                .targets = targets_of(node)};
  for (int64_t n = 0; n < inner; ++n) {
    forest.nodes.push_back(
        {.test = static_cast<Test>(within(modes.integer_at(n), int(Test::Leaf), "nodes_modes")),
         .holds_for_nan = holds_for_nan[n] != 0,
         .feature = within(features[n], INT32_MAX, "nodes_featureids"),
         .if_true = static_cast<int32_t>(if_true[n]),
         .if_false = static_cast<int32_t>(if_false[n]),
         .value = values[n]});
  }
  for (int32_t n = 0; n < std::ssize(targets); ++n) {
    forest.nodes.push_back({.first = n, .count = 1});
    forest.weights.push_back({within(targets[n], forest.targets, "leaf_targetids"), weights[n]});
  }
  read_members(node, forest);
  return forest;
}

// Scores.

/// The numbers are ONNX's.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

/// There is no base value, or one for all the targets, or one for each.
Tensor scores_of(const Forest& forest, Tensor x, Aggregate aggregate,
                 const std::vector<double>& base, DType dtype) {
  const ir::Op fold = aggregate == Aggregate::Min   ? ir::Op::Min
                      : aggregate == Aggregate::Max ? ir::Op::Max
                                                    : ir::Op::Add;
  Tensor scores = ops::forest_scores(forest, x, fold);
  if (aggregate == Aggregate::Average)
    scores = ops::map(scores, [&](Expr sum) { return sum / double(forest.roots.size()); });
  if (base.size() > 1) require_length("base_values", base.size(), forest.targets, "target");
  if (!base.empty())
    scores = ops::map(scores, ops::table(x.context(), DType::F64, base), std::plus<>());
  return ops::astype(scores, dtype);
}

Results regress(Node& node) {
  using enum Aggregate;
  const auto aggregate = node.choice<Aggregate>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Average}, {"MIN", Min}, {"MAX", Max}});
  const Forest forest = read_numbered(node, "target", targets_of(node));
  return transformed(
      scores_of(forest, rows_of(node), aggregate, numbers_of(node, "base_values"), DType::F32),
      transform_of(node));
}

/// For two classes, exporters give weights to class 0 alone, and mean them for class 1. Those are a
/// probability if none is negative and nothing transforms them, and otherwise a margin.
Results classify(Node& node) {
  const Tensor labels = labels_of(node, "classlabels_int64s");
  const Transform transform = transform_of(node);
  Forest forest = read_numbered(node, "class", labels.dim(0).bits());
  std::vector<double> base = numbers_of(node, "base_values");
  const auto all_weights = [&](auto holds) { return std::ranges::all_of(forest.weights, holds); };
  const bool has_one_score =
      forest.targets == 2 && all_weights([](const auto& weight) { return weight.target == 0; });
  if (has_one_score) forest.targets = 1;
  if (has_one_score && base.size() == 2) base.pop_back();

  const Tensor scores = scores_of(forest, rows_of(node), Aggregate::Sum, base, DType::F32);
  if (!has_one_score) return Tensors{best_label(labels, scores), transformed(scores, transform)};
  const bool is_probability = transform == Transform::None &&
                              all_weights([](const auto& weight) { return weight.value >= 0; });
  const double total = is_probability ? 1 : 0;
  return Tensors{label_by(labels, scores, total / 2),
                 transformed(with_other_class(scores, total), transform)};
}

Results ensemble(Node& node) {
  const auto choice = [&](std::string_view name, int64_t fallback, auto last) {
    return static_cast<decltype(last)>(within(node.integer(name, fallback), int(last) + 1, name));
  };
  const DType dtype = node.input(0, Elements::Float).dtype();
  const Tensor scores =
      scores_of(read_listed(node), rows_of(node), choice("aggregate_function", 1, Aggregate::Max),
                {}, dtype == DType::F64 ? dtype : DType::F32);
  return ops::astype(transformed(scores, choice("post_transform", 0, Transform::Probit)), dtype);
}

}  // namespace

Operators ml_tree_operators() {
  return {
      {"TreeEnsemble", ensemble, {}, kMl},
      {"TreeEnsembleClassifier", classify, {}, kMl},
      {"TreeEnsembleRegressor", regress, {}, kMl},
  };
}

}  // namespace plait::onnx
