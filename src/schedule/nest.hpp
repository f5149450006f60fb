// Loop nests over boxes: the parts that maps, reductions and contractions all build with.
#pragma once

#include <functional>
#include <vector>

#include "ir/function.hpp"

namespace plait::schedule {

/// The values `[begin, end)` of an axis. It may be empty, and then `end` may be the smaller.
struct Loop {
  ir::Expr axis;
  ir::Expr begin;
  ir::Expr end;

  ir::Expr length() const { return end - begin; }
  /// Whether it covers all of its axis.
  bool is_whole() const { return begin == ir::Expr(0) && end == extent_of(axis); }
};
using Loops = std::vector<Loop>;

Loops whole_loops(const ir::Exprs& axes);

/// Appends the statements for one point of a nest, given the nest's expressions at that point.
using Body = std::function<void(ir::Block& block, const ir::Exprs& exprs)>;
/// Appends the statements for a range, given expressions that suit that range.
using PieceBody = std::function<void(const Loop& piece, const ir::Exprs& exprs)>;

ir::Exprs substituted(const ir::Exprs& exprs, ir::Expr axis, ir::Expr value);

/// `value`, loading nothing where the guard is false. A vector guards only the loads of vectors.
ir::Expr with_guarded_loads(ir::Expr value, ir::Expr guard);

/// `for (counter = 0; counter < count; ++counter)`, or just the body if it runs once.
void repeat(ir::Block& block, ir::Context& context, ir::Expr count,
            const std::function<void(ir::Block&, ir::Expr counter)>& body);

/// Names a value, unless it is as simple as a name.
ir::Expr let(ir::Block& block, const char* name, ir::Expr value);

/// For an innermost loop: names the indices from data that its axis is compared with, so that it
/// can be cut at them too.
ir::Exprs with_named_bounds(ir::Block& block, const Loop& loop, const ir::Exprs& exprs);

/// Cuts a loop wherever a condition in `exprs` changes, so that it vanishes from each piece.
/// `inner` are the axes of the loops inside it.
void for_each_piece(const Loop& loop, const ir::Exprs& inner, const ir::Exprs& exprs,
                    const PieceBody& body);

/// Serial loops, outermost first, cut into pieces. `inner` are any further axes of `exprs`.
void nest(ir::Block& block, const Loops& loops, const ir::Exprs& inner, const ir::Exprs& exprs,
          const Body& body);

/// Drops loops that run once, and joins neighbours that every expression treats as one, to make
/// inner loops longer.
void merge_loops(Loops& loops, ir::Exprs& exprs);

/// How far an index moves for each step of an axis; undefined if that varies.
ir::Expr stride_along(ir::Expr index, ir::Expr axis);

}  // namespace plait::schedule
