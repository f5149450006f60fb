// Matmul and every convolution. A group takes a tile of rows by columns, and goes along the depth
// with the next operands on their way while it multiplies. The tile is the largest that leaves
// work for every unit; below that, the sum is split among a group's threads and then among groups.
#include <algorithm>
#include <bit>

#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "ir/builtin.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/loader.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

constexpr int kLarge = 128;
constexpr int kMedium = 64;
constexpr int kSmall = 32;
/// With this few rows, each element of `b` is hardly reused, and the product is a plain reduction.
constexpr int kMostPlainRows = 2;
constexpr int kMostBuffers = 4;

class Products {
 public:
  Products(Writer& out, const Work& work)
      : out_(out),
        work_(work),
        product_(*fuse::match_product(work.folds[0].reduction, without_part(work))),
        a_{product_.a, product_.rows, work.inner},
        b_{product_.b, product_.columns, work.inner},
        instruction_(instruction_for(a_, b_, out.gpu())) {
    if (work.part.defined()) product_.batch.insert(product_.batch.begin(), work.part);
  }

  Expr rows() const { return volume(product_.rows); }

  /// No side is much longer than a fixed size that it covers.
  Tile tile(int side) const {
    const auto cut = [&](const Exprs& axes) {
      const auto size = static_cast<uint64_t>(volume(axes).integer().value_or(side));
      return static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(size), kSmall, side));
    };
    Tile tile{cut(product_.rows), cut(product_.columns), 16, {{16, 16, 1}}, instruction_};
    if (instruction_ != nullptr) {
      tile.grid = {{2, 2, 1}};
      tile.depth = instruction_->k * (side == kSmall ? 4 : 2);
    } else if (side == kSmall) {
      tile.grid = {{8, 8, 4}};
      tile.depth = 32;
    } else if (tile.rows * tile.columns > kMedium * kLarge) {
      tile.depth = 8;
    }
    if (instruction_ == nullptr && !fits(tile)) tile = {kSmall, kSmall, 16, {{16, 16, 1}}};
    return tile;
  }

  Expr groups(const Tile& tile) const {
    return volume(product_.batch) * ceil_div(rows(), tile.rows) *
           ceil_div(volume(product_.columns), tile.columns);
  }

  void write(const Tile& tile) const {
    out_.kernel(groups(tile), tile.threads(out_.gpu()), [&] {
      const TilePlace place = place_tile(out_, product_.batch, product_.rows, tile.rows,
                                         product_.columns, tile.columns);
      const Multiplier multiplier(out_, tile);
      const Tuples sums = multiplier.zeros(product_.a.dtype(), "acc");
      accumulate(tile, place, multiplier, sums);
      // With an instruction, subgroups do not share out the depth.
      const Slice slice =
          instruction_ != nullptr ? Slice{sums, 0} : reduce_scatter(out_, sums, tile.grid, 2);
      const int row_slots = slice.tuples.count() / multiplier.column_slots();
      write_tile(
          out_, work_, place, multiplier, slice.first / multiplier.column_slots(), row_slots,
          [&](Expr row, Expr column) { return slice.tuples.at(multiplier.position(row, column)); });
    });
  }

 private:
  static Exprs without_part(const Work& work) {
    return filtered(work.axes, [&](Expr axis) { return axis != work.part; });
  }

  int buffer_bytes(const Tile& tile) const {
    return panel_for(a_, tile.rows, tile.depth, instruction_).bytes() +
           panel_for(b_, tile.columns, tile.depth, instruction_).bytes();
  }

  /// Whether two buffers fit beside what a reduce-scatter needs, and the sums fit in registers.
  bool fits(const Tile& tile) const {
    const int sums = tile.rows * tile.columns * size_of(product_.a.dtype());
    const int scratch = tile.grid.extents[2] > 1 ? sums * tile.grid.extents[2] : 0;
    return sums <= kLarge * kLarge * 4 &&
           2 * buffer_bytes(tile) + scratch <= out_.gpu().shared_bytes;
  }

  void accumulate(const Tile& tile, const TilePlace& place, const Multiplier& multiplier,
                  const Tuples& sums) const {
    const Operand a{substitute(a_.value, place.batch), a_.side, a_.depth};
    const Operand b{substitute(b_.value, place.batch), b_.side, b_.depth};
    const Panel a_panel = panel_for(a_, tile.rows, tile.depth, instruction_);
    const Panel b_panel = panel_for(b_, tile.columns, tile.depth, instruction_);
    const bool is_deep =
        Loader::can_be_async(out_, a, a_panel) && Loader::can_be_async(out_, b, b_panel);
    const int buffers =
        is_deep ? std::clamp(out_.free_shared_bytes() / buffer_bytes(tile), 2, kMostBuffers) : 2;
    const Loader left(out_, a, a_panel, buffers);
    const Loader right(out_, b, b_panel, buffers);
    const bool is_async = left.is_async() || right.is_async();

    const auto [first, steps] = steps_of(out_, work_, place.batch, tile.depth);
    const auto start = [&, first = first, steps = steps](Expr wanted) {
      out_.within("ahead", wanted, steps, [&](Expr step) {
        left.start(place.row_tile, first + step, step % buffers);
        right.start(place.column_tile, first + step, step % buffers);
      });
      if (is_async) out_.add(commit_copies(out_.context()));
    };
    // A buffer is refilled after the barrier that follows its last use.
    out_.repeat(buffers - 1, start, "early");
    out_.repeat(
        steps,
        [&](Expr step) {
          left.finish(step % buffers);
          right.finish(step % buffers);
          if (is_async) out_.add(await_copies(out_.context(), buffers - 2));
          out_.barrier();
          start(step + buffers - 1);
          multiplier.multiply(sums, left.panel(), right.panel(), step % buffers);
        },
        "step");
  }

  Writer& out_;
  const Work& work_;
  fuse::Product product_;
  Operand a_;
  Operand b_;
  const target::MatrixInstruction* instruction_;
};

}  // namespace

void schedule_product(Writer& out, const Work& work) {
  const Products products(out, work);
  const auto if_it_fills = [&](int side) {
    const Tile tile = products.tile(side);
    const Expr is_tall = products.rows() > tile.rows / 2;
    return Writer::Case{is_tall & (products.groups(tile) >= out.gpu().units),
                        [&, tile] { products.write(tile); }};
  };
  const auto small = [&] {
    const Tile tile = products.tile(kSmall);
    // A part must take longer than the launch that merging costs.
    const int least = tile.instruction != nullptr ? 1024 : 256;
    in_parts(out, work, parts_to_fill(out, work, products.groups(tile), 2, least),
             [&](const Work& some) { Products(out, some).write(tile); });
  };
  out.choose({{products.rows() <= kMostPlainRows, [&] { schedule_reduction(out, work); }},
              if_it_fills(kLarge),
              if_it_fills(kMedium),
              {boolean(true), small}});
}

}  // namespace plait::schedule::gpu
