#include "fuse/cpu/excess.hpp"

#include <algorithm>
#include <cmath>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// The largest likely call has an input this many times as large as at the hints.
constexpr double kFarthest = 128;
/// Any machine has this much to spare.
constexpr double kSpareBytes = 64 << 20;

/// With each symbol at that multiple of its hint. One whose hint is 1 is a batch, and stays.
double bytes_at(Tensor tensor, int multiple) {
  const auto scaled = [&](Expr symbol) {
    const int64_t hint = symbol.context()->hint(symbol);
    return hint > 1 ? hint * multiple : hint;
  };
  double bytes = size_of(tensor.dtype());
  for (Expr size : tensor.shape()) bytes *= double(std::max<int64_t>(value_of(size, scaled), 1));
  return bytes;
}

/// The factor by which it grows when the sizes double.
double growth_of(Tensor tensor) { return bytes_at(tensor, 2) / bytes_at(tensor, 1); }

}  // namespace

Excess::Excess(const Graph& graph) : needed_bytes_(kSpareBytes) {
  const auto growing = filtered(graph.inputs, [](Tensor input) { return growth_of(input) > 1; });
  if (!growing.empty()) {
    const Tensor largest =
        std::ranges::max(growing, {}, [](Tensor input) { return bytes_at(input, 1); });
    doublings_ = std::log2(kFarthest) / std::log2(std::max(growth_of(largest), 2.0));
  }
  for (Tensor tensor : graph.tensors()) {
    if (tensor.kind() == TensorKind::Input) needed_bytes_ += most_bytes(tensor);
  }
  for (const Output& output : graph.outputs) needed_bytes_ += most_bytes(output.tensor);
}

double Excess::of(Tensor tensor) const {
  return std::max(1 - needed_bytes_ / most_bytes(tensor), 0.0);
}

double Excess::most_bytes(Tensor tensor) const {
  return bytes_at(tensor, 1) * std::pow(growth_of(tensor), doublings_);
}

}  // namespace plait::fuse
