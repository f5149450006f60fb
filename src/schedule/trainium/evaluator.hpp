// Computes a formula a tile at a time. In a given layout, each of its parts is a number known when
// the kernel is traced, a column with one element for each partition, or a whole tile; and that
// decides which instruction can take it.
#pragma once

#include "schedule/trainium/nests.hpp"
#include "schedule/trainium/transfers.hpp"

namespace plait::schedule::tile {

/// How a nest's axes are laid on the machine. Those not named are loops with one value at a time.
struct Mapping {
  ir::Expr rows;  ///< Undefined for a single partition.
  ir::Exprs columns;
  int64_t width = 0;  ///< The most columns that a tile has.
};

class Evaluator {
 public:
  Evaluator(Writer& writer, const Hbm& hbm, Dependences& dependences, Mapping mapping)
      : writer_(writer),
        transfers_(writer, hbm),
        dependences_(dependences),
        mapping_(std::move(mapping)) {}

  /// Writes the nest's code. Throws Unfit if the mapping does not allow that.
  void write(const Nest& nest, ir::Tensor result);

 private:
  /// The shape of a value's tile in the current blocks. One that is the same in every partition
  /// fills as many as any block has, so that it does not depend on the block.
  struct Frame {
    Layout layout;
    ir::Expr rows;
    ir::Expr width;
  };

  /// `data op other`, where `other` is a number or a column.
  struct Scaled {
    ir::Expr data;
    const char* op;
    ir::Expr other;
    bool is_reversed;
  };

  // evaluator.cpp
  Cuts cuts_for(const ir::Exprs& columns) const;
  bool moves_along(ir::Expr e, const Cuts& cuts);
  bool moves_down(ir::Expr e, const Layout& layout);
  bool is_number(ir::Expr e, const Layout& layout);
  ir::Expr number(ir::Expr e) const { return writer_.at(e, {}); }
  Frame frame_of(ir::Expr e, const Layout& layout);
  Writer::Request request_for(ir::Expr e, Layout layout);
  /// A column, if the value does not move along the layout's columns.
  Tile tile_of(ir::Expr e, const Layout& layout);
  /// With the frame's width, whatever the value.
  Tile wide_tile_of(ir::Expr e, const Frame& frame);
  void fill(const Tile& tile, ir::Expr e, const Frame& frame);
  Tile read(ir::Expr e, const Writer::Request& request);
  Tile spread(ir::Expr e, const Frame& frame);

  // elementwise.cpp
  Tile compute(ir::Expr e, const Frame& frame);
  bool is_small(ir::Expr e, const Frame& frame);
  ir::Expr small_operand(ir::Expr e, const Frame& frame);
  std::optional<Scaled> as_scaled(ir::Expr e, const Frame& frame);
  /// Likewise, for an operand of `user` that need not be a tile of its own.
  std::optional<Scaled> as_inner(ir::Expr e, ir::Expr user, const Frame& frame);
  Tile binary(ir::Expr e, const Frame& frame);
  Tile tensor_scalar(ir::Expr e, const Scaled& outer, const Frame& frame);
  Tile power(ir::Expr e, const Frame& frame);
  Tile activation(ir::Expr e, const Frame& frame);
  Tile choose(ir::Expr condition, ir::Expr a, ir::Expr b, const Frame& frame);
  Tile convert(ir::Expr e, const Frame& frame);
  ir::tile::Arguments counting(ir::Expr index, const Frame& frame);
  void combine(const Tile& into, ir::Expr a, ir::Expr b, ir::Op op);
  static const char* name_of(ir::Op op);

  // reductions.cpp
  Tile fold(ir::Expr e, const Frame& frame);
  std::optional<Tile> multiply(const ir::Reduction& sum, const Frame& frame);
  Tile matrix_operand(ir::Expr e, const Layout& layout, DType dtype);
  Tile fold_rows(const ir::Reduction& fold, const ir::Exprs& columns, const Frame& frame);
  Tile fold_block(ir::Expr value, ir::Op op, const Frame& frame);
  Tile fold_tiles(const ir::Reduction& fold, const Frame& frame);
  Tile fold_tuples(const ir::Reduction& fold, const ir::Exprs& axes, const Frame& frame);
  /// Loops over the cuts, and folds the operands that `part` gives into `total`.
  void accumulate(const Tile& total, ir::Op op, const Cuts& cuts,
                  const std::function<ir::Expr()>& part);

  Writer& writer_;
  Transfers transfers_;
  Dependences& dependences_;
  Mapping mapping_;
  std::unordered_map<ir::Expr, Tile> accumulators_;

  /// Asks the activation that computes `value` for the sums of its rows as well.
  struct RowSums {
    ir::Expr value;
    Layout layout;
    std::optional<Tile> sums;
  } row_sums_;
};

}  // namespace plait::schedule::tile
