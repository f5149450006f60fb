// This reads nearly all of a model's weights, so it takes a strip of columns at a time, in loops
// that the C++ compiler vectorises.
#include "optimize/cpu/paired_weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "base/support.hpp"
#include "interpret/interpret.hpp"
#include "ir/algebra.hpp"
#include "ir/paired.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/even_weights.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

constexpr int kStrip = 16;
/// The root mean square of normal values, over their mean magnitude.
constexpr double kNormalRatio = 1.25;
/// A row's L1 norm over its L2 norm, as a share of the most that it can be, is 0.8 for normal
/// values and 0.56 once they are rectified. Weights that demand more than this are left unpaired.
constexpr double kMostDemanded = 0.6;

using Strip = std::array<float, kStrip>;

/// Where the weights are, in elements.
struct Layout {
  int64_t per_column;
  std::vector<int64_t> terms;
};

std::optional<Layout> layout_of(const Contraction& c) {
  Expr rest = position_read(c.b);
  const auto stride_of = [&](Expr axis) {
    const auto line = linear_in(rest, axis);
    if (line) rest = line->offset;
    return line ? line->stride.integer() : std::nullopt;
  };
  const auto per_column = stride_of(c.column);
  const auto strides = mapped(c.depth, stride_of);
  if (!per_column || contains(strides, std::nullopt) || !rest.is_literal()) return std::nullopt;
  Layout layout{*per_column, {rest.bits()}};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    std::vector<int64_t> terms;
    for (const int64_t outer : layout.terms) {
      for (int64_t k = 0; k < extent_of(c.depth[axis]).bits(); ++k)
        terms.push_back(outer + k * strides[axis].value());
    }
    layout.terms = std::move(terms);
  }
  return layout;
}

/// Whether the reference evaluator gives it in about the time that reading it takes.
bool is_quick(Tensor constant) {
  if (constant.kind() == TensorKind::Constant) return true;
  return constant.kind() == TensorKind::Compute && !is_reduction(constant) &&
         std::ranges::all_of(constant.operands(), [&](Tensor operand) {
           return product(operand.shape()).bits() * kStrip <= product(constant.shape()).bits() ||
                  is_quick(operand);
         });
}

/// Columns beyond the last are zeros.
void read_strip(std::vector<Strip>& strip, const Array& data, const Layout& layout, int64_t first,
                int64_t count) {
  const auto at = [&](int64_t element) { return data.data() + element * int64_t{sizeof(float)}; };
  if (layout.per_column == 1 && count == kStrip) {
    for (size_t k = 0; k < strip.size(); ++k) {
      __builtin_prefetch(at(first + layout.terms[k] + 2 * int64_t{kStrip}), 0, 2);
      std::memcpy(strip[k].data(), at(first + layout.terms[k]), sizeof(Strip));
    }
    return;
  }
  if (count < kStrip) std::ranges::fill(strip, Strip{});
  for (size_t k = 0; k < strip.size(); ++k) {
    for (int64_t n = 0; n < count; ++n)
      std::memcpy(&strip[k][n], at((first + n) * layout.per_column + layout.terms[k]),
                  sizeof(float));
  }
}

/// Each column's scale, or 0 if it is all zeros. Nothing if some column cannot be paired.
std::optional<Strip> scales_in(const std::vector<Strip>& strip) {
  Strip total{};
  Strip largest{};
  for (const Strip& weights : strip) {
    for (int n = 0; n < kStrip; ++n) {
      total[n] += std::abs(weights[n]);
      largest[n] = std::abs(weights[n]) > largest[n] ? std::abs(weights[n]) : largest[n];
    }
  }
  Strip scales{};
  for (int n = 0; n < kStrip; ++n) {
    if (total[n] == 0) continue;
    const double size = total[n] / double(strip.size()) * kNormalRatio;
    scales[n] = float(std::exp2(std::round(std::log2(size / paired::kSize))));
    const auto in_column = [&](const Strip& weights) { return weights[n]; };
    if (!std::isnormal(scales[n]) || scales[n] > 1 ||
        std::ranges::all_of(strip, IsFixedPoint(largest[n]), in_column))
      return std::nullopt;
  }
  return scales;
}

struct Sums {
  Strip correction{};
  Strip squared_deficit{};
  Strip squared_pairs{};
};

Sums sums_of(const std::vector<Strip>& strip, const Strip& scales, size_t lanes) {
  Strip up;
  std::ranges::transform(scales, up.begin(), [](float scale) { return scale > 0 ? 1 / scale : 0; });
  Sums sums;
  for (const Strip& weights : strip) {
    for (int n = 0; n < kStrip; ++n) {
      const float gap = 1 - std::abs(weights[n]) * up[n] * float(1 / paired::kLevel);
      const float deficit = (gap + std::abs(gap)) / 2;
      sums.squared_deficit[n] += deficit * deficit;
    }
  }
  const size_t group = paired::kRun * lanes;
  for (size_t first = 0; first + group <= strip.size(); first += group) {
    Strip correction{};
    for (size_t k = first; k < first + group; k += paired::kRun) {
      const float sign = k % 2 == 0 ? 1 : -1;
      for (int n = 0; n < kStrip; ++n) {
        const float pair = strip[k][n] * up[n] * (strip[k + 1][n] * up[n]);
        correction[n] += sign * pair;
        sums.squared_pairs[n] += pair * pair;
      }
    }
    for (int n = 0; n < kStrip; ++n) sums.correction[n] += correction[n];
  }
  return sums;
}

}  // namespace

std::optional<Array> pairing_table(const Contraction& c, int lanes, int width) {
  const auto layout = is_quick(tensor_of(c.b)) ? layout_of(c) : std::nullopt;
  if (!layout) return std::nullopt;
  const Array data = interpret::evaluate_constant(tensor_of(c.b));
  const int64_t columns = extent_of(c.column).bits();
  const int64_t padded = round_up(columns, width);
  Array table(DType::F32, {paired::kTableRows, padded});
  const auto row = [&](paired::TableRow which) {
    return table.elements<float>().subspan(which * padded, padded);
  };
  std::ranges::fill(table.elements<float>(), 0);

  std::vector<Strip> strip(layout->terms.size());
  const double root_of_depth = std::sqrt(double(strip.size()));
  double deficit = 0;
  double penalty = 0;
  for (int64_t first = 0; first < columns; first += kStrip) {
    read_strip(strip, data, *layout, first, std::min<int64_t>(kStrip, columns - first));
    const std::optional<Strip> scales = scales_in(strip);
    if (!scales) return std::nullopt;
    const Sums sums = sums_of(strip, *scales, lanes);
    for (int n = 0; n < kStrip; ++n) {
      if ((*scales)[n] == 0) continue;
      row(paired::kScale)[first + n] = (*scales)[n];
      row(paired::kCorrection)[first + n] = sums.correction[n];
      deficit = std::max(deficit, std::sqrt(double{sums.squared_deficit[n]}));
      penalty = std::max(
          penalty, std::sqrt(double{sums.squared_pairs[n]}) * paired::kNoise / paired::kLevel);
    }
    if (deficit + penalty / (root_of_depth * paired::kSize) > kMostDemanded * root_of_depth)
      return std::nullopt;
  }
  std::ranges::fill(row(paired::kDeficit), float(deficit));
  std::ranges::fill(row(paired::kPenalty), float(penalty));
  return table;
}

}  // namespace plait::optimize
