// Writes loops over blocks of axes, and the instructions in them. A value is computed once, in the
// outermost loop that it depends on; and a list of tiles keeps it for loops that would otherwise
// compute it again.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"
#include "ir/trainium/tile.hpp"
#include "target/trainium.hpp"

namespace plait::schedule::tile {

/// An axis, taken in blocks of `step`. The last block may be shorter.
struct Cut {
  ir::Expr axis;
  int64_t step = 1;

  ir::Expr blocks() const;
  /// Whether there is just one block, and so no loop.
  bool is_whole() const;
  bool operator==(const Cut&) const = default;
};
using Cuts = std::vector<Cut>;

/// The axes that run along a tile's partitions and along its free dimension. Any other axis has one
/// value at a time.
struct Layout {
  std::optional<Cut> rows;
  Cuts columns;

  const Cut* find(ir::Expr axis) const;
  bool operator==(const Layout&) const = default;
};

/// The current block of an axis.
struct Span {
  ir::Expr axis;
  ir::Expr begin;
  ir::Expr length;
};

struct Tile {
  ir::Expr base;
  bool in_psum = false;
  /// As allocated.
  ir::Expr rows;
  ir::Expr width;
  /// If there are any, the value is only these elements of each partition.
  std::vector<ir::tile::Run> runs;
  ir::Expr offset = 0;

  DType dtype() const { return base.dtype(); }
  /// The operand that is its first `count` partitions.
  ir::Expr first(ir::Expr count) const;
};

/// How much a kernel keeps on chip, so as not to read or compute it twice.
enum class Reuse : uint8_t { Everything, WithinRows, Nothing };

/// Thrown when a formula cannot be computed in the layout that was tried.
struct Unfit {};

class Writer {
 public:
  using Code = std::function<void()>;

  Writer(ir::Context& context, const target::Trainium& machine, Reuse reuse)
      : context_(context), machine_(machine), reuse_(reuse) {}
  ir::Context& context() const { return context_; }
  const target::Trainium& machine() const { return machine_; }
  ir::Block finish();

  /// Roughly, the cycles that the code so far takes at typical sizes.
  double cycles() const { return cycles_; }
  double typical(ir::Expr size) const;

  // Loops.

  /// Over the blocks of each axis, outermost first.
  void loops(const Cuts& cuts, const Code& body);
  /// Says that the loops now open are those over rows.
  void mark_rows() { row_depth_ = scopes_.size() - 1; }
  Span span(const Cut& cut) const;
  /// `e`, with the axes of the spans at their beginnings and any others at their current values.
  ir::Expr at(ir::Expr e, const std::vector<Span>& spans) const;
  /// How many steps these loops, taken together, have finished.
  ir::Expr step_of(const Cuts& cuts) const;
  /// Whether each of these loops is at its first block.
  ir::Expr is_first(const Cuts& cuts) const;

  // Plain statements. Their code must not call `obtain`.

  void when(ir::Expr condition, const Code& then, const Code& otherwise = [] {});
  /// Over the parts of `[0, length)` that are at most `step` long.
  void in_parts(ir::Expr length, int64_t step,
                const std::function<void(ir::Expr begin, ir::Expr length)>& body);
  /// Names an index, unless it is as simple as a name.
  ir::Expr let(const char* name, ir::Expr value);
  /// Names a view at the top of the code.
  ir::Expr view(ir::Expr value);
  void emit(const char* instruction, const ir::tile::Arguments& arguments, double cycles);

  // Tiles.

  Tile sbuf(DType dtype, ir::Expr rows, ir::Expr width);
  Tile psum(DType dtype, ir::Expr rows, ir::Expr width);
  void copy(ir::Expr to, ir::Expr from, ir::Expr width);
  void fill(const Tile& tile, ir::Expr scalar);
  /// The same elements, filling a tile of this type in SBUF. It is `tile` if that does.
  Tile plain(const Tile& tile, DType dtype);
  /// For at most as many columns as there are partitions. The result may be in PSUM.
  Tile transposed(ir::Expr operand, ir::Expr rows, ir::Expr width);

  // Values.

  struct Request {
    ir::Expr value;
    Layout layout;
    ir::Exprs axes;  ///< All that the tile depends on.
    /// Its shape in the current blocks.
    std::function<std::pair<ir::Expr, ir::Expr>()> shape;
    /// Whether it is worth keeping through an outer loop that it does not depend on.
    bool is_costly = false;
    /// Later loops over these axes will ask for it again.
    ir::Exprs shared_along;
  };
  /// The tile that holds a value. If there is none, `make` writes its code, wherever that belongs.
  Tile obtain(const Request& request, const std::function<Tile()>& make);
  /// The number of loops around the place where such a value is computed.
  size_t depth_of(const Layout& layout, const ir::Exprs& axes) const;

 private:
  /// A tile; or a list, with one for each block of `cuts`.
  struct Kept {
    Layout layout;
    ir::Expr base;
    bool in_psum = false;
    Cuts cuts;
  };

  struct Scope {
    Cut cut;
    ir::Expr counter;
    ir::Expr length;
    /// How many loops of the same `loops` call lie outside it.
    size_t rank = 0;
    double trips = 1;  ///< Of it and the loops around it.
    ir::Block block;
    std::unordered_multimap<ir::Expr, Kept> kept;
    /// Lists that are complete once this loop ends.
    std::vector<std::pair<ir::Expr, Kept>> filling;
  };

  void add(ir::Stmt stmt) { scopes_.back().block.push_back(std::move(stmt)); }
  ir::Block block_of(const Code& code);
  ir::Expr block_length(const char* name, ir::Expr extent, int64_t step, ir::Expr counter);
  Tile allocate(const char* space, DType dtype, ir::Expr rows, ir::Expr width);
  void loops_from(const Cuts& cuts, size_t rank, const Code& body);
  size_t binder_of(ir::Expr axis) const;
  std::vector<size_t> binders_of(const Layout& layout, const ir::Exprs& axes) const;
  /// Writes code just before the loop at `depth + 1`.
  void outside(size_t depth, const Code& code);

  std::optional<Tile> find(const Request& request) const;
  bool keep_through_a_loop(const Request& request, const std::function<Tile()>& make);
  bool may_keep(size_t depth, ir::Expr bytes);
  Tile share(const Request& request, Tile tile);
  ir::Expr new_list(DType dtype, ir::Block& block);

  ir::Context& context_;
  const target::Trainium& machine_;
  Reuse reuse_;
  ir::Block views_;
  std::unordered_map<ir::Expr, ir::Expr> view_names_;
  std::vector<Scope> scopes_{1};
  size_t row_depth_ = 0;
  int64_t kept_bytes_ = 0;
  std::unordered_map<ir::Expr, double> typical_;
  double cycles_ = 0;
};

}  // namespace plait::schedule::tile
