// Matmul and every convolution. A group takes a tile of rows by columns, and goes along the depth
// with the next operands on their way while it multiplies. The tile is the largest that leaves
// work for every unit; below that, the sum is split among a group's threads and then among groups.
#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/builtin.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/loader.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

using target::TileShape;

int shortest_side(const target::Tuning& tuning) { return tuning.fma_tiles.back().rows; }

class Product {
 public:
  Product(Writer& out, const Work& work)
      : out_(out),
        work_(work),
        product_(work.product.value()),
        a_{product_.a, product_.rows, work.inner},
        b_{product_.b, product_.columns, work.inner},
        instruction_(fuse::instruction_for(a_, b_, out.gpu())) {
    if (work.part.defined()) product_.batch.insert(product_.batch.begin(), work.part);
  }

  Expr rows() const { return volume(product_.rows); }
  Expr columns() const { return volume(product_.columns); }

  /// The largest first.
  std::vector<Tile> tiles() const {
    const target::Tuning& tuning = out_.tuning();
    if (instruction_ == nullptr)
      return mapped(tuning.fma_tiles, [&](const TileShape& shape) { return fitted(shape); });
    const bool uses_wgmma = !tuning.wgmma_tiles.empty() && size_of(instruction_->operands) == 2;
    return mapped(uses_wgmma ? tuning.wgmma_tiles : tuning.matrix_tiles, [&](const TileShape& s) {
      return Tile{s.rows,    s.columns, s.depth * instruction_->k, {s.grid}, instruction_,
                  s.buffers, uses_wgmma};
    });
  }

  Expr groups(const Tile& tile) const {
    return volume(product_.batch) * ceil_div(rows(), tile.rows) * ceil_div(columns(), tile.columns);
  }

  /// What `write` needs for the operands, and then for the sums.
  int scratch_bytes(const Tile& tile) const {
    return std::max(buffers(tile) * buffer_bytes(tile), is_staged(tile) ? staging_bytes(tile) : 0);
  }

  /// Computes the tile that has that number.
  void write(const Tile& tile, Expr number, Expr scratch) const {
    const TilePlace place = place_tile(out_, number, product_.batch, product_.rows, tile.rows,
                                       product_.columns, tile.columns);
    const auto compute = [&] { return accumulate(tile, place, scratch); };
    if (is_staged(tile)) return write_staged(out_, work_, place, tile, scratch, compute);
    const Multiplier multiplier(out_, tile);
    const Tuples sums = compute();
    const Slice slice =
        tile.grid.extents[2] == 1 ? Slice{sums, 0} : reduce_scatter(out_, sums, tile.grid, 2);
    const int row_slots = slice.tuples.count() / multiplier.column_slots();
    write_tile(
        out_, work_, place, multiplier, slice.first / multiplier.column_slots(), row_slots,
        [&](Expr row, Expr column) { return slice.tuples.at(multiplier.position(row, column)); });
  }

 private:
  /// For fused multiply-adds. No side is much longer than a fixed size that it covers.
  Tile fitted(const TileShape& shape) const {
    const target::Tuning& tuning = out_.tuning();
    const auto cut = [&](Expr extent, int side) {
      const auto size = static_cast<uint64_t>(extent.integer().value_or(side));
      return static_cast<int>(
          std::clamp<uint64_t>(std::bit_ceil(size), shortest_side(tuning), side));
    };
    Tile tile{cut(rows(), shape.rows), cut(columns(), shape.columns), shape.depth, {shape.grid}};
    if (tile.rows * tile.columns > tuning.most_sums_at_full_depth) tile.depth /= 2;
    const TileShape& lean = tuning.leanest_fma_tile;
    return fits(tile) ? tile : Tile{lean.rows, lean.columns, lean.depth, {lean.grid}};
  }

  int buffer_bytes(const Tile& tile) const {
    return panel_for(a_, tile.rows, tile, out_.gpu()).bytes() +
           panel_for(b_, tile.columns, tile, out_.gpu()).bytes();
  }

  /// Whether two buffers fit beside what a reduce-scatter needs, and the sums fit in registers.
  bool fits(const Tile& tile) const {
    const int sums = tile.rows * tile.columns * size_of(product_.a.dtype());
    const int scratch = tile.grid.extents[2] > 1 ? sums * tile.grid.extents[2] : 0;
    return sums <= out_.tuning().most_sum_bytes &&
           2 * buffer_bytes(tile) + scratch <= out_.gpu().shared_bytes;
  }

  /// An instruction leaves each thread only a few neighbouring sums.
  bool is_staged(const Tile& tile) const {
    return instruction_ != nullptr && staging_bytes(tile) <= out_.gpu().shared_bytes;
  }

  /// Those that are being multiplied at once. The others are being filled.
  static int busy_buffers(const Tile& tile) { return tile.uses_wgmma ? 2 : 1; }

  /// An operand that passes through registers can be only one step ahead.
  int buffers(const Tile& tile) const {
    const int fewest = busy_buffers(tile) + 1;
    if (!Loader::can_be_async(out_, a_, panel_for(a_, tile.rows, tile, out_.gpu())) ||
        !Loader::can_be_async(out_, b_, panel_for(b_, tile.columns, tile, out_.gpu()))) {
      return fewest;
    }
    const int64_t steps = ceil_div(work_.span(), tile.depth).integer().value_or(tile.buffers);
    const auto useful =
        static_cast<int>(std::min<int64_t>(steps + busy_buffers(tile), tile.buffers));
    return std::max(std::min(out_.gpu().shared_bytes / buffer_bytes(tile), useful), fewest);
  }

  Tuples accumulate(const Tile& tile, const TilePlace& place, Expr scratch) const {
    const int count = buffers(tile);
    int used_bytes = 0;
    const auto loader = [&](const Operand& operand, int side) {
      Panel panel = panel_for(operand, side, tile, out_.gpu());
      panel.pointer = out_.view("tile", panel.dtype, address(scratch, used_bytes));
      used_bytes += count * panel.bytes();
      return Loader(out_, {substitute(operand.value, place.batch), operand.side, operand.depth},
                    panel, count);
    };
    const Loader left = loader(a_, tile.rows);
    const Loader right = loader(b_, tile.columns);
    const bool is_async = left.is_async() || right.is_async();
    const Multiplier multiplier(out_, tile);
    Tuples sums = multiplier.zeros(product_.a.dtype(), "acc");

    const auto [first, steps] = steps_of(out_, work_, place.batch, tile.depth);
    const auto start = [&, first = first, steps = steps](Expr wanted) {
      out_.within("ahead", wanted, steps, [&](Expr step) {
        left.start(place.row_tile, first + step, step % count);
        right.start(place.column_tile, first + step, step % count);
      });
      if (is_async) out_.add(commit_copies(out_.context()));
    };
    // A buffer is refilled after the barrier that follows its last use.
    const int ahead = count - busy_buffers(tile);
    ensure(ahead == 1 || (left.is_async() && right.is_async()), "registers hold only one step");
    out_.repeat(ahead, start, "early");
    out_.repeat(
        steps,
        [&](Expr step) {
          left.finish(step % count);
          right.finish(step % count);
          if (is_async) out_.add(await_copies(out_.context(), ahead - 1));
          if (tile.uses_wgmma) out_.add(publish_panels(out_.context()));
          out_.barrier();
          start(step + ahead);
          multiplier.multiply(sums, left.panel(), right.panel(), step % count);
        },
        "step");
    if (tile.uses_wgmma) out_.add(await_panels(sums.array(), sums.count()));
    return sums;
  }

  Writer& out_;
  const Work& work_;
  ir::Product product_;
  Operand a_;
  Operand b_;
  const target::MatrixInstruction* instruction_;
};

Expr groups_of(std::span<const Product> products, const Tile& tile) {
  Expr groups = 0;
  for (const Product& product : products) groups = groups + product.groups(tile);
  return groups;
}

/// One kernel, whose groups go to each product in turn.
void write_side_by_side(Writer& out, std::span<const Product> products, const Tile& tile) {
  out.kernel(groups_of(products, tile), tile.threads(out.gpu()), [&] {
    const int bytes =
        std::ranges::max(mapped(products, [&](const Product& p) { return p.scratch_bytes(tile); }));
    const Expr scratch = out.shared("scratch", DType::U8, bytes);
    std::vector<Writer::Case> cases;
    for (size_t n = 0; n < products.size(); ++n) {
      cases.push_back({out.group() < groups_of(products.first(n + 1), tile), [&, n] {
                         const Expr number = out.group() - groups_of(products.first(n), tile);
                         products[n].write(
                             tile, out.index("tile", number, products[n].groups(tile)), scratch);
                       }});
    }
    out.choose_for_group(cases);
  });
}

/// Whether the tile is not mostly padding, and leaves enough groups. With an instruction, loads
/// bound the time, and a smaller tile has more of those, so a third of the units may stay idle.
Expr suits(const Tile& tile, std::span<const Product> products, const target::Gpu& gpu) {
  const int wanted = tile.instruction != nullptr ? gpu.units * 2 / 3 : gpu.units;
  const auto covers = [&](Expr extent, int side) {
    return boolean(side == shortest_side(gpu.tuning)) | (extent > side / 2);
  };
  return covers(products[0].rows(), tile.rows) & covers(products[0].columns(), tile.columns) &
         (groups_of(products, tile) >= wanted);
}

/// Splits the sum among groups, if that saves more than the launch that merging costs.
void write_in_parts(Writer& out, const Work& work, const Tile& tile) {
  const bool has_instruction = tile.instruction != nullptr;
  const Expr parts = parts_to_fill(out, work, Product(out, work).groups(tile),
                                   has_instruction ? 1 : 2, tile.depth * (has_instruction ? 4 : 8));
  const auto write = [&](const Work& some) {
    write_side_by_side(out, std::array{Product(out, some)}, tile);
  };
  const Expr is_long = volume(work.inner) >= out.tuning().fewest_steps_to_split * tile.depth;
  in_parts(out, work, select(is_long, parts, 1), write, tile.depth);
}

}  // namespace

void schedule_products(Writer& out, const std::vector<Work>& works) {
  const auto products = mapped(works, [&](const Work& work) { return Product(out, work); });
  const std::vector<Tile> tiles = products[0].tiles();
  const auto plainly = [&] {
    for (const Work& work : works) schedule_reduction(out, work);
  };
  const auto with_smallest = [&] {
    if (works.size() == 1) return write_in_parts(out, works[0], tiles.back());
    write_side_by_side(out, products, tiles.back());
  };
  if (out.tuning().most_plain_rows == INT32_MAX) return plainly();
  std::vector<Writer::Case> cases{{products[0].rows() <= out.tuning().most_plain_rows, plainly}};
  for (const Tile& tile : std::span(tiles).first(tiles.size() - 1))
    cases.push_back(
        {suits(tile, products, out.gpu()), [&] { write_side_by_side(out, products, tile); }});
  cases.push_back({boolean(true), with_smallest});
  out.choose(cases);
}

}  // namespace plait::schedule::gpu
