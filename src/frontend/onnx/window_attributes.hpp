// The attributes that describe a sliding window: strides, dilations, pads and so on.
#pragma once

#include "frontend/onnx/node.hpp"

namespace plait::onnx {

ops::Window window_of(Node& node, const Shape& size);
/// With the attributes `kernel_shape` and `ceil_mode`.
ops::Window pool_window(Node& node);
/// Of the weights' size, unless there is a `kernel_shape`.
ops::Window conv_window(Node& node, Tensor weights);

}  // namespace plait::onnx
