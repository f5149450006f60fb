// Operators that resample, crop or pool images.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ops/resample.hpp"

namespace plait::onnx {
namespace {

using ops::Method;
using ops::Ratio;
using Align = ops::Resampling::Align;
using ResizedAxes = std::vector<ops::ResizedAxis>;

void require_one_each(size_t count, const std::vector<int>& axes, std::string_view what) {
  if (count == axes.size()) return;
  fail<ModelError>("the number of {} (one for each axis) must be {}, but is {}", what, axes.size(),
                   count);
}

std::vector<int> axes_of(Node& node, Tensor x) {
  return ops::normalize_axes(node.integers("axes", ops::axis_range(0, x.rank())), x.rank());
}

ops::ResizedAxis scaled_axis(Tensor x, int axis, Expr scale) {
  const Expr old = ops::shape_of(x)[axis];
  if (scale.is_literal()) {
    const Ratio ratio = ops::ratio_of(static_cast<float>(scale.real()));
    return {axis, old * ratio.numerator / ratio.denominator, ratio};
  }
  // A scale that the model computes is mostly a wanted size over the old one, rounded to f32.
  const Expr length = cast(DType::F32, old) * cast(DType::F32, scale);
  const Expr size = cast(ir::kIndex, clamp(cast(DType::I64, length), 0, ir::kLargestSize));
  const Expr is_whole = eq(length, floor(length));
  const Ratio near = ops::fixed_point(scale);
  x.context().require(near.numerator > 0,
                      fmt::format("the scale of axis {} must be above 0", axis));
  return {axis,
          size,
          {select(is_whole, size, near.numerator), select(is_whole, old, near.denominator)}};
}

ResizedAxes by_scales(Tensor x, const std::vector<int>& axes, const Exprs& scales) {
  require_one_each(scales.size(), axes, "scales");
  ResizedAxes resized;
  resized.reserve(axes.size());
  for (size_t n = 0; n < axes.size(); ++n) resized.push_back(scaled_axis(x, axes[n], scales[n]));
  return resized;
}

ResizedAxes by_sizes(Tensor x, const std::vector<int>& axes, const Exprs& sizes) {
  require_one_each(sizes.size(), axes, "sizes");
  ResizedAxes resized;
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr old = ops::shape_of(x)[axes[n]];
    const auto factor = old.integer() == 0 ? std::nullopt : exact_quotient(sizes[n], old);
    resized.push_back({axes[n], sizes[n], factor ? Ratio{*factor, 1} : Ratio{sizes[n], old}});
  }
  return resized;
}

/// Gives every axis the smallest or the largest of their scales.
void keep_aspect(Tensor x, ResizedAxes& axes, bool smallest) {
  Ratio scale = axes.front().scale;
  for (const ops::ResizedAxis& to : axes) {
    x.context().require(ops::shape_of(x)[to.axis] > 0,
                        fmt::format("{} is empty, and has no aspect ratio", ops::describe(x)));
    const Expr gap =
        to.scale.numerator * scale.denominator - scale.numerator * to.scale.denominator;
    const Expr wins = smallest ? gap < 0 : gap > 0;
    scale = {select(wins, to.scale.numerator, scale.numerator),
             select(wins, to.scale.denominator, scale.denominator)};
  }
  for (ops::ResizedAxis& to : axes) {
    to.scale = scale;
    to.size = (2 * x.dim(to.axis) * scale.numerator + scale.denominator) / (2 * scale.denominator);
  }
}

void crop_to(Tensor region, ResizedAxes& axes) {
  const auto count = static_cast<int64_t>(axes.size());
  ops::require_shape(region, {2 * count}, "the region of interest");
  for (int64_t n = 0; n < count; ++n) {
    axes[n].crop_begin = cast(DType::F64, region({n}));
    axes[n].crop_end = cast(DType::F64, region({count + n}));
  }
}

Exprs known_scales(Node& node, size_t position) {
  node.input(position, Elements::Float);
  return node.known(position, "the scales");
}

/// Upsample, and Resize in opset 10.
Results upsample(Node& node) {
  const Tensor x = node.input(0);
  const Method nearest = node.opset() < 10 ? Method::Floor : Method::CeilIfShrunk;
  const auto method =
      node.choice<Method>("mode", {{"nearest", nearest}, {"linear", Method::Linear}});
  const Exprs scales = node.opset() >= 9
                           ? known_scales(node, 1)
                           : mapped(node.reals("scales"), [](double scale) { return Expr(scale); });
  const auto axes = ops::normalize_axes(ops::axis_range(0, x.rank()), x.rank());
  return ops::resize(x, by_scales(x, axes, scales), {{method}, Align::Firsts});
}

ops::Resampling resampling_of(Node& node) {
  const auto nearest =
      node.choice<Method>("nearest_mode", {{"round_prefer_floor", Method::HalfDown},
                                           {"round_prefer_ceil", Method::HalfUp},
                                           {"floor", Method::Floor},
                                           {"ceil", Method::Ceil}});
  return {
      .filter = {node.choice<Method>(
                     "mode",
                     {{"nearest", nearest}, {"linear", Method::Linear}, {"cubic", Method::Cubic}}),
                 node.real("cubic_coeff_a", -0.75F)},
      .align = node.choice<Align>("coordinate_transformation_mode",
                                  {{"half_pixel", Align::Edges},
                                   {"pytorch_half_pixel", Align::EdgesOrFirst},
                                   {"half_pixel_symmetric", Align::Middles},
                                   {"asymmetric", Align::Firsts},
                                   {"tf_half_pixel_for_nn", Align::FirstAndEdge},
                                   {"align_corners", Align::Corners},
                                   {"tf_crop_and_resize", Align::Crop}}),
      .antialias = node.flag("antialias"),
      .exclude_outside = node.flag("exclude_outside"),
      .fill = node.real("extrapolation_value", 0),
  };
}

Results resize(Node& node) {
  if (node.opset() < 11) return upsample(node);
  const Tensor x = node.input(0);
  const ops::Resampling resampling = resampling_of(node);
  const std::vector<int> axes = axes_of(node, x);
  const auto not_larger = node.choice<std::optional<bool>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", true}, {"not_smaller", false}});
  const Exprs scales = node.has_input(2) ? known_scales(node, 2) : Exprs();
  const Exprs sizes = node.has_input(3) ? node.counts(3, "the sizes") : Exprs();
  if (scales.empty() == sizes.empty()) fail<ModelError>("it needs scales or sizes, but not both");
  ResizedAxes resized = sizes.empty() ? by_scales(x, axes, scales) : by_sizes(x, axes, sizes);
  if (!sizes.empty() && not_larger) keep_aspect(x, resized, *not_larger);
  // Exporters give an empty tensor for a region that they leave out.
  const Tensor region = node.optional_input(1);
  if (resampling.align == Align::Crop && region.defined() && product(region.shape()) != Expr(0)) {
    crop_to(region, resized);
  }
  return ops::resize(x, resized, resampling);
}

Results center_crop_pad(Node& node) {
  const Tensor x = node.input(0);
  const std::vector<int> axes = axes_of(node, x);
  const Shape sizes = ops::valid_shape(node.context(), node.counts(1, "the shape"));
  require_one_each(sizes.size(), axes, "sizes");
  ops::Padding padding{Exprs(x.rank(), 0), Exprs(x.rank(), 0)};
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr growth = sizes[n] - x.dim(axes[n]);
    padding.before[axes[n]] = max(growth, 0) / 2 - max(-growth, 0) / 2;
    padding.after[axes[n]] = growth - padding.before[axes[n]];
  }
  return ops::pad(x, padding, ir::literal(x.dtype(), 0));
}

Results grid_sample(Node& node) {
  using Outside = ops::GridSampling::Outside;
  const bool is_old = node.opset() < 20;
  const ops::GridSampling sampling{
      .filter = {node.choice<Method>("mode", {{is_old ? "bilinear" : "linear", Method::Linear},
                                              {is_old ? "bicubic" : "cubic", Method::Cubic},
                                              {"nearest", Method::HalfEven}})},
      .outside = node.choice<Outside>(
          "padding_mode",
          {{"zeros", Outside::Zeros}, {"border", Outside::Edge}, {"reflection", Outside::Mirror}}),
      .align_corners = node.flag("align_corners"),
  };
  const Tensor x = node.input(0);
  return ops::grid_sample(x, node.input(1), sampling);
}

Results affine_grid(Node& node) {
  const Tensor matrices = node.input(0);
  const Shape size = node.counts(1, "the size");
  if (size.size() != 4 && size.size() != 5) {
    fail<ModelError>("the size is {}, and must have 4 or 5 entries", to_string(size));
  }
  ops::require_rank(matrices, 3, "the matrices");
  ops::require_shape(matrices, ops::replaced(matrices.shape(), 0, size[0]), "the matrices");
  return ops::affine_grid(matrices, ops::drop(size, 2), node.flag("align_corners"));
}

Results roi_align(Node& node) {
  const Tensor x = node.input(0);
  const ops::Regions regions{node.input(1),
                             node.input(2),
                             node.real("spatial_scale", 1),
                             {node.integer("output_height", 1), node.integer("output_width", 1)}};
  const ops::RegionSampling sampling{
      .samples = node.integer("sampling_ratio", 0),
      .half_pixel = node.opset() >= 16 &&
                    node.choice<bool>("coordinate_transformation_mode",
                                      {{"half_pixel", true}, {"output_half_pixel", false}}),
      .take_max = node.choice<bool>("mode", {{"avg", false}, {"max", true}}),
  };
  return ops::region_align(x, regions, sampling);
}

Results max_roi_pool(Node& node) {
  const Tensor x = node.input(0);
  const Tensor given = node.input(1, Elements::Float);
  ops::require_rank(given, 2, "the regions");
  ops::require_shape(given, {given.dim(0), 5}, "the regions");
  const Tensors parts = ops::split(given, {1, 4}, 1);
  const Ints bins = node.integers("pooled_shape");
  return ops::region_max_pool(x, {parts[1],
                                  ops::astype(ops::squeeze(parts[0], {1}), DType::I64),
                                  node.real("spatial_scale", 1),
                                  {bins.begin(), bins.end()}});
}

}  // namespace

Operators vision_operators() {
  return {
      {"Upsample", upsample},
      {"Resize", resize,
       "With `scales`, the region of interest has no bearing on the result's size, as in ONNX's "
       "shape inference."},
      {"CenterCropPad", center_crop_pad},
      {"GridSample", grid_sample},
      {"AffineGrid", affine_grid},
      {"RoiAlign", roi_align,
       "`max` takes the largest weighted corner of the samples, as ONNX's reference does."},
      {"MaxRoiPool", max_roi_pool},
  };
}

}  // namespace plait::onnx
