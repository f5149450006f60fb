#include "ops/forest/splits.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ops/ops.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using Test = Forest::Test;
using Node = Forest::Node;

constexpr int kWordBits = 32;

/// Integers that sort as floats do. A negative float's magnitude is inverted.
class Keys {
 public:
  explicit Keys(DType real) : real_(real) {}

  DType dtype() const { return real_ == DType::F64 ? DType::I64 : DType::I32; }
  int64_t first() const { return ir::lowest(dtype()).bits(); }
  int64_t last() const { return ir::highest(dtype()).bits(); }

  Expr of(Expr feature, Expr for_nan) const {
    const Expr x = cast(real_, feature) + 0.0;  // Which makes -0 into 0.
    const Expr bits = bitcast(dtype(), x);
    return select(is_nan(x), for_nan, select(bits < 0, bits ^ last(), bits));
  }

  /// Of the float that is nearest to a number.
  int64_t of(double value) const {
    const double x = rounded(value) + 0.0;
    const int64_t bits = real_ == DType::F64 ? std::bit_cast<int64_t>(x)
                                             : std::bit_cast<int32_t>(static_cast<float>(x));
    return bits < 0 ? bits ^ last() : bits;
  }

  double rounded(double value) const {
    return real_ == DType::F64 ? value : static_cast<float>(value);
  }

 private:
  DType real_;
};

bool tests_a_set(const Node& node) {
  return node.test == Test::Equal || node.test == Test::Unequal || node.test == Test::Member;
}

class Splitter {
 public:
  Splitter(const Forest& forest, DType real)
      : forest_(forest), keys_(real), parents_(forest.nodes.size()), done_(forest.nodes.size()) {
    for (const int32_t root : forest.roots) ++parents_[root];
    for (const Node& node : forest.nodes) {
      if (node.test == Test::Leaf) continue;
      ++parents_[node.if_true];
      ++parents_[node.if_false];
      if (tests_a_set(node)) {
        append(categories_[node.feature].keys, members_of(node));
      } else {
        ordered_[column_of(node)] = 0;
      }
    }
    if (ordered_.empty()) ordered_[{0, false}] = 0;
    int32_t columns = 0;
    for (auto& [kind, column] : ordered_) column = columns++;
    for (auto& [feature, set] : categories_) {
      std::ranges::sort(set.keys);
      set.keys.erase(std::ranges::unique(set.keys).begin(), set.keys.end());
      set.first_column = columns;
      columns += static_cast<int32_t>(ceil_div(std::ssize(set.keys), kWordBits));
    }
  }

  Splits run(Context& context) && {
    splits_.roots = mapped(forest_.roots, [&](int32_t root) { return add_tree(root); });
    list_ordered_columns(context);
    list_category_columns(context);
    return std::move(splits_);
  }

 private:
  /// A feature, and whether its NaN comes first.
  using Ordered = std::pair<int32_t, bool>;
  struct Categories {
    Ints keys;  ///< Ascending, with NaN last.
    int32_t first_column = 0;
  };

  static bool holds_on_left(const Node& node) {
    return node.test == Test::AtMost || node.test == Test::Below;
  }
  static Ordered column_of(const Node& node) {
    return {node.feature, node.holds_for_nan == holds_on_left(node)};
  }

  int64_t bound_of(const Node& node) const {
    if (std::isnan(node.value)) return holds_on_left(node) ? keys_.first() : keys_.last() - 1;
    const double nearest = keys_.rounded(node.value);
    const bool equal_goes_left = node.test == Test::AtMost || node.test == Test::Above;
    const bool goes_left = equal_goes_left ? nearest <= node.value : nearest < node.value;
    return keys_.of(nearest) - (goes_left ? 0 : 1);
  }

  Ints members_of(const Node& node) const {
    const std::span values = node.test == Test::Member
                                 ? std::span(forest_.members).subspan(node.first, node.count)
                                 : std::span(&node.value, 1);
    Ints keys;
    for (const double value : values) {
      if (keys_.rounded(value) == value) keys.push_back(keys_.of(value));
    }
    if (node.holds_for_nan && node.test != Test::Unequal) keys.push_back(keys_.last());
    return keys;
  }

  /// Exporters spell a set as a chain of tests for equality, which share their true child.
  std::vector<const Node*> chain_from(const Node& head) const {
    std::vector<const Node*> chain{&head};
    while (head.test == Test::Equal && parents_[chain.back()->if_false] == 1) {
      const Node& next = forest_.nodes[chain.back()->if_false];
      if (next.test != Test::Equal || next.feature != head.feature || next.if_true != head.if_true)
        break;
      chain.push_back(&next);
    }
    return chain;
  }

  /// Depth first, with no recursion: a tree may be as deep as its file is long.
  Subtree add_tree(int32_t root) {
    std::vector<std::pair<int32_t, bool>> pending{{root, false}};
    while (!pending.empty()) {
      const auto [position, has_children] = pending.back();
      pending.pop_back();
      Progress& progress = done_[position];
      const Node& node = forest_.nodes[position];
      if (node.test == Test::Leaf) progress.tree = ~position;
      if (progress.tree) continue;
      const std::vector<const Node*> chain = chain_from(node);
      const int32_t if_false = chain.back()->if_false;
      if (has_children) {
        progress.tree = add_test(chain, done_[node.if_true].tree.value_or(kNoLeaf),
                                 done_[if_false].tree.value_or(kNoLeaf));
        continue;
      }
      if (std::exchange(progress.is_begun, true))
        fail<ModelError>("node {} of its list leads back to itself, so it is no tree", position);
      pending.insert(pending.end(), {{position, true}, {if_false, false}, {node.if_true, false}});
    }
    return done_[root].tree.value_or(kNoLeaf);
  }

  Subtree add_test(const std::vector<const Node*>& chain, Subtree if_true, Subtree if_false) {
    const Node& node = *chain.front();
    if (if_true == if_false) return if_true;
    if (!tests_a_set(node)) {
      if (!holds_on_left(node)) std::swap(if_true, if_false);
      return add_split(ordered_.at(column_of(node)), bound_of(node), if_true, if_false);
    }
    if (node.test == Test::Unequal) std::swap(if_true, if_false);
    const Categories& set = categories_.at(node.feature);
    std::map<int32_t, uint32_t> words;
    for (const Node* link : chain) {
      for (const int64_t key : members_of(*link)) {
        const auto at = std::ranges::lower_bound(set.keys, key) - set.keys.begin();
        words[set.first_column + static_cast<int32_t>(at / kWordBits)] |= 1U << at % kWordBits;
      }
    }
    Subtree rest = if_false;
    for (const auto& [column, bits] : words)
      rest = add_split(column, static_cast<int32_t>(bits), rest, if_true);
    return rest;
  }

  Subtree add_split(int32_t column, int64_t bound, Subtree left, Subtree right) {
    const int depth = std::max(splits_.depth_of(left), splits_.depth_of(right)) + 1;
    splits_.all.push_back({column, left, right, depth, bound});
    return static_cast<Subtree>(splits_.all.size() - 1);
  }

  void list_ordered_columns(Context& context) {
    Ints features;
    Ints for_nan;
    for (const auto& [kind, column] : ordered_) {
      features.push_back(kind.first);
      for_nan.push_back(kind.second ? keys_.first() : keys_.last());
    }
    splits_.ordered_features = table(context, DType::I32, features);
    splits_.for_nan = table(context, keys_.dtype(), for_nan);
  }

  void list_category_columns(Context& context) {
    Ints features;
    Ints keys;
    for (const auto& [feature, set] : categories_) {
      append(keys, set.keys);
      keys.resize(round_up(std::ssize(keys), kWordBits), keys_.first());
      features.resize(keys.size() / kWordBits, feature);
    }
    splits_.category_features = table(context, DType::I32, features);
    splits_.categories = table(context, keys_.dtype(), keys, {std::ssize(features), kWordBits});
  }

  struct Progress {
    bool is_begun = false;
    std::optional<Subtree> tree;
  };

  const Forest& forest_;
  Keys keys_;
  std::vector<int32_t> parents_;
  std::vector<Progress> done_;
  std::map<Ordered, int32_t> ordered_;
  std::map<int32_t, Categories> categories_;
  Splits splits_;
};

}  // namespace

int Splits::greatest_depth() const {
  int depth = 0;
  for (const Subtree root : roots) depth = std::max(depth, depth_of(root));
  return depth;
}

Tensor Splits::columns_of(Tensor x) const {
  Context& context = x.context();
  const Keys keys(dtype() == DType::I64 ? DType::F64 : DType::F32);
  const auto keys_of = [&](Tensor features, const std::function<Expr(Expr)>& nan_in) {
    return compute(context, {x.dim(0), features.dim(0)}, [&](const Exprs& i) {
      return keys.of(x({i[0], cast(ir::kIndex, features({i[1]}))}), nan_in(i[1]));
    });
  };
  const Tensor found = keys_of(category_features, [&](Expr) { return keys.last(); });
  const Tensor words = compute(context, found.shape(), [&](const Exprs& i) {
    return reduce(context, ir::Op::Or, {kWordBits}, [&](const Exprs& k) {
      return select(eq(found(i), categories({i[1], k[0]})), 1 << cast(dtype(), k[0]), 0);
    });
  });
  return concatenate({keys_of(ordered_features, [&](Expr n) { return for_nan({n}); }), words}, 1);
}

Expr Splits::goes_right(Tensor columns, Expr row, Expr column, Expr bound) const {
  const Expr value = columns({row, cast(ir::kIndex, column)});
  if (categories.dim(0) == Expr(0)) return value > bound;
  return select(column<for_nan.dim(0), value> bound, ne(value & bound, 0));
}

Splits splits_of(Context& context, const Forest& forest, DType real) {
  return Splitter(forest, real).run(context);
}

}  // namespace plait::ops
