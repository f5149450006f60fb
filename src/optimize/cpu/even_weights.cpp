#include "optimize/cpu/even_weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

namespace plait::optimize {
namespace {

/// Beyond this, a shortcut might overflow on data that passes its test.
constexpr double kLargestMean = 0x1p20;
/// A column this small is a filter that training has let die. Its errors are denormal.
constexpr double kDeadMean = 0x1p-100;
/// A dead channel counts for this much, so that a huge value in it still fails the test on the
/// data.
constexpr double kLeastScale = 0x1p-40;
/// With no more bits than this below its largest weight, a column is in fixed point. Random weights
/// that were rounded to bf16 have 18 or so.
constexpr int kCoarseBits = 12;

// The limits on a column's magnitudes, in units of their mean. In the 3 x 3 layers of trained
// ResNets, the root mean square is at most 3.4, and the weakest tap has 0.24.
constexpr double kMostRootMeanSquare = 4;
constexpr double kWeakestTap = 1. / 8;
constexpr double kNegligible = 1. / 128;
constexpr double kMostNegligibleShare = 1. / 8;

/// A tap counts in full if its mean magnitude is at least this much of the column's root mean
/// square. For normal weights it is 0.8, and the margin of the test on the data covers the
/// difference.
constexpr double kFullTap = 1. / 3;

using Column = std::vector<float>;

double mean_of(const Column& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
}

bool is_coarse(const Column& column) {
  return std::ranges::all_of(column, IsFixedPoint(std::ranges::max(column)));
}

/// Each tap's mean magnitude over the root mean square, once each weight is divided by its
/// channel's scale. Nothing if those magnitudes are not alike.
std::optional<std::vector<double>> strengths_of_taps(const Column& column,
                                                     const std::vector<double>& scales) {
  const size_t taps = column.size() / scales.size();
  Column scaled;
  scaled.reserve(column.size());
  std::vector<double> by_tap(taps);
  double squares = 0;
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    if (scales[channel] < kLeastScale) continue;
    for (size_t tap = 0; tap < taps; ++tap) {
      const double weight = column[channel * taps + tap] / scales[channel];
      scaled.push_back(float(weight));
      by_tap[tap] += weight;
      squares += weight * weight;
    }
  }
  const auto count = double(scaled.size());
  const double mean = std::accumulate(by_tap.begin(), by_tap.end(), 0.0) / count;
  const auto negligible =
      std::ranges::count_if(scaled, [&](float weight) { return weight < kNegligible * mean; });
  const double root_mean_square = std::sqrt(squares / count);
  const double per_tap = count / double(taps);
  const bool is_even = root_mean_square <= kMostRootMeanSquare * mean &&
                       std::ranges::min(by_tap) >= kWeakestTap * mean * per_tap &&
                       double(negligible) <= kMostNegligibleShare * count;
  for (double& total : by_tap) total /= per_tap * root_mean_square;
  return is_even ? std::optional(by_tap) : std::nullopt;
}

}  // namespace

IsFixedPoint::IsFixedPoint(float largest)
    : per_unit_(std::max(1.0, std::exp2(kCoarseBits - double{std::logb(largest)}))) {}

std::optional<Scales> scales_of(const Array& weights) {
  const int64_t channels = weights.shape()[1];
  const int64_t taps = weights.shape()[2];
  Column column(channels * taps);
  const auto read_magnitudes = [&](int64_t number) {
    const size_t bytes = column.size() * sizeof(float);
    std::memcpy(column.data(), weights.data() + number * bytes, bytes);
    for (float& weight : column) weight = std::abs(weight);
  };

  std::vector<int64_t> live;
  std::vector<double> scales(channels);
  for (int64_t number = 0; number < weights.shape()[0]; ++number) {
    read_magnitudes(number);
    const double mean = mean_of(column);
    if (mean < kDeadMean) continue;
    if (std::isnan(mean) || mean > kLargestMean || is_coarse(column)) return std::nullopt;
    live.push_back(number);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto first = column.begin() + channel * taps;
      scales[channel] += std::accumulate(first, first + taps, 0.0) / mean;
    }
  }
  if (live.empty()) return std::nullopt;
  for (double& scale : scales) scale /= double(taps * std::ssize(live));

  Scales result{Array(DType::F32, {channels}), std::vector<double>(taps, 1)};
  for (const int64_t number : live) {
    read_magnitudes(number);
    const auto strengths = strengths_of_taps(column, scales);
    if (!strengths) return std::nullopt;
    for (int64_t tap = 0; tap < taps; ++tap)
      result.taps[tap] = std::min(result.taps[tap], (*strengths)[tap] / kFullTap);
  }
  std::ranges::transform(scales, result.channels.elements<float>().begin(),
                         [](double scale) { return float(std::max(scale, kLeastScale)); });
  return result;
}

}  // namespace plait::optimize
