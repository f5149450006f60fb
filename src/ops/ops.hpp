// The operators on tensors, named as in NumPy where it has them.
//
// Each defines a few ordinary tensors by index formulas, and neither fuses nor inlines: the later
// passes go by algebra, and know none of these names. Axes may count from the end. Operands that do
// not suit an operator are a ModelError.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "ops/operand.hpp"

namespace plait::ops {

// Elementwise (elementwise.cpp). Operands broadcast against each other.

Tensor map(const Tensors& operands, const Formula& formula);
Tensor map(Tensor x, const std::function<Expr(Expr)>& formula);
/// The two must have one element type.
Tensor map(Tensor a, Tensor b, const std::function<Expr(Expr, Expr)>& formula);
Tensor astype(Tensor x, DType dtype);
Tensor where(Tensor condition, Tensor a, Tensor b);
Tensor full(Context& context, const Shape& shape, Expr value);
/// The bounds are uniform values of one type.
Tensor arange(Context& context, Expr start, Expr stop, Expr step);
/// Keep the elements on and above, or on and below, a diagonal of the last two axes.
Tensor triu(Tensor x, Expr diagonal);
Tensor tril(Tensor x, Expr diagonal);

// Rearranging (movement.cpp).

/// One size may be the literal -1, for whatever is left.
Tensor reshape(Tensor x, Shape shape);
Tensor squeeze(Tensor x, const Ints& axes);
/// The axes are positions in the result.
Tensor expand_dims(Tensor x, const Ints& axes);
Tensor transpose(Tensor x, const Ints& order);
Tensor broadcast_to(Tensor x, const Shape& shape);
Tensor tile(Tensor x, const Exprs& repeats);
Tensor concatenate(const Tensors& parts, int64_t axis);
Tensors split(Tensor x, const Exprs& sizes, int64_t axis);

/// Negative bounds count from the end. Bounds beyond the axis are clamped, however far they are.
struct Slice {
  int64_t axis = 0;
  Expr start;
  Expr stop;
  int64_t step = 1;
  /// Going backwards from before the first element, ONNX takes that element, and NumPy nothing.
  bool starts_inside = false;
};
Tensor slice(Tensor x, const std::vector<Slice>& slices);

/// One amount for each axis. Negative amounts crop.
struct Padding {
  Exprs before;
  Exprs after;
};
enum class Border : uint8_t { Edge, Reflect, Wrap };
Tensor pad(Tensor x, const Padding& padding, Expr fill);
Tensor pad(Tensor x, const Padding& padding, Border border);

/// Whether a channel's number is (row, column, depth) or (depth, row, column) of its block.
enum class BlockOrder : uint8_t { DepthLast, DepthFirst };
Tensor depth_to_space(Tensor x, int64_t block, BlockOrder order);
Tensor space_to_depth(Tensor x, int64_t block, BlockOrder order);

// Indexing by tensors (gather.cpp). Negative indices count from the end, and one that is out of
// range fails the run.

Tensor take(Tensor x, Tensor indices, int64_t axis);
Tensor take_along_axis(Tensor x, Tensor indices, int64_t axis);
/// The last axis of `indices` subscripts the axes of `x` that follow the shared `batch_axes`.
Tensor gather_nd(Tensor x, Tensor indices, int64_t batch_axes);

// Reductions (reduce.cpp). The reduced axes stay, with size 1.

/// `op` is Add, Mul, Min or Max.
Tensor reduce(Tensor x, ir::Op op, const Ints& axes);
Tensor sum(Tensor x, const Ints& axes);
Tensor mean(Tensor x, const Ints& axes);
Tensor logsumexp(Tensor x, const Ints& axes);
/// Which of equal extremes is chosen. A NaN counts as the extreme.
enum class Tie : uint8_t { First, Last };
Tensor argmax(Tensor x, int64_t axis, Tie tie);
Tensor argmin(Tensor x, int64_t axis, Tie tie);

struct Scan {
  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
};
/// Running sums (Add) or products (Mul).
Tensor accumulate(Tensor x, ir::Op op, const Scan& scan);

// Normalising (normalize.cpp). Channels are axis 1. A bias may be undefined.

Tensor softmax(Tensor x, const Ints& axes);
Tensor log_softmax(Tensor x, const Ints& axes);

struct Standardized {
  Tensor value;  ///< With mean 0 and variance 1.
  Tensor mean;
  Tensor inverse_deviation;
};
Standardized standardize(Tensor x, const Ints& axes, double epsilon);
/// With a mean square of 1.
Tensor rms_normalize(Tensor x, const Ints& axes, double epsilon);
/// Standardizes each sample's groups of channels.
Tensor group_normalize(Tensor x, Expr groups, double epsilon);
/// With given statistics; every operand but `x` has one element per channel.
Tensor batch_norm(Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias,
                  double epsilon);
/// `x * scale + bias`, which broadcast to `x`.
Tensor scale_and_shift(Tensor x, Tensor scale, Tensor bias);
/// A vector with one element per channel, shaped to broadcast to `x`.
Tensor per_channel(Tensor vector, Tensor x, std::string_view role);

// Contractions (contract.cpp).

Tensor matmul(Tensor a, Tensor b);
Tensor einsum(std::string_view equation, const Tensors& operands);

// Sliding windows (window.cpp, pool.cpp), over the axes of [batch, channels, ...] after the first
// two.

struct Window {
  /// The Same kinds give ceil(size / stride) positions, and put an odd cell at the named end.
  enum class Fit : uint8_t { Padded, SameAfter, SameBefore };

  Shape size;
  Ints strides;
  Ints dilations;
  Fit fit = Fit::Padded;
  Padding padding;
  bool overhang = false;  ///< Whether the last position may reach beyond the padding.
  /// Whether it may be longer than the padded input: by less than a stride for one position, which
  /// overhangs, and by less than two for none.
  bool may_exceed = false;
};
/// The weights are [output channels, channels / groups, window...].
Tensor conv(Tensor x, Tensor weights, const Window& window, int64_t groups);
Tensor max_pool(Tensor x, const Window& window);
Tensor average_pool(Tensor x, const Window& window, bool count_padding);

// Attention (attention.cpp), on [batch, heads, length, head size].

/// From [batch, length, heads * head size], and back.
Tensor split_heads(Tensor x, int64_t heads);
Tensor merge_heads(Tensor x);

struct AttentionOptions {
  Expr scale;          ///< A literal; if undefined, 1 / sqrt(head size).
  double softcap = 0;  ///< Unless 0, scores are squashed to within it.
  Tensor mask;         ///< Bools that allow, or floats to add. Keys beyond its end are hidden.
  Tensor key_counts;   ///< For each sample, how many keys are real. The queries are the last ones.
  Expr past = 0;       ///< Without `key_counts`, the position among the keys of the first query.
  int64_t look_back = -1;  ///< How many keys before and after its own a query sees; -1 for all.
  int64_t look_ahead = -1;
  bool widen_softmax = false;  ///< Whether to normalise in f64.
};
/// The stages in order. A query that sees no key has weights and a result of 0.
struct Attention {
  Tensor scores, capped, masked, weights, result;
};
/// Consecutive heads of `q` share a head of `k` and `v` if those have fewer.
Attention attention(Tensor q, Tensor k, Tensor v, const AttentionOptions& options);

/// Rotates pairs of each head's leading elements by angles whose cosines and sines are
/// [batch, length, pairs]. A pair is two neighbours if interleaved, else one from each half.
Tensor rotary_embedding(Tensor x, Tensor cosines, Tensor sines, bool interleaved);

}  // namespace plait::ops
