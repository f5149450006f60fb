// Moves tiles between HBM and SBUF. A position that is linear in the axes is an access pattern.
#pragma once

#include "schedule/steps.hpp"
#include "schedule/trainium/writer.hpp"

namespace plait::schedule::tile {

/// Where a kernel finds tensors.
struct Hbm {
  PointerOf pointer_of;
  /// Whether a tensor's array is certain to have its shape, and not just its elements in order.
  std::function<bool(ir::Tensor)> has_its_shape;
};

/// The part of a tensor that a tile reads for all the taps of a window. It is loaded once, and each
/// tap is a view of it. Without taps it is just the tile.
struct Patch {
  /// Along one of the tile's columns, the subscript is `step * axis + shift`, plus a constant.
  struct Track {
    Cut cut;
    int64_t step = 1;
    ir::Expr shift = 0;
    int64_t reach = 0;  ///< The largest shift.
    ir::Expr coordinate() const { return step * cut.axis + shift; }
  };
  std::vector<Track> tracks;
  ir::Exprs taps;
};

class Transfers {
 public:
  Transfers(Writer& writer, const Hbm& hbm) : writer_(writer), hbm_(hbm) {}

  /// Taps are chosen among `reduced`.
  static Patch patch_of(ir::Expr read, const Layout& layout, const ir::Exprs& reduced);
  ir::Expr width_of(const Patch& patch) const;
  Tile load(ir::Expr read, const Layout& layout, const Patch& patch);
  /// The current tap's view of a loaded patch.
  Tile tap_of(Tile loaded, const Patch& patch) const;

  /// A look-up, whose row for each partition is in `rows`.
  Tile gather(ir::Expr read, const Layout& layout, const Tile& rows);
  /// The tile is plain, and has the layout's shape.
  void store(ir::Tensor tensor, ir::Expr position, const Layout& layout, const Tile& tile);

 private:
  struct Box {
    std::optional<Span> rows;
    std::vector<Span> columns;

    ir::Expr height() const { return rows ? rows->length : 1; }
    ir::Expr width() const;
    std::vector<Span> spans() const;
  };
  /// Elements in HBM, and the cycles that moving them takes.
  struct Remote {
    ir::Expr view;
    double cycles;
  };

  Box box_of(const Layout& layout) const;
  std::vector<ir::tile::Run> runs_of(ir::Expr position, const Box& box) const;
  double cycles_for(const std::vector<ir::tile::Run>& runs, DType dtype) const;
  ir::Expr as_matrix(ir::Tensor tensor, ir::Expr rows, ir::Expr columns);
  ir::Expr as_slice(ir::Tensor tensor, ir::Expr position, const Box& box);
  Remote remote(ir::Tensor tensor, ir::Expr position, const Box& box);
  bool lies_across(ir::Tensor tensor, ir::Expr position, const Box& box) const;
  void load_clipped(ir::Expr read, const Box& box, const Patch& patch, const Tile& tile);

  Writer& writer_;
  const Hbm& hbm_;
};

}  // namespace plait::schedule::tile
