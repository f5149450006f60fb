// Here the weights stay in registers, and not the sums:
//
//   for each panel
//     for each run: unpack its weights
//       for each few rows: sum the run in i32, and add it, scaled, to f32 sums in L1
//
// So a weight is fetched and unpacked once, whether there is one row or there are hundreds.
#include "schedule/cpu/block_scaled.hpp"

#include <fmt/core.h>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/block_scaled.hpp"
#include "ir/dot.hpp"
#include "ir/traverse.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// How far ahead of their use the panels are fetched, in bytes.
constexpr int kLead = 8192;

/// Row r of a run is at `first + stride * run + rows[r]`.
struct Rows {
  Expr first;
  Expr rows;
  Expr stride;
};

struct Arguments {
  Rows codes;
  Rows scales;
  Expr c;
  Expr c_rows;
  Expr sums;  ///< Scratch, for a panel's width in each row.
  Expr rows;
  Expr panels;
  Expr blocks;
  Expr runs;  ///< In a block.
  /// The words, the scales, and any zero points.
  Exprs b;
};

class Builder {
 public:
  Builder(const PackedContraction& c, const Arguments& arguments, const target::Cpu& cpu)
      : packing_(c),
        in_(arguments),
        context_(*c.column.context()),
        dot_(target::product_named(cpu, c.instruction)),
        lanes_(cpu.lanes(DType::F32)),
        words_(static_cast<int>(extent_of(c.depth[1]).bits())) {}

  Block build() {
    Block block;
    repeat(block, context_, in_.panels, [&](Block& body, Expr panel) {
      for_each_sum(body, [&](Block& step, Expr /*row*/, Expr /*columns*/, Expr at) {
        step.emplace_back(Store{in_.sums, at, literal(DType::F32, 0)});
      });
      repeat(body, context_, in_.blocks, [&](Block& per_block, Expr number) {
        add_block(per_block, number, let(per_block, "block", panel * in_.blocks + number));
      });
      for_each_sum(body, [&](Block& step, Expr row, Expr columns, Expr at) {
        step.emplace_back(Store{in_.c,
                                offset_of(in_.c_rows, row) + panel * packing_.width + columns,
                                load(in_.sums, at)});
      });
    });
    return block;
  }

 private:
  /// What one vector of columns has for a run.
  struct Columns {
    Exprs steps;
    Expr start;
    Expr scale;
  };

  static Expr offset_of(Expr table, Expr row) { return cast(kIndex, load(table, row)); }
  Expr columns_from(int column) const { return column + context_.lane(lanes_); }

  Expr filled(Block& block, DType dtype, int lanes, int value) const {
    const Expr var = context_.local("filled", Type(dtype).with_lanes(lanes));
    block.emplace_back(Let{var, literal(dtype, value), true});
    return var;
  }

  Expr no_sums(Block& block) const { return filled(block, dot_.sum, lanes_ * dot_.lanes, 0); }

  /// In i32, with one lane for each column, however the instruction's `sums` are.
  Expr plus(Block& block, Expr start, Expr sums) const {
    if (dot_.lanes == 1) return start + sums;
    return add_dots(start, filled(block, dot_.sum, dot_.lanes, 1), sums);
  }

  void for_each_sum(Block& block,
                    const std::function<void(Block&, Expr, Expr, Expr)>& visit) const {
    repeat(block, context_, in_.rows, [&](Block& body, Expr row) {
      for (int column = 0; column < packing_.width; column += lanes_)
        visit(body, row, columns_from(column), row * packing_.width + columns_from(column));
    });
  }

  /// `lead` is in units of `count` elements.
  static void prefetch(Block& block, Expr pointer, Expr unit, int count, int lead) {
    for (int at = 0; at < count; at += target::kCacheLine / size_of(pointer.dtype()))
      block.emplace_back(Prefetch{address(pointer, (unit + lead) * count + at)});
  }

  /// `position` counts the blocks of all the panels.
  void add_block(Block& block, Expr number, Expr position) {
    const int run_words = words_ * packing_.width;
    const int lead = kLead / (run_words * size_of(DType::U32));
    for (const Expr parameter : std::span(in_.b).subspan(1))
      prefetch(block, parameter, position, packing_.width, lead);
    repeat(block, context_, in_.runs, [&](Block& body, Expr inner) {
      const Expr stored = let(body, "stored", position * in_.runs + inner);
      prefetch(body, in_.b[0], stored, run_words, lead);
      const Expr fields = context_.local("fields", pointer_to(field_type()));
      body.emplace_back(Let{fields, address(in_.b[0], stored * run_words)});
      std::vector<Columns> panel;
      for (int column = 0; column < packing_.width; column += lanes_)
        panel.push_back(
            unpack(body, fields, position * packing_.width + columns_from(column), column));

      const Expr run = number * in_.runs + inner;
      const Expr codes = let(body, "codes", address(in_.codes.first, run * in_.codes.stride));
      const Expr scales = let(body, "scales", address(in_.scales.first, run * in_.scales.stride));
      constexpr int kTall = target::kBlockScaledTile.rows;
      repeat(body, context_, in_.rows / kTall,
             [&](Block& tile, Expr i) { add_rows(tile, panel, codes, scales, i * kTall, kTall); });
      repeat(body, context_, in_.rows % kTall, [&](Block& tile, Expr i) {
        add_rows(tile, panel, codes, scales, in_.rows / kTall * kTall + i, 1);
      });
    });
  }

  DType field_type() const { return size_of(dot_.b) == 1 ? DType::U8 : DType::U16; }

  Columns unpack(Block& block, Expr fields, Expr parameters, int column) const {
    Expr zero = packing_.zero_point;
    if (in_.b.size() > 2) {
      std::vector<int> repeated(size_t{1} * lanes_ * dot_.terms);
      for (int lane = 0; lane < std::ssize(repeated); ++lane) repeated[lane] = lane / dot_.terms;
      const Expr zeros = load(in_.b[2], parameters);
      zero = let(block, "zero", cast(field_type(), ir::shuffle(zeros, zeros, repeated)));
    }
    Columns columns{.start = filled(block, DType::I32, lanes_, 0),
                    .scale = let(block, "scale", cast(DType::F32, load(in_.b[1], parameters)))};
    const int bits = bit_width(packing_.field);
    for (int word = 0; word < words_; ++word) {
      const Expr at = (word * packing_.width + column) * dot_.terms;
      const Expr packed =
          let(block, "packed", load(fields, at + context_.lane(lanes_ * dot_.terms)));
      for (int shift = 0; shift < bit_width(field_type()); shift += bits) {
        const Expr codes = (packed >> shift) & ((1 << bits) - 1);
        columns.steps.push_back(let(block, "y", bitcast(dot_.b, codes - zero)));
      }
    }
    if (const int offset = block_scaled::offset_in(dot_.a); offset != 0) {
      // The rows' offset comes off as one more row, which has nothing else in it.
      const Expr x = filled(block, dot_.a, dot_.terms, offset);
      Expr sum = no_sums(block);
      for (const Expr y : columns.steps) sum = add_dots(sum, x, y);
      columns.start = let(block, "start", -plus(block, columns.start, sum));
    }
    return columns;
  }

  void add_rows(Block& block, const std::vector<Columns>& panel, Expr codes, Expr scales,
                Expr first, int count) const {
    // A lone row does not wait for the offset's sum.
    const bool starts_late = count == 1 || dot_.lanes > 1;
    Exprs rows;
    Exprs sums;
    for (int row = 0; row < count; ++row) {
      rows.push_back(let(block, "row", address(codes, offset_of(in_.codes.rows, first + row))));
      for (const Columns& columns : panel)
        sums.push_back(starts_late ? no_sums(block) : columns.start);
    }
    for (int step = 0; step < std::ssize(panel[0].steps); ++step) {
      auto sum = sums.begin();
      for (const Expr row : rows) {
        const Expr x = load(row, step * dot_.terms + context_.lane(dot_.terms));
        for (const Columns& columns : panel) {
          *sum = let(block, "sum", add_dots(*sum, x, columns.steps[step]));
          ++sum;
        }
      }
    }
    auto sum = sums.begin();
    for (int row = 0; row < count; ++row) {
      const Expr scale = let(block, "scale", load(scales, offset_of(in_.scales.rows, first + row)));
      int column = 0;
      for (const Columns& columns : panel) {
        const Expr at = (first + row) * packing_.width + columns_from(column);
        const Expr total = cast(DType::F32, starts_late ? plus(block, columns.start, *sum) : *sum);
        block.emplace_back(
            Store{in_.sums, at, fma(total * columns.scale, scale, load(in_.sums, at))});
        ++sum;
        column += lanes_;
      }
    }
  }

  const Packing& packing_;
  const Arguments& in_;
  Context& context_;
  const target::ProductInstruction& dot_;
  int lanes_;
  int words_;  ///< In a run, for each column.
};

Expr multiply(const PackedContraction& c, Arguments in, RegisterTiles& tiles,
              const target::Cpu& cpu) {
  RegisterTiles::Params params{{"c", &in.c},       {"c_rows", &in.c_rows}, {"sums", &in.sums},
                               {"rows", &in.rows}, {"panels", &in.panels}, {"blocks", &in.blocks}};
  for (Rows* rows : {&in.codes, &in.scales}) {
    append(params, RegisterTiles::Params{
                       {"a", &rows->first}, {"a_rows", &rows->rows}, {"stride", &rows->stride}});
  }
  for (Expr& pointer : in.b) params.emplace_back("b", &pointer);
  const bool has_long_blocks = in.runs != Expr(1);
  if (has_long_blocks) params.emplace_back("runs", &in.runs);
  const std::string name =
      fmt::format("block_scaled_{}_{}x{}{}_less_{}_times_{}", c.instruction, name_of(c.field),
                  volume(c.block).bits(), has_long_blocks ? "s" : "",
                  in.b.size() > 2 ? "u8" : std::to_string(c.zero_point), name_of(in.b[1].dtype()));
  return tiles.call(name, params, [&] { return Builder(c, in, cpu).build(); });
}

}  // namespace

void schedule_block_scaled(Block& block, const PackedSum& sum, const Scratch& scratch,
                           RegisterTiles& tiles, const target::Cpu& cpu) {
  const PackedContraction& c = sum.axes;
  const Loop columns = sum.target.loops.back();
  const Loops rows(sum.target.loops.begin(), sum.target.loops.end() - 1);
  Substitution first{{columns.axis, columns.begin}};
  for (const Expr axis : c.depth) first[axis] = 0;
  const auto start_of = [&](Expr load) { return substitute(load.arg(1), first); };
  const auto table = [&] { return scratch("rows", DType::I64, sum.most_rows); };
  const auto rows_of = [&](Expr load) {
    return Rows{load.arg(0), table(), stride_along(load.arg(1), c.depth[0])};
  };
  const Expr blocks = tensor_of(c.parameters[0]).dim(1);
  const Arguments in{
      .codes = rows_of(sum.a),
      .scales = rows_of(sum.a_scale),
      .c = sum.target.pointer,
      .c_rows = table(),
      .sums = scratch("sums", DType::F32, sum.most_rows * c.width),
      .rows = product(mapped(rows, [](const Loop& loop) { return max(loop.length(), 0); })),
      .panels = ceil_div(max(columns.length(), 0), c.width),
      .blocks = blocks,
      .runs = extent_of(c.depth[0]) / blocks,
      .b = mapped(sum.b, [&](Expr load) { return address(load.arg(0), start_of(load)); })};
  If any{.condition = in.rows > 0};
  fill_row_tables(any.then, rows, {in.codes.rows, in.scales.rows, in.c_rows},
                  {start_of(sum.a), start_of(sum.a_scale), substitute(sum.target.index, first)});
  any.then.emplace_back(Evaluate{multiply(c, in, tiles, cpu)});
  block.emplace_back(std::move(any));
}

}  // namespace plait::schedule
