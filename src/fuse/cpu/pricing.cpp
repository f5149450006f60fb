#include "fuse/cpu/pricing.hpp"

#include <algorithm>
#include <cmath>

#include "base/support.hpp"
#include "fuse/cpu/bounds.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;
using target::Footprint;
using target::Workload;

namespace {

/// A symbol whose hint is 1 is a batch, and is more than that only in the last.
enum Scale : uint8_t { kHinted, kSmall, kLarge, kTiny, kManySmall, kHuge };

/// A value for each symbol: 1 for some, and for the rest what the scale makes of their hints.
struct Sizes {
  Sizes(Scale scale, Exprs ones = {})
      : scale(scale), ones(std::move(ones)) {}  // NOLINT(*-explicit-*)
  Scale scale;
  Exprs ones;
};

/// A second size case may double a kernel's code, so it has to win by this factor and this many
/// cycles.
constexpr double kCaseFactor = 1.15;
constexpr double kCaseCycles = 4000;
/// One that only has smaller tiles needs no code of its own, which is worth this factor.
constexpr double kForSharedCode = 1.08;

int64_t evaluated(Expr e, const Sizes& at) {
  return value_of(e, [&](Expr symbol) {
    const int64_t hint = symbol.context()->hint(symbol);
    const Range range = range_of(symbol);
    const std::array lengths{
        hint, ceil_div(hint, 8), 4 * hint, ceil_div(hint, 64), ceil_div(hint, 4), 16 * hint};
    const int64_t batch = at.scale == kManySmall ? 8 : hint;
    const int64_t value = contains(at.ones, symbol) ? 1 : hint > 1 ? lengths[at.scale] : batch;
    return std::max(std::min(value, range.high), range.low);
  });
}

bool holds_at(Expr condition, const Sizes& at) {
  return evaluated(select(condition, 1, 0), at) != 0;
}

int64_t at_scale(Expr size, const Sizes& at) {
  const int64_t scaled = evaluated(size, at);
  // The model may not allow this scale, and then a size can come out as nothing, or less.
  return size.is_literal() ? scaled : std::max<int64_t>(scaled, 1);
}

/// A formula that chooses by its indices gets a loop for each choice.
int cost_of_one_piece(Expr body) {
  if (body.op() != Op::Select || body.arg(0).node().reads) return cost_of(body);
  return std::max(cost_of_one_piece(body.arg(1)), cost_of_one_piece(body.arg(2)));
}

double cycles_per_element(Tensor tensor, const Sizes& at, const target::Cpu& cpu) {
  const target::Cycles& per = cpu.cycles;
  const double lanes = cpu.lanes(DType::F32);
  if (!is_reduction(tensor)) {
    const Expr body = usual_form(tensor.body());
    double cycles = target::map_cycles(cpu, cost_of_one_piece(body));
    for (Expr read : reads_in(body)) {
      if (tensor.rank() == 0) break;
      const auto line = linear_in(position_read(read), tensor.axes().back());
      if (line && (line->stride == Expr(0) || line->stride == Expr(1))) continue;
      const bool transposes = line && std::ranges::any_of(tensor.axes(), [&](Expr axis) {
                                const auto across = linear_in(position_read(read), axis);
                                return across && across->stride == Expr(1) &&
                                       at_scale(extent_of(axis), at) >= cpu.lanes(DType::F32);
                              });
      cycles += transposes ? per.transposed_element : per.gathered_element;
    }
    return cycles;
  }
  const Reduction reduction = reduction_of(tensor.body());
  const auto steps = double(at_scale(volume(reduction.axes), at));
  if (const auto c = as_packed(tensor)) {
    const target::ProductInstruction& product = target::product_named(cpu, c->instruction);
    return (steps / product.terms_per_lane() / product.per_cycle + per.sum_stored) /
           cpu.lanes(product.sum);
  }
  int per_step = 0;
  for (Expr value : reduction.values) per_step += cost_of(value) + 1;
  return (per.fold_result + steps * per.fold_operation * per_step) / lanes;
}

std::vector<target::Reach> reaches(const Shape& shape, const std::vector<Span>& spans,
                                   const Sizes& at) {
  std::vector<target::Reach> dims;
  for (size_t dim = 0; dim < spans.size(); ++dim) {
    const Span& span = spans[dim];
    dims.push_back(
        {at_scale(shape[dim], at), span.axis, span.stride, span.divisor, span.high - span.low});
  }
  return dims;
}

/// What a tile reads of a tensor from outside the kernel.
struct Operand {
  Tensor tensor;
  Shape shape;
  std::vector<Span> spans;
  Tensors readers;
};

Operand operand_of(Expr read, const Stage& reader, const Shape& kernel) {
  Operand operand{.tensor = tensor_of(read), .shape = tensor_of(read).shape()};
  Exprs indices = indices_of(read);
  const auto c = as_packed(reader.tensor);
  // At worst, each product of the batch picks other panels.
  if (c && !indices.empty() && contains(choices_in(read, *c), indices[0])) {
    indices[0] = c->batch[0];
    operand.shape[0] = extent_of(indices[0]);
  }
  const bool is_interleaved = c && read == c->b && c->layout == Packing::Layout::Lanes;
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    const Expr index = indices[dim];
    operand.spans.push_back(span_of(index, reader, kernel));
    if (!operand.spans.back().is_whole()) continue;
    const Range range = range_of(index);
    if (range.low >= 0 && range.high < INT32_MAX)
      operand.shape[dim] = min(operand.shape[dim], range.high - range.low + 1);
    // A subscript that cannot be followed is taken to touch one element for each of its reader's.
    const bool is_irregular = std::ranges::any_of(reader.tensor.axes(), [&](Expr axis) {
      return !reader.spans[position_of(reader.tensor.axes(), axis)].is_whole() &&
             depends_on(index, axis);
    });
    const bool is_panel_lane =
        index.op() == Op::FloorMod && dim + (is_interleaved ? 2 : 1) == indices.size();
    if (is_irregular && !is_panel_lane)
      return {operand.tensor, reader.tensor.shape(), reader.spans};
  }
  return operand;
}

/// What a stage reads at some sizes. Panels that are left unpacked there are seen through.
Exprs reads_at(const Stage& stage, const std::vector<Stage>& stages, const Sizes& at) {
  const auto is_skipped = [&](Tensor tensor) {
    return holds_at(is_left_unpacked(tensor, stages), at);
  };
  if (is_skipped(stage.tensor)) return {};
  const auto c = as_packed(stage.tensor);
  if (c && is_skipped(tensor_of(c->b))) return reads_in(c->a * expand_read(c->b));
  return reads_in(usual_form(stage.tensor.body()));
}

std::vector<Operand> operands_of(const std::vector<Stage>& stages, const Sizes& at) {
  std::vector<Operand> operands;
  for (const Stage& stage : stages) {
    for (Expr read : reads_at(stage, stages, at)) {
      if (std::ranges::find(stages, tensor_of(read), &Stage::tensor) != stages.end()) continue;
      Operand operand = operand_of(read, stage, stages.back().tensor.shape());
      operand.readers = {stage.tensor};
      const auto same = std::ranges::find_if(operands, [&](const Operand& other) {
        return other.tensor == operand.tensor && other.shape == operand.shape;
      });
      if (same == operands.end()) {
        operands.push_back(operand);
        continue;
      }
      add_unique(same->readers, stage.tensor);
      for (size_t dim = 0; dim < operand.spans.size(); ++dim)
        same->spans[dim] = hull(same->spans[dim], operand.spans[dim]);
    }
  }
  return operands;
}

/// The copy that a paired product makes of its rows.
Footprint scaled_rows_of(const Footprint& product, const target::Cpu& cpu) {
  Footprint copy{
      .role = Footprint::Role::Temporary,
      .dims = product.dims,
      .cycles = cpu.cycles.scaled_element + cpu.cycles.scaled_row / double(product.depth)};
  copy.dims.back() = {product.depth};
  return copy;
}

Workload workload_of(const std::vector<Stage>& stages, const std::vector<Operand>& operands,
                     const Sizes& at, const target::Cpu& cpu) {
  Workload workload;
  workload.extents =
      mapped(stages.back().tensor.shape(), [&](Expr size) { return at_scale(size, at); });
  for (const Operand& operand : operands) {
    workload.footprints.push_back({.dims = reaches(operand.shape, operand.spans, at),
                                   .element_bytes = size_of(operand.tensor.dtype()),
                                   .readers = static_cast<int>(operand.readers.size())});
  }
  Exprs scaled;
  for (const Stage& stage : stages) {
    if (holds_at(is_left_unpacked(stage.tensor, stages), at)) continue;
    Footprint footprint{
        .role = stage.is_result ? Footprint::Role::Result : Footprint::Role::Temporary,
        .dims = reaches(stage.tensor.shape(), stage.spans, at),
        .element_bytes = size_of(stage.tensor.dtype()),
        .cycles = cycles_per_element(stage.tensor, at, cpu),
        .is_in_place = overwritten_by(stage, stages).defined()};
    if (const auto c = as_packed(stage.tensor)) {
      footprint.depth = ceil_div(at_scale(volume(c->depth), at), c->terms_per_lane());
      footprint.grain = c->width;
      footprint.rows =
          mapped(c->rows, [&](Expr row) { return position_of(stage.tensor.axes(), row); });
      if (c->layout == Packing::Layout::Paired && !contains(scaled, c->a)) {
        scaled.push_back(c->a);
        workload.footprints.push_back(scaled_rows_of(footprint, cpu));
      }
      if (stage.is_result) {
        // It is summed in a temporary all the same, and then copied.
        workload.footprints.push_back({Footprint::Role::Result, footprint.dims,
                                       footprint.element_bytes, 1, 1.0 / cpu.lanes(DType::F32)});
        footprint.role = Footprint::Role::Temporary;
      }
    }
    workload.footprints.push_back(std::move(footprint));
  }
  return workload;
}

/// One workload if the sizes are fixed; otherwise one for each Scale.
std::vector<Workload> samples_of(const std::vector<Stage>& stages, const target::Cpu& cpu) {
  const std::vector<Operand> operands = operands_of(stages, kHinted);
  const bool is_fixed = std::ranges::all_of(
      stages, [](const Stage& stage) { return volume(loop_axes(stage.tensor)).is_literal(); });
  std::vector<Workload> samples;
  for (Scale scale : {kHinted, kSmall, kLarge, kTiny, kManySmall}) {
    if (scale == kHinted || !is_fixed) samples.push_back(workload_of(stages, operands, scale, cpu));
  }
  return samples;
}

/// The symbols behind the rows of a contraction that has the kernel's own open columns, and is left
/// unpacked if it has few rows. One row may then meet thousands of columns, and wants long runs.
Exprs open_rows(const std::vector<Stage>& stages) {
  for (const Stage& stage : stages) {
    const auto c = as_packed(stage.tensor);
    if (!c || stage.spans.back().is_whole() || extent_of(c->column).is_literal() ||
        is_left_unpacked(tensor_of(c->b), stages).is_literal()) {
      continue;
    }
    const Exprs rows = mapped(c->rows, extent_of);
    if (std::ranges::all_of(rows, [](Expr size) { return is_var(size, VarKind::Symbol); }))
      return rows;
  }
  return {};
}

/// The tiling most like `few` that is no larger than `many`, and takes its tiles in the same order.
target::Tiling within(const target::Tiling& many, target::Tiling few) {
  for (size_t axis = 0; axis < few.sizes.size(); ++axis)
    few.sizes[axis] = std::min(few.sizes[axis], many.sizes[axis]);
  const auto is_cut = [&](int axis) { return many.sizes[axis] != target::Tiling::kWhole; };
  if (filtered(few.order, is_cut) != filtered(many.order, is_cut)) few.order = many.order;
  return few;
}

}  // namespace

const target::Tiling& Pricer::tiling(const Samples& samples, const std::vector<target::Cut>& cuts) {
  const auto [entry, is_new] = chosen_.try_emplace({samples, cuts});
  if (is_new) entry->second = target::choose_tiling(samples, cuts, cpu_);
  return entry->second;
}

Pricer::Choice Pricer::choose(const std::vector<Stage>& stages,
                              const std::vector<target::Cut>& cuts) {
  Choice choice = by_scale(stages, cuts);
  if (const Exprs rows = open_rows(stages); !rows.empty()) {
    const Workload sample =
        workload_of(stages, operands_of(stages, {kHuge, rows}), {kHuge, rows}, cpu_);
    choice.cases.insert(choice.cases.begin(), {eq(product(rows), 1), tiling({sample}, cuts), rows});
  }
  return choice;
}

Pricer::Choice Pricer::by_scale(const std::vector<Stage>& stages,
                                const std::vector<target::Cut>& cuts) {
  const Samples samples = samples_of(stages, cpu_);
  const bool is_fixed = samples.size() == 1;
  target::Tiling many = tiling(
      is_fixed ? samples : Samples{samples[kHinted], samples[kLarge], samples[kManySmall]}, cuts);
  Choice choice{.cases = {{boolean(true), many}}};
  for (size_t scale = 0; scale < choice.price.size(); ++scale)
    choice.price[scale] = target::estimate(samples[scale % samples.size()], many, cpu_);
  const Expr size = product(stages.back().tensor.shape());
  if (size.is_literal()) return choice;

  target::Tiling few = tiling({samples[kSmall], samples[kTiny]}, cuts);
  const target::Tiling shrunk = within(many, few);
  const auto loses_little = [&](Scale scale) {
    return target::estimate(samples[scale], shrunk, cpu_) <=
           target::estimate(samples[scale], few, cpu_) * kForSharedCode;
  };
  if (loses_little(kSmall) && loses_little(kTiny)) {
    few = shrunk;
    many.order = few.order;
  }
  Price special = choice.price;
  bool is_worthwhile = false;
  for (Scale scale : {kSmall, kTiny}) {
    special[scale] = target::estimate(samples[scale], few, cpu_);
    is_worthwhile |= choice.price[scale] > special[scale] * kCaseFactor + kCaseCycles;
  }
  if (!is_worthwhile) return choice;
  const double between =
      std::sqrt(double(at_scale(size, kSmall)) *
                double(std::min(at_scale(size, kHinted), at_scale(size, kManySmall))));
  return {{{size <= static_cast<int64_t>(between), few}, {boolean(true), many}}, special};
}

}  // namespace plait::fuse
