#include "fuse/cpu/bounds.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// A wider window or stride comes from a symbolic size, and says nothing.
constexpr int64_t kWidestWindow = int64_t{1} << 24;

Span follow(const Span& from, int64_t stride, Range offset) {
  if (stride == 1 && offset.low == 0 && offset.high == 0) return from;
  const bool is_bounded = offset.low > -kWidestWindow && offset.high < kWidestWindow &&
                          stride < kWidestWindow && stride * from.stride < kWidestWindow;
  if (!is_bounded || from.divisor != 1) return {};
  return {from.axis, stride * from.stride, 1, stride * from.low + offset.low,
          stride * from.high + offset.high};
}

/// Whether a subscript goes from groups of the tile's range back to their members, as a grouped
/// convolution's does. `allowed_cuts` sees that no tile ends inside a group, unless the axis does.
bool ungroups(const Span& from, int64_t stride, Range offset, const Shape& kernel) {
  return from == Span{.axis = from.axis, .divisor = stride} && offset.low >= 0 &&
         offset.high < stride && kernel[from.axis] % stride == Expr(0);
}

bool follows_only_axes_of(const Stage& stage, const Stage& other) {
  return std::ranges::all_of(stage.spans, [&](const Span& span) {
    return span.is_whole() ||
           std::ranges::find(other.spans, span.axis, &Span::axis) != other.spans.end();
  });
}

/// Whether `a` still has the strides that `c` relies on, once its rows are padded to a multiple.
bool suits_padded_rows(const PackedContraction& c, int multiple) {
  Shape padded = tensor_of(c.a).shape();
  padded.back() = ceil_div(padded.back(), multiple) * multiple;
  const Expr position = flatten(indices_of(c.a), padded);
  const bool has_blocks = c.block.size() < c.depth.size();
  return std::ranges::all_of(c.depth, [&](Expr axis) {
    const auto line = linear_in(position, axis);
    if (!line || !is_uniform(line->stride)) return false;
    const bool must_adjoin =
        (c.group > 1 && axis == c.depth.back()) || (has_blocks && contains(c.block, axis));
    return !must_adjoin || line->stride == linear_in(position_read(c.a), axis).value().stride;
  });
}

}  // namespace

Span span_of(Expr index, const Stage& reader, const Shape& kernel) {
  if (index.op() == Op::FloorDiv && index.arg(1).integer().value_or(0) > 0) {
    Span span = span_of(index.arg(0), reader, kernel);
    if (!span.is_whole()) span.divisor *= index.arg(1).bits();
    return span;
  }
  // The span follows the axis with the longest step. The others may take any of their values.
  Span best;
  int64_t longest = 0;
  for (int dim = 0; dim < reader.tensor.rank(); ++dim) {
    const Expr axis = reader.tensor.axes()[dim];
    if (reader.spans[dim].is_whole() || !depends_on(index, axis)) continue;
    const auto line = linear_in(index, axis);
    const int64_t stride = line ? line->stride.integer().value_or(0) : 0;
    if (stride <= longest) continue;
    longest = stride;
    const Span& from = reader.spans[dim];
    const Range offset = range_of(line->offset);
    best = ungroups(from, stride, offset, kernel) ? Span{from.axis} : follow(from, stride, offset);
  }
  return best;
}

Span hull(const Span& a, const Span& b) {
  if (a.axis != b.axis || a.stride != b.stride || a.divisor != b.divisor) return {};
  return {a.axis, a.stride, a.divisor, std::min(a.low, b.low), std::max(a.high, b.high)};
}

void infer_spans(std::vector<Stage>& stages) {
  std::unordered_map<Tensor, Stage*> by_tensor;
  for (Stage& stage : stages) {
    stage.spans.clear();
    by_tensor[stage.tensor] = &stage;
  }

  const Shape kernel = stages.back().tensor.shape();
  for (Stage& reader : std::views::reverse(stages)) {
    // What no later stage reads is the root, or a sibling with its shape.
    for (auto axis = std::ssize(reader.spans); axis < reader.tensor.rank(); ++axis)
      reader.spans.push_back({static_cast<int>(axis)});
    // A contraction's columns start at a panel's edge.
    const auto c = as_packed(reader.tensor);
    if (c && !reader.spans.back().is_exact()) reader.spans.back() = {};
    for (Expr read : reads_in(reader.tensor.body())) {
      const auto producer = by_tensor.find(tensor_of(read));
      if (producer == by_tensor.end()) continue;
      std::vector<Span> needed = mapped(indices_of(read), [&](Expr index) {
        // A lone panel keeps its width, even under a kernel that has more columns.
        return c && index == c->column ? Span{} : span_of(index, reader, kernel);
      });
      std::vector<Span>& spans = producer->second->spans;
      for (size_t dim = 0; dim < spans.size(); ++dim) needed[dim] = hull(needed[dim], spans[dim]);
      spans = std::move(needed);
    }
  }
}

std::optional<std::vector<target::Cut>> allowed_cuts(const std::vector<Stage>& stages) {
  const Tensor root = stages.back().tensor;
  std::vector<target::Cut> cuts = mapped(
      root.shape(), [](Expr extent) { return target::Cut{.unbounded = !extent.is_literal()}; });
  for (const Stage& stage : stages) {
    const auto c = as_packed(stage.tensor);
    if ((c || stage.is_result) && !stage.spans.empty() && stage.spans.back().is_exact()) {
      // Tiles are whole panels and vectors, and two threads never write to one cache line.
      int64_t& multiple = cuts[stage.spans.back().axis].multiple;
      multiple = std::lcm(multiple, c ? c->width : target::kCacheLine / size_of(DType::F32));
    }
    for (const Span& span : stage.spans) {
      // Were a tile to end inside a group of elements that are computed together, two would compute
      // it.
      if (span.divisor > 1 && span.stride == 1)
        cuts[span.axis].multiple = std::lcm(cuts[span.axis].multiple, span.divisor);
    }
    const auto follows = [&](int axis) {
      return std::ranges::find(stage.spans, axis, &Span::axis) != stage.spans.end();
    };
    for (int axis = 0; axis < root.rank(); ++axis) {
      // A bound on an axis that is reduced over would repeat the reduction, however long it grew.
      if (is_reduction(stage.tensor) && !follows(axis)) cuts[axis].unbounded = false;
    }
    if (!stage.is_result) continue;
    std::vector<int> followed;
    for (int dim = 0; dim < stage.tensor.rank(); ++dim) {
      const Span& span = stage.spans[dim];
      if (span.is_whole()) continue;
      if (!span.is_exact() || stage.tensor.dim(dim) != root.dim(span.axis) ||
          contains(followed, span.axis))
        return std::nullopt;
      followed.push_back(span.axis);
    }
    for (int axis = 0; axis < root.rank(); ++axis) {
      if (follows(axis)) continue;
      // With no tile along an empty axis, the result would never be written.
      if (!proves(root.dim(axis) > 0)) return std::nullopt;
      cuts[axis].allowed = false;
    }
  }
  return cuts;
}

bool keeps_strides(const std::vector<Stage>& stages) {
  std::vector<std::pair<Shape, int>> padded;
  for (const Stage& stage : stages) {
    const auto c = as_packed(stage.tensor);
    if (!c) continue;
    const Tensor operand = tensor_of(c->a);
    if (std::ranges::find(stages, operand, &Stage::tensor) != stages.end()) {
      // A map may take over the memory of a contraction that has its shape.
      for (const auto& [shape, multiple] : padded) {
        if (shape == operand.shape() && !suits_padded_rows(*c, multiple)) return false;
      }
    }
    padded.emplace_back(stage.tensor.shape(), c->width);
  }
  return true;
}

Tensor overwritten_by(const Stage& stage, const std::vector<Stage>& stages) {
  const Tensor tensor = stage.tensor;
  if (stage.is_result || is_reduction(tensor) || shortcut_of(tensor.body())) return {};
  const auto is_spent = [&](const Stage& earlier) {
    const Tensor operand = earlier.tensor;
    if (earlier.is_result || earlier.spans != stage.spans || operand.shape() != tensor.shape() ||
        operand.dtype() != tensor.dtype() || !contains(tensor.operands(), operand)) {
      return false;
    }
    // A stage that reads it may be computed afresh while this one is held.
    const auto reads_afterwards = [&](const Stage& other) {
      return other.tensor != tensor && contains(other.tensor.operands(), operand) &&
             (other.tensor.id() > tensor.id() || !follows_only_axes_of(other, stage));
    };
    const auto is_elsewhere = [&](Expr read) {
      return tensor_of(read) == operand && indices_of(read) != tensor.axes();
    };
    return std::ranges::none_of(stages, reads_afterwards) &&
           std::ranges::none_of(reads_in(tensor.body()), is_elsewhere);
  };
  const auto spent = std::ranges::find_if(stages, is_spent);
  return spent != stages.end() ? spent->tensor : Tensor();
}

Expr has_one_column(const PackedContraction& c) {
  const Expr columns = extent_of(c.column);
  if (!is_var(columns, VarKind::Symbol) || tensor_of(c.b).kind() != TensorKind::Compute)
    return boolean(false);
  const auto line = linear_in(position_read(reads_in(expand_read(c.b)).back()), c.depth.back());
  return line && line->stride == columns ? eq(columns, 1) : boolean(false);
}

Expr is_left_unpacked(Tensor panels, const std::vector<Stage>& stages) {
  const auto is_temporary = [&](Tensor tensor) {
    const auto stage = std::ranges::find(stages, tensor, &Stage::tensor);
    return stage != stages.end() && !stage->is_result;
  };
  if (!is_temporary(panels) || is_reduction(panels) ||
      std::ranges::any_of(panels.operands(), is_temporary))
    return boolean(false);
  const auto readers = filtered(
      stages, [&](const Stage& stage) { return contains(stage.tensor.operands(), panels); });
  const auto c = readers.size() == 1 ? as_packed(readers[0].tensor) : std::nullopt;
  if (!c || c->unpacked_rows == 0 || tensor_of(c->b) != panels || tensor_of(c->a) == panels ||
      !find_all(panels.body(), Op::Checked).empty())
    return boolean(false);
  return (volume(c->rows) <= c->unpacked_rows) | has_one_column(*c);
}

}  // namespace plait::fuse
