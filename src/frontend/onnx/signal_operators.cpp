// Fourier transforms, windows and mel filter banks.
#include "frontend/onnx/operators.hpp"
#include "ops/signal.hpp"

namespace plait::onnx {
namespace {

int64_t transformed_axis(Node& node) {
  if (node.opset() < 20) return node.integer("axis", 1);
  if (!node.has_input(2)) return -2;
  ops::item(node.input(2), "the axis");
  return node.fixed(2, "the axis")[0];
}

Results dft(Node& node) {
  const Tensor x = node.input(0);
  const ops::Fourier fourier{node.flag("inverse"), node.flag("onesided")};
  const int64_t axis = transformed_axis(node);
  if (node.has_input(1)) return ops::dft(x, axis, node.count(1, "the length"), fourier);
  const Expr size = x.dim(ops::normalize_axis(axis, x.rank()));
  return ops::dft(x, axis, fourier.inverse && fourier.one_sided ? 2 * (size - 1) : size, fourier);
}

Results stft(Node& node) {
  const Tensor given = node.input(0);
  // A real signal may come without its last axis.
  const Tensor x = given.rank() == 2 ? ops::expand_dims(given, {2}) : given;
  ops::require_rank(x, 3);
  const Expr step = node.count(1, "the step");
  const Tensor window = node.optional_input(2);
  if (window.defined()) ops::require_rank(window, 1, "the window");
  Expr length = window.defined() ? window.dim(0) : x.dim(1);
  if (node.has_input(3)) length = node.count(3, "the frame's length");
  return ops::stft(x, step, length, window, node.flag("onesided", true));
}

Tensor in_output_type(Node& node, Tensor x) {
  return ops::astype(x, dtype_of(node.integer("output_datatype", 1)));
}

Results window(Node& node, const std::vector<double>& terms) {
  const Expr size = node.count(0, "the size");
  return in_output_type(
      node, ops::cosine_window(node.context(), size, terms, node.flag("periodic", true)));
}

Results hamming_window(Node& node) {
  if (node.opset() < 29) return window(node, {25.0 / 46, -21.0 / 46});
  return window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

Results mel_weight_matrix(Node& node) {
  const auto hertz = [&](size_t position, std::string_view role) {
    return cast(DType::F64, ops::item(node.input(position, Elements::Number), role));
  };
  const ops::MelScale scale{node.count(0, "the number of bands"),
                            node.count(1, "the transform's length"), hertz(2, "the sample rate"),
                            hertz(3, "the lower edge"), hertz(4, "the upper edge")};
  return in_output_type(node, ops::mel_weights(node.context(), scale));
}

}  // namespace

Operators signal_operators() {
  return {
      {"DFT", dft},
      {"STFT", stft},
      {"HannWindow", [](Node& node) { return window(node, {0.5, -0.5}); }},
      {"HammingWindow", hamming_window},
      {"BlackmanWindow", [](Node& node) { return window(node, {0.42, -0.5, 0.08}); }},
      {"MelWeightMatrix", mel_weight_matrix},
  };
}

}  // namespace plait::onnx
