#include "frontend/onnx/window_attributes.hpp"

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::onnx {
namespace {

Shape kernel_shape(Node& node) {
  const Ints sizes = node.integers("kernel_shape");
  return {sizes.begin(), sizes.end()};
}

}  // namespace

ops::Window window_of(Node& node, const Shape& size) {
  using Fit = ops::Window::Fit;
  const size_t rank = size.size();
  const Ints pads = node.integers("pads", Ints(2 * rank, 0));
  if (pads.size() != 2 * rank) {
    fail<ModelError>("`pads` is {}, and must have {} entries", shape_text(pads), 2 * rank);
  }
  const Exprs amounts(pads.begin(), pads.end());
  ops::Window window{
      .size = size,
      .strides = node.integers("strides", Ints(rank, 1)),
      .dilations = node.integers("dilations", Ints(rank, 1)),
      .fit = node.choice<Fit>("auto_pad", {{"NOTSET", Fit::Padded},
                                           {"", Fit::Padded},
                                           {"VALID", Fit::Padded},
                                           {"SAME_UPPER", Fit::SameAfter},
                                           {"SAME_LOWER", Fit::SameBefore}}),
      .padding = {ops::take(amounts, rank), ops::drop(amounts, rank)},
  };
  if (node.text("auto_pad", "") == "VALID") window.padding = {Exprs(rank, 0), Exprs(rank, 0)};
  return window;
}

ops::Window pool_window(Node& node) {
  ops::Window window = window_of(node, kernel_shape(node));
  window.overhang = node.flag("ceil_mode") && node.text("auto_pad", "") != "VALID";
  window.may_exceed = true;
  return window;
}

ops::Window conv_window(Node& node, Tensor weights) {
  ops::require_min_rank(weights, 3, "the weights");
  return window_of(node,
                   node.has("kernel_shape") ? kernel_shape(node) : ops::drop(weights.shape(), 2));
}

}  // namespace plait::onnx
