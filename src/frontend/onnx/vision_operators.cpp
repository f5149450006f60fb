// Operators that resample images.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"

namespace plait::onnx {
namespace {

void require_count(size_t count, size_t expected, std::string_view what) {
  if (count != expected)
    fail<ModelError>("the number of {} must be {}, but is {}", what, expected, count);
}

using Method = ops::Resampling::Method;
using Align = ops::Resampling::Align;

std::vector<float> known_scales(Node& node, size_t position) {
  node.input(position, Elements::Float);
  return mapped(node.known(position, "the scales"), [](Expr scale) {
    if (!scale.is_literal()) {
      fail<UnsupportedError>("the scales must be constant, but one is {}; pin those sizes",
                             to_string(scale));
    }
    return static_cast<float>(scale.real());
  });
}

Tensor scaled(Tensor x, const std::vector<int>& axes, const std::vector<float>& scales,
              ops::Resampling resampling) {
  require_count(scales.size(), axes.size(), "scales (one for each axis)");
  for (size_t n = 0; n < axes.size(); ++n) {
    const ops::Ratio scale = ops::ratio_of(scales[n]);
    const Expr size = x.dim(axes[n]) * scale.numerator / scale.denominator;
    x = ops::resize(x, axes[n], size, scale, resampling);
  }
  return x;
}

/// Upsample, and Resize in opset 10.
Results upsample(Node& node) {
  const Tensor x = node.input(0);
  const auto method =
      node.choice<Method>("mode", {{"nearest", Method::Floor}, {"linear", Method::Linear}});
  return scaled(x, ops::normalize_axes(ops::axis_range(0, x.rank()), x.rank()),
                node.opset() < 9 ? node.reals("scales") : known_scales(node, 1),
                {method, Align::Firsts});
}

ops::Resampling resampling_of(Node& node) {
  // These concern only the cubic and cropping modes.
  node.ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  node.optional_input(1);
  if (node.flag("antialias")) fail<UnsupportedError>("antialiasing is not supported");
  const auto nearest =
      node.choice<Method>("nearest_mode", {{"round_prefer_floor", Method::HalfDown},
                                           {"round_prefer_ceil", Method::HalfUp},
                                           {"floor", Method::Floor},
                                           {"ceil", Method::Ceil}});
  return {node.choice<Method>("mode", {{"nearest", nearest}, {"linear", Method::Linear}}),
          node.choice<Align>("coordinate_transformation_mode",
                             {{"half_pixel", Align::Edges},
                              {"pytorch_half_pixel", Align::EdgesOrFirst},
                              {"half_pixel_symmetric", Align::Middles},
                              {"asymmetric", Align::Firsts},
                              {"align_corners", Align::Corners}})};
}

Results resize(Node& node) {
  if (node.opset() < 11) return upsample(node);
  Tensor x = node.input(0);
  const ops::Resampling resampling = resampling_of(node);
  const std::vector<int> axes =
      ops::normalize_axes(node.integers("axes", ops::axis_range(0, x.rank())), x.rank());
  node.choice<bool>("keep_aspect_ratio_policy", {{"stretch", true}});
  const auto scales = node.has_input(2) ? known_scales(node, 2) : std::vector<float>();
  const Exprs sizes = node.has_input(3) ? node.sizes(3, "the sizes") : Exprs();
  if (scales.empty() == sizes.empty()) fail<ModelError>("it needs scales or sizes, but not both");
  if (sizes.empty()) return scaled(x, axes, scales, resampling);
  require_count(sizes.size(), axes.size(), "sizes (one for each axis)");
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr old = ops::shape_of(x)[axes[n]];
    const auto factor = old.integer() == 0 ? std::nullopt : exact_quotient(sizes[n], old);
    x = ops::resize(x, axes[n], sizes[n],
                    factor ? ops::Ratio{*factor, 1} : ops::Ratio{sizes[n], old}, resampling);
  }
  return x;
}

}  // namespace

Operators vision_operators() { return {{"Upsample", upsample}, {"Resize", resize}}; }

}  // namespace plait::onnx
