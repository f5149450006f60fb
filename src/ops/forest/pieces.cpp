// A test that sends a row right rules out the leaves of its left subtree, and the row's own leaf is
// the leftmost that no test rules out. So the tests of a piece can be made in any order.
//
// A piece is a run of a tree's leaves, with all their ancestors. Each other subtree of those is a
// leaf without weights, so a row finds its weights in just one of the pieces.
#include <algorithm>

#include "base/support.hpp"
#include "ops/forest/exits.hpp"
#include "ops/ops.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

/// Where a row's tests fill vectors, none need be left over.
constexpr int64_t kVector = 16;

struct Piece {
  /// Each with the leaves that it rules out for a row that goes right.
  std::vector<std::pair<Subtree, uint32_t>> tests;
  std::vector<Subtree> leaves;  ///< From left to right.
};
using Pieces = std::vector<Piece>;

class Cutter {
 public:
  explicit Cutter(const Splits& splits) : splits_(splits) {
    for (const Split& split : splits.all)
      leaves_.push_back(fits(split.depth) ? leaves_of(split.left) + leaves_of(split.right) : 0);
  }

  /// Nothing if there would be more than `most`.
  std::optional<Pieces> cut(const std::vector<Subtree>& roots, int64_t most) const {
    int64_t leaves = 0;
    for (const Subtree root : roots) {
      leaves += leaves_of(root);
      if (!fits(splits_.depth_of(root)) || leaves > most * (kMostTestsInPiece + 1)) return {};
    }
    Pieces pieces;
    for (const Subtree root : roots) {
      for (int64_t done = 0; done < leaves_of(root);) {
        if (std::ssize(pieces) == most) return {};
        std::tie(pieces.emplace_back(), done) = piece_from(root, done);
      }
    }
    return pieces;
  }

 private:
  /// Whether a piece has room for the way to any one leaf.
  static bool fits(int depth) { return depth <= kMostTestsInPiece; }

  /// A leaf counts once for each way to it.
  int64_t leaves_of(Subtree tree) const { return is_leaf(tree) ? 1 : leaves_[tree]; }

  /// The longest run that begins at a leaf, and where it ends.
  std::pair<Piece, int64_t> piece_from(Subtree root, int64_t begin) const {
    for (int64_t end = std::min(begin + kMostTestsInPiece + 1, leaves_of(root));; --end) {
      Piece piece;
      add(piece, root, begin, end);
      if (piece.tests.size() <= kMostTestsInPiece) return {std::move(piece), end};
    }
  }

  /// The run is counted from the subtree's first leaf.
  void add(Piece& piece, Subtree tree, int64_t begin, int64_t end) const {
    const bool is_outside = end <= 0 || begin >= leaves_of(tree);
    if (is_outside || is_leaf(tree)) return piece.leaves.push_back(is_outside ? kNoLeaf : tree);
    const auto bits_so_far = [&] {
      const size_t count = std::min<size_t>(piece.leaves.size(), kMostTestsInPiece);
      return static_cast<uint32_t>((uint64_t{1} << count) - 1);
    };
    const Split& split = splits_.all[tree];
    const uint32_t before = bits_so_far();
    add(piece, split.left, begin, end);
    piece.tests.emplace_back(tree, bits_so_far() ^ before);
    add(piece, split.right, begin - leaves_of(split.left), end - leaves_of(split.left));
  }

  const Splits& splits_;
  Ints leaves_;
};

/// Of an i32, from 0 to 32. The lowest 0 becomes a power of two, which a float's exponent shows.
Expr trailing_ones(Expr word) {
  const Expr power = bitcast(DType::U32, cast(DType::F32, (word + 1) & !word));
  return min((power << 1 >> 24) - 127, 32);
}

/// Each group is filled up to `count` pieces, and each piece to `tests`.
Exits exits_of(const Splits& splits, std::vector<Pieces> groups, int64_t count, int64_t tests) {
  Ints all_columns;
  Ints all_bounds;
  Ints all_masks;
  std::vector<Subtree> leaves;
  for (Pieces& pieces : groups) {
    pieces.resize(count);
    for (Piece& piece : pieces) {
      const size_t filled = all_masks.size() + tests;
      for (const auto& [tree, mask] : piece.tests) {
        all_columns.push_back(splits.all[tree].column);
        all_bounds.push_back(splits.all[tree].bound);
        all_masks.push_back(mask);
      }
      for (Ints* list : {&all_columns, &all_bounds, &all_masks}) list->resize(filled);
      piece.leaves.resize(tests + 1, kNoLeaf);
      append(leaves, piece.leaves);
    }
  }

  Context& context = splits.for_nan.context();
  const Ints shape{std::ssize(groups), count, tests};
  const Tensor tested = table(context, DType::I32, all_columns, shape);
  const Tensor bounds = table(context, splits.dtype(), all_bounds, shape);
  const Tensor masks = table(context, DType::I32, all_masks, shape);
  const auto find = [=, &splits, &context](Tensor columns) -> Formula {
    const Tensor ruled_out =
        compute(context, {columns.dim(0), shape[0], count}, [&](const Exprs& i) {
          return reduce(context, ir::Op::Or, {tests}, [&](const Exprs& k) {
            const Exprs test{i[1], i[2], k[0]};
            return select(splits.goes_right(columns, i[0], tested(test), bounds(test)), masks(test),
                          0);
          });
        });
    return [=](const Exprs& i) {
      const Expr leaf = cast(DType::I32, trailing_ones(ruled_out(i)));
      return (i[1] * count + i[2]) * (tests + 1) + cast(ir::kIndex, leaf);
    };
  };
  return {count, tests, std::move(leaves), find};
}

}  // namespace

std::optional<Exits> by_pieces(const Splits& splits, const Groups& groups, int64_t most) {
  const Cutter cutter(splits);
  std::vector<Pieces> all;
  int64_t count = 1;
  int64_t tests = 1;
  for (const std::vector<Subtree>& roots : groups) {
    std::optional<Pieces> pieces = cutter.cut(roots, most);
    if (!pieces) return {};
    count = std::max(count, std::ssize(*pieces));
    for (const Piece& piece : *pieces) tests = std::max(tests, std::ssize(piece.tests));
    all.push_back(std::move(*pieces));
  }
  return exits_of(splits, std::move(all), count,
                  tests > kVector / 2 ? round_up(tests, kVector) : tests);
}

}  // namespace plait::ops
