// The nodes that are not one formula per element: scatter, scan, sort, reading a size, branch and
// loop. Each takes whole tensors as row-major runs of elements, whatever their shapes, and has
// tensors of the kind Result.
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.hpp"
#include "plait/error.hpp"

namespace plait::ir {

using Tensors = std::vector<Tensor>;

/// Elements seen as [outer, length, inner]: lines along the middle axis.
struct Lines {
  Expr outer;
  Expr length;
  Expr inner;
};
Lines lines_along(const Shape& shape, int axis);

/// (base, rows, values): the base, seen as [?, width], in which row `rows[u]` is updated with row u
/// of `values`, for each of `updates` values of u in order. A negative row number skips its update;
/// any other must be in range.
///
/// If it has a second result, shaped like `values`, that is what each element held just before its
/// update (0 for a skipped one). Then the updates happen in any order.
struct Scatter {
  Expr updates;
  Expr width;
  /// Add, Sub, Mul, Min or Max; or nothing, to replace.
  std::optional<Op> op;
  /// Optional: an input from which the base differs only in elements that mean nothing, such as the
  /// unused rows of a cache. A call that has the result written over it gets that for the base.
  Tensor kept;
};

/// (components...): at each position of each line, the fold of all the tuples up to and at it.
struct Scan {
  Lines lines;
  /// Its identity and combiner, which need not be commutative here.
  Reduction fold;
};

/// (keys): for each line, the i64 positions of its first `keep` keys in sorted order, as
/// [outer, keep, inner]. Equal keys keep their order, and NaN is larger than any number.
struct Sort {
  Lines lines;
  Expr keep;  ///< At most the length.
  bool descending = false;
};

/// (values): binds each of the operation's symbols to an i64 element, brought within 2^48 of 0.
struct ReadSizes {
  /// What fails if one is negative, unless they may be.
  std::optional<int> check;
};

/// (captures...): runs the first of two bodies if the condition holds, and otherwise the second.
/// Their inputs are the operands, and their outputs the results.
struct Branch {
  Expr condition;  ///< On sizes.
};

/// (initial..., captures...): runs its body at most `trips` times. The body's inputs are the state
/// and the captures. Its outputs are the next state, then a slice of each stacked result, and
/// then, if it may stop, an i64 that is 0 to do so. The results are the last state and the stacks.
struct Loop {
  Expr trips;      ///< Not negative.
  Expr iteration;  ///< A symbol, from 0.
  int carried = 0;
  /// If so, its last symbol is the length of any stacks, which have room for all the trips.
  bool may_stop = false;
  /// The shapes of the initial state. Where the body's input has a symbol of the loop's own
  /// instead, that size may change from one iteration to the next.
  std::vector<Shape> initial_shapes;
};

struct Operation {
  std::variant<Scatter, Scan, Sort, ReadSizes, Branch, Loop> kind;
  Tensors operands;
  /// Closed graphs: they read only their inputs and constants, but see every symbol bound outside.
  std::vector<Graph> bodies;
  /// The symbols that it binds. Those of a branch or a loop are sizes of its results.
  Exprs symbols;
  Tensors results;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  /// Whether the host carries it out, rather than kernels.
  bool is_control() const { return as<ReadSizes>() || as<Branch>() || as<Loop>(); }
};

/// Null unless the tensor is a Result.
inline const Operation* operation_of(Tensor tensor) { return tensor.node().operation; }

/// The same operation on other operands and bodies, with new results like the old.
const Operation& with_operands(const Operation& operation, Tensors operands,
                               std::vector<Graph> bodies);

/// The tensors that are wanted whole and in order: the outputs, and the operands of operations.
Tensors exposed_tensors(const Graph& graph);

/// `rows` is i64, and `values` has the same number of elements for each of them.
Tensor scatter(Tensor base, Tensor rows, Tensor values, Expr width, std::optional<Op> op,
               Tensor kept = {});
/// Likewise, and also the previous values.
Tensors scatter_with_previous(Tensor base, Tensor rows, Tensor values, Expr width, Op op);
/// The components have one shape, and so have the results.
Tensors scan(const Tensors& components, int axis, const Exprs& identity, const Combiner& combiner);
Tensor argsort(Tensor keys, int axis, Expr keep, bool descending);

/// New symbols for the elements of an integer tensor of fixed shape. Unless they may be negative,
/// the run fails if one is.
Exprs read_sizes(Tensor values, const std::string& name, int64_t hint,
                 bool may_be_negative = false);

/// Thrown by `branch` and `loop` if a value's rank depends on the way taken.
class RankVaries : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};
/// Thrown by `loop` if a slice's shape depends on the iteration.
class SliceVaries : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};

/// The results of `then` or of `otherwise`, by a bool that is made of sizes or reads tensors at
/// literal subscripts. Both may use any existing tensor, and must agree in types and ranks; sizes
/// that differ become new symbols. What they require of sizes is required only where they run.
/// One that throws a ModelError fails the runs that take it, with that message.
Tensors branch(Context& context, Expr condition, const std::function<Tensors()>& then,
               const std::function<Tensors()>& otherwise);

struct Iteration {
  Tensors next;
  /// To be stacked along a new first axis. Their shapes cannot depend on the iteration.
  Tensors slices;
  /// If defined, a bool as in `branch`: whether to go on. Stacks still take memory for all trips.
  Expr proceed;
};
/// The last state, then the stacks. `trips` is a size, and may be as large as 2^48. The state keeps
/// its types and ranks. `body` is called again, with new symbols, if it changes a size.
Tensors loop(Context& context, Expr trips, const Tensors& initial,
             const std::function<Iteration(Expr iteration, const Tensors& state)>& body);

}  // namespace plait::ir
