#include "optimize/folding_limits.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"

namespace plait::optimize {
namespace {

/// Room for a mask over 32,768 tokens, or for unpacking 2-bit weights to f64, several times over.
constexpr double kMostBytes = 0x1p34;
constexpr double kMostBytesPerStoredByte = 256;
constexpr double kMostSteps = 0x1p42;
constexpr double kMostStepsPerStoredByte = 0x1p14;

double count_of(const ir::Exprs& sizes) {
  double count = 1;
  for (const ir::Expr size : sizes) count *= size.real();
  return count;
}

}  // namespace

void require_foldable(const ir::Graph& constants) {
  const std::vector<ir::Tensor> tensors = constants.tensors();
  double stored = 0;
  for (const ir::Tensor tensor : tensors) {
    if (tensor.kind() == ir::TensorKind::Constant) stored += double(tensor.data().bytes());
  }
  double bytes = 0;
  double steps = 0;
  for (const ir::Tensor tensor : tensors) {
    if (tensor.kind() != ir::TensorKind::Compute) continue;
    bytes += count_of(tensor.shape()) * size_of(tensor.dtype());
    steps += count_of(mapped(loop_axes(tensor), ir::extent_of));
    if (bytes <= kMostBytes + kMostBytesPerStoredByte * stored &&
        steps <= kMostSteps + kMostStepsPerStoredByte * stored)
      continue;
    fail<UnsupportedError>(
        "computing the constants up to {} of shape {} would take {:.3g} bytes and {:.3g} steps; "
        "the "
        "limits are 2^34 and 2^42, and a little more for each byte of weights",
        quote(ir::name_of(tensor)), ir::to_string(tensor.shape()), bytes, steps);
  }
}

}  // namespace plait::optimize
