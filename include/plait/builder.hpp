// Building a model from operators, named as in NumPy where it has them.
//
//   build::Builder builder;
//   const build::Tensor x = builder.input("x", DType::F32, {builder.size("rows"), 768});
//   builder.output("y", x * rsqrt(mean(x * x, {-1}, true) + 1e-6));
//   const Program program = compile(builder.finish());
//
// Operands broadcast, and axes may count from the end. Element types never convert by themselves,
// but a number or a size takes the type of the tensor that it meets. Operands that cannot suit an
// operator are a ModelError; what depends on sizes is checked when the program runs. A builder and
// its tensors are for one thread at a time.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "plait/lowered.hpp"
#include "plait/plait.hpp"
#include "plait/serialize.hpp"

namespace plait::build {

struct State;

/// A number, a named size, or a formula of those. Division rounds down.
class PLAIT_API Size {
 public:
  template <std::integral T>
  Size(T value) : bits_(static_cast<int64_t>(value)) {}  // NOLINT(*-explicit-*)

  /// If it is known already.
  std::optional<int64_t> value() const;
  std::string text() const;

 private:
  friend State;
  std::shared_ptr<State> state_;
  const void* node_ = nullptr;
  int64_t bits_;
};
using Shape = std::vector<Size>;
using Ints = std::vector<int64_t>;

PLAIT_API Size operator+(const Size& a, const Size& b);
PLAIT_API Size operator-(const Size& a, const Size& b);
PLAIT_API Size operator*(const Size& a, const Size& b);
PLAIT_API Size operator/(const Size& a, const Size& b);
PLAIT_API Size operator%(const Size& a, const Size& b);
PLAIT_API Size min(const Size& a, const Size& b);
PLAIT_API Size max(const Size& a, const Size& b);
/// Whether they are certain to be equal.
PLAIT_API bool is_same(const Size& a, const Size& b);

class PLAIT_API Tensor {
 public:
  DType dtype() const;
  Shape shape() const;
  int rank() const;
  /// "f32[rows, 768]"
  std::string text() const;

 private:
  friend State;
  Tensor() = default;
  std::shared_ptr<State> state_;
  const void* node_ = nullptr;
};
using Tensors = std::vector<Tensor>;
using MaybeTensor = std::optional<Tensor>;

/// What an elementwise operator takes.
struct Operand {
  // NOLINTBEGIN(*-explicit-*)
  Operand(Tensor tensor) : value(std::move(tensor)) {}
  Operand(Size size) : value(std::move(size)) {}
  Operand(double number) : value(std::in_place_type<double>, number) {}
  Operand(std::integral auto number) : value(Size(number)) {}
  Operand(bool flag) : value(std::in_place_type<bool>, flag) {}
  // NOLINTEND(*-explicit-*)

  std::variant<Tensor, Size, double, bool> value;
};

class PLAIT_API Builder {
 public:
  Builder();

  /// The size of that name, which some input must have. The hint is a typical value, for costs.
  Size size(const std::string& name, int64_t hint = 1024);
  Tensor input(const std::string& name, DType dtype, const Shape& shape);
  /// It shares the array's elements, which must not change while the model or a program lives.
  Tensor constant(const Array& array);
  Tensor full(const Shape& shape, const Operand& value, DType dtype);
  /// The bounds are numbers or sizes.
  Tensor arange(const Operand& start, const Operand& stop, const Operand& step, DType dtype);

  /// Conditions that the program checks, and that the compiler then relies on.
  void require_equal(const Size& a, const Size& b);
  void require_at_most(const Size& a, const Size& b);
  /// Says what the tensors made next are for, in run-time errors and in KernelInfo::origins.
  void set_origin(const std::string& op, const std::string& name);

  void output(const std::string& name, const Tensor& tensor);
  /// The model so far. It does not change if building goes on.
  Model finish() const;

 private:
  std::shared_ptr<State> state_;
};

/// Gives a tensor a name, which listings and `check` call it by.
PLAIT_API Tensor named(const Tensor& x, const std::string& name);
/// The value of a tensor of one integer, which must not be negative, as a size.
PLAIT_API Size size_from(const Tensor& x);

// Elementwise.

/// Any operator or function of the kernel language: "+", "<", "exp", "clamp", "select" and so on.
/// At least one operand is a tensor.
PLAIT_API Tensor elementwise(std::string_view function, const std::vector<Operand>& operands);
PLAIT_API Tensor astype(const Tensor& x, DType dtype);

#define PLAIT_OPERATOR(symbol)                                              \
  template <std::convertible_to<Operand> A, std::convertible_to<Operand> B> \
    requires std::same_as<A, Tensor> || std::same_as<B, Tensor>             \
  Tensor operator symbol(const A& a, const B& b) {                          \
    return elementwise(#symbol, {a, b});                                    \
  }
#define PLAIT_FUNCTION(name) \
  inline Tensor name(const Tensor& x) { return elementwise(#name, {x}); }
// clang-format off
PLAIT_OPERATOR(+) PLAIT_OPERATOR(-) PLAIT_OPERATOR(*) PLAIT_OPERATOR(/) PLAIT_OPERATOR(%)
PLAIT_OPERATOR(&) PLAIT_OPERATOR(|) PLAIT_OPERATOR(^) PLAIT_OPERATOR(<<) PLAIT_OPERATOR(>>)
PLAIT_OPERATOR(<) PLAIT_OPERATOR(<=) PLAIT_OPERATOR(>) PLAIT_OPERATOR(>=)
PLAIT_FUNCTION(abs) PLAIT_FUNCTION(sign) PLAIT_FUNCTION(sqrt) PLAIT_FUNCTION(rsqrt)
PLAIT_FUNCTION(exp) PLAIT_FUNCTION(expm1) PLAIT_FUNCTION(log) PLAIT_FUNCTION(log1p)
PLAIT_FUNCTION(sin) PLAIT_FUNCTION(cos) PLAIT_FUNCTION(tan) PLAIT_FUNCTION(tanh) PLAIT_FUNCTION(erf)
PLAIT_FUNCTION(floor) PLAIT_FUNCTION(ceil) PLAIT_FUNCTION(round) PLAIT_FUNCTION(trunc)
PLAIT_FUNCTION(relu) PLAIT_FUNCTION(sigmoid) PLAIT_FUNCTION(silu) PLAIT_FUNCTION(gelu)
PLAIT_FUNCTION(isnan) PLAIT_FUNCTION(isinf) PLAIT_FUNCTION(isfinite)
#undef PLAIT_OPERATOR
#undef PLAIT_FUNCTION
    // clang-format on

    inline Tensor
    operator-(const Tensor& x) {
  return elementwise("-", {x});
}
inline Tensor operator~(const Tensor& x) { return elementwise("~", {x}); }
inline Tensor equal(const Operand& a, const Operand& b) { return elementwise("==", {a, b}); }
inline Tensor not_equal(const Operand& a, const Operand& b) { return elementwise("!=", {a, b}); }
inline Tensor floor_divide(const Operand& a, const Operand& b) { return elementwise("//", {a, b}); }
inline Tensor power(const Operand& a, const Operand& b) { return elementwise("**", {a, b}); }
inline Tensor minimum(const Operand& a, const Operand& b) { return elementwise("min", {a, b}); }
inline Tensor maximum(const Operand& a, const Operand& b) { return elementwise("max", {a, b}); }
inline Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  return elementwise("clamp", {x, low, high});
}
inline Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return elementwise("select", {condition, a, b});
}

// Rearranging.

/// One size may be -1, for whatever is left.
PLAIT_API Tensor reshape(const Tensor& x, const Shape& shape);
PLAIT_API Tensor transpose(const Tensor& x, const Ints& order);
PLAIT_API Tensor squeeze(const Tensor& x, const Ints& axes);
PLAIT_API Tensor expand_dims(const Tensor& x, const Ints& axes);
PLAIT_API Tensor broadcast_to(const Tensor& x, const Shape& shape);
PLAIT_API Tensor tile(const Tensor& x, const Shape& repeats);
PLAIT_API Tensor concatenate(const Tensors& parts, int64_t axis = 0);
PLAIT_API Tensor stack(const Tensors& parts, int64_t axis = 0);
/// Into parts of the given sizes.
PLAIT_API Tensors split(const Tensor& x, const Shape& sizes, int64_t axis = 0);
/// As `start:stop:step` in Python.
PLAIT_API Tensor slice(const Tensor& x, int64_t axis, const std::optional<Size>& start,
                       const std::optional<Size>& stop, int64_t step = 1);
/// The mode is "constant", "edge", "reflect" or "wrap". Negative amounts crop.
PLAIT_API Tensor pad(const Tensor& x, const Shape& before, const Shape& after,
                     std::string_view mode = "constant", const Operand& fill = 0);
PLAIT_API Tensor triu(const Tensor& x, const Size& diagonal = 0);
PLAIT_API Tensor tril(const Tensor& x, const Size& diagonal = 0);

// Indexing by tensors. Negative indices count from the end; one that is out of range fails the run.

PLAIT_API Tensor take(const Tensor& x, const Tensor& indices, int64_t axis);
PLAIT_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
/// The last axis of `indices` subscripts the leading axes of `x`.
PLAIT_API Tensor gather_nd(const Tensor& x, const Tensor& indices);
/// A copy of `x`, updated by "replace", "add", "mul", "min", "max" or "mean".
PLAIT_API Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values,
                                int64_t axis, std::string_view update = "replace");
PLAIT_API Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& values,
                            std::string_view update = "replace");
/// The subscripts of the elements that are not zero, as [rank, count].
PLAIT_API Tensor nonzero(const Tensor& x);
/// The slices for which a vector of bools holds.
PLAIT_API Tensor compress(const Tensor& condition, const Tensor& x, int64_t axis);
/// The values and their positions, in order. Equal ones keep their order, and NaN is the largest.
PLAIT_API Tensors top_k(const Tensor& x, const Size& count, int64_t axis = -1, bool largest = true);

// Reductions. Sums and products of bools are i64.

/// By "sum", "prod", "min", "max", "mean", "any", "all" or "logsumexp".
PLAIT_API Tensor reduce(std::string_view by, const Tensor& x, const Ints& axes,
                        bool keepdims = false);
inline Tensor sum(const Tensor& x, const Ints& axes, bool keepdims = false) {
  return reduce("sum", x, axes, keepdims);
}
inline Tensor mean(const Tensor& x, const Ints& axes, bool keepdims = false) {
  return reduce("mean", x, axes, keepdims);
}
inline Tensor amin(const Tensor& x, const Ints& axes, bool keepdims = false) {
  return reduce("min", x, axes, keepdims);
}
inline Tensor amax(const Tensor& x, const Ints& axes, bool keepdims = false) {
  return reduce("max", x, axes, keepdims);
}
PLAIT_API Tensor argmin(const Tensor& x, int64_t axis, bool keepdims = false);
PLAIT_API Tensor argmax(const Tensor& x, int64_t axis, bool keepdims = false);
PLAIT_API Tensor cumsum(const Tensor& x, int64_t axis);
PLAIT_API Tensor cumprod(const Tensor& x, int64_t axis);

// Contractions and layers. Images are [batch, channels, ...].

PLAIT_API Tensor matmul(const Tensor& a, const Tensor& b);
PLAIT_API Tensor einsum(std::string_view equation, const Tensors& operands);
PLAIT_API Tensor softmax(const Tensor& x, int64_t axis = -1);
PLAIT_API Tensor log_softmax(const Tensor& x, int64_t axis = -1);

/// These normalise over the given axes. The scale and the bias broadcast to `x`.
PLAIT_API Tensor layer_norm(const Tensor& x, const Ints& axes, const MaybeTensor& scale = {},
                            const MaybeTensor& bias = {}, double epsilon = 1e-5);
PLAIT_API Tensor rms_norm(const Tensor& x, const Ints& axes, const MaybeTensor& scale = {},
                          double epsilon = 1e-5);
/// For these, every other tensor has an element for each channel.
PLAIT_API Tensor group_norm(const Tensor& x, const Size& groups, const MaybeTensor& scale = {},
                            const MaybeTensor& bias = {}, double epsilon = 1e-5);
PLAIT_API Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance,
                            const MaybeTensor& scale = {}, const MaybeTensor& bias = {},
                            double epsilon = 1e-5);

/// How a window slides. Each list has an entry for each axis after the first two, or none.
struct Window {
  Ints strides;
  Ints dilations;
  Shape before;  ///< Padding.
  Shape after;
  bool ceil_mode = false;  ///< Whether a pool's last position may reach beyond the padding.
};
/// The weights are [output channels, channels / groups, window...].
PLAIT_API Tensor conv(const Tensor& x, const Tensor& weights, const MaybeTensor& bias = {},
                      const Window& window = {}, int64_t groups = 1);
/// The weights are [channels, output channels / groups, window...]. `extra` lengthens the result.
PLAIT_API Tensor conv_transpose(const Tensor& x, const Tensor& weights,
                                const MaybeTensor& bias = {}, const Window& window = {},
                                int64_t groups = 1, const Shape& extra = {});
PLAIT_API Tensor max_pool(const Tensor& x, const Shape& size, const Window& window = {});
PLAIT_API Tensor average_pool(const Tensor& x, const Shape& size, const Window& window = {},
                              bool count_padding = true);
/// Gives the axes after the first two these sizes, by "nearest", "linear" or "cubic", as PyTorch's
/// `interpolate` does.
PLAIT_API Tensor resize(const Tensor& x, const Shape& size, std::string_view mode = "nearest",
                        bool align_corners = false);

/// On [batch, heads, length, head size]; `k` and `v` may have fewer heads. The mask holds bools
/// that allow or floats to add. If causal, query i sees keys 0 to i. The scale defaults to 1 /
/// sqrt(head size).
PLAIT_API Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                           const MaybeTensor& mask = {}, bool is_causal = false,
                           std::optional<double> scale = {});

}  // namespace plait::build
