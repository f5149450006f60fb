// The graph: tensors defined by index formulas.
//
// A tensor is immutable and refers only to older ones, so a graph is just its inputs and outputs,
// and the order of creation is a topological order. Every tensor is stored row-major.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/context.hpp"
#include "ir/expr.hpp"

namespace plait::ir {

using Shape = Exprs;

struct Method;
struct Operation;

/// For a Result, see operation.hpp.
enum class TensorKind : uint8_t { Input, Constant, Compute, Result };

/// What a tensor is to the user. It has no bearing on the tensor's value.
struct Label {
  std::string name;          ///< In the model; empty if it has none.
  std::vector<int> origins;  ///< Positions in Context::origins(), ascending.
  /// Where known, the same value in terms of the unoptimized graph, over this tensor's axes.
  Expr meaning;
};

class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const TensorNode* node) : node_(node) {}

  bool defined() const { return node_ != nullptr; }
  bool operator==(const Tensor&) const = default;

  const TensorNode& node() const { return *node_; }
  Context& context() const;
  int id() const;
  TensorKind kind() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  Expr dim(int axis) const { return shape()[axis]; }
  /// One variable per dimension, from Context::shared_axis.
  const Exprs& axes() const;
  /// A Compute tensor's element at `axes()`.
  Expr body() const;
  /// A Constant's elements.
  const Array& data() const;
  /// The tensors that its formula reads or its operation takes, each once.
  const std::vector<Tensor>& operands() const;
  /// Whether its shape and elements are known without running the program.
  bool is_constant() const;
  Label& label() const;
  /// How its sum of products is to be computed, once a pass has decided that: see contraction.hpp.
  std::shared_ptr<const Method>& method() const;

  /// The element at `indices`, which must be in range.
  Expr operator()(const Exprs& indices) const;

 private:
  const TensorNode* node_ = nullptr;
};

struct TensorNode {
  TensorKind kind = TensorKind::Input;
  DType dtype = DType::F32;
  Shape shape;
  Exprs axes;
  Expr body;
  Array data;
  const Operation* operation = nullptr;
  std::vector<Tensor> operands;
  bool is_constant = false;
  mutable Label label;
  mutable std::shared_ptr<const Method> method;
  int id = 0;
  Context* context = nullptr;
};

inline Context& Tensor::context() const { return *node_->context; }
inline int Tensor::id() const { return node_->id; }
inline TensorKind Tensor::kind() const { return node_->kind; }
inline DType Tensor::dtype() const { return node_->dtype; }
inline const Shape& Tensor::shape() const { return node_->shape; }
inline const Exprs& Tensor::axes() const { return node_->axes; }
inline Expr Tensor::body() const { return node_->body; }
inline const Array& Tensor::data() const { return node_->data; }
inline const std::vector<Tensor>& Tensor::operands() const { return node_->operands; }
inline bool Tensor::is_constant() const { return node_->is_constant; }
inline Label& Tensor::label() const { return node_->label; }
inline std::shared_ptr<const Method>& Tensor::method() const { return node_->method; }

/// Each size of a model's input is a literal or a symbol.
Tensor input(Context& context, std::string name, DType dtype, Shape shape);
Tensor constant(Context& context, Array data);
/// For the IR's own use.
Tensor result_of(const Operation& operation, DType dtype, Shape shape);
/// `y[i...] = formula(i...)`. The formula runs once. An index result is stored as i64.
Tensor define(Context& context, Shape shape, const std::function<Expr(const Exprs&)>& formula);

/// The inverse of `literal_at`, for a literal of the array's type.
void store_literal(const Array& array, int64_t position, Expr literal);

// Reads.

/// The element at `indices` where `guard` holds, and `fill` elsewhere. The indices need be in range
/// only where the guard holds. Known elements of constants become literals.
Expr read(Tensor tensor, const Exprs& indices, Expr guard, Expr fill);
inline Tensor tensor_of(Expr read) { return Tensor(read.node().tensor); }
inline Expr guard_of(Expr read) { return read.arg(0); }
inline Expr fill_of(Expr read) { return read.arg(1); }
inline Exprs indices_of(Expr read) { return {read.args().begin() + 2, read.args().end()}; }
inline bool is_plain_read(Expr e) { return e.op() == Op::Read && guard_of(e).is_true(); }
/// Whether the tensor's whole formula is one read, as that of a view, a pad or a look-up is.
inline bool moves_elements(Tensor tensor) {
  return tensor.kind() == TensorKind::Compute && tensor.body().op() == Op::Read;
}
/// Whether a formula is one plain read, at subscripts that do not come from data.
bool is_view(Expr formula);
/// The distinct reads in `e`, including those inside subscripts and reductions.
Exprs reads_in(Expr e);
/// `e`, with each read going to the tensor that `successor` gives, which has the same shape.
Expr redirect_reads(Expr e, const std::function<Tensor(Tensor)>& successor);
/// The same value as a read of a Compute tensor, with the tensor's formula in place of the read.
Expr expand_read(Expr read);
/// The read that is all of a tensor's formula, but for a conversion between floats; or undefined.
Expr moved_element(Tensor tensor);

/// The row-major position of `indices`.
Expr flatten(const Exprs& indices, const Shape& shape);
/// The row-major position that a Read refers to.
inline Expr position_read(Expr read) { return flatten(indices_of(read), tensor_of(read).shape()); }
/// A Read as a Load, of the element at `position` from `pointer`.
inline Expr as_load(Expr read, Expr pointer, Expr position) {
  return load(pointer, position, guard_of(read), fill_of(read));
}
/// The inverse of `flatten`.
Exprs unflatten(Expr position, const Shape& shape);

// Reductions.

/// Folds a tuple of values over axes. The combiner must be associative and commutative, up to
/// rounding, and `identity` must leave a tuple unchanged.
struct Reduction {
  Exprs axes;
  Exprs values;
  Exprs identity;
  Exprs combiner;  ///< One per component, over Op::Operand leaves.
  int result = 0;  ///< The component that the expression stands for.

  /// The combiner, applied to two tuples.
  Exprs combine(const Exprs& left, const Exprs& right) const;
  /// Add, Mul, Min, Max, And or Or if that is all there is to the combiner; otherwise nothing.
  std::optional<Op> simple_op() const;
};

/// The parts of an Op::Reduce.
Reduction reduction_of(Expr reduce);
/// Likewise, were its operands `args`.
Reduction reduction_of(Expr reduce, const Exprs& args);
Expr reduce(const Reduction& reduction);
using Combiner = std::function<Exprs(const Exprs& left, const Exprs& right)>;
/// One expression for each component of the folded tuple.
Exprs reduce_tuple(Context& context, const Shape& extents, const Exprs& identity,
                   const Combiner& combiner, const std::function<Exprs(const Exprs&)>& values);
/// Folds one value with Add, Mul, Min, Max, And or Or.
Expr reduce(Context& context, Op op, const Shape& extents,
            const std::function<Expr(const Exprs&)>& value);
/// Whether the tensor's whole formula is one reduction.
inline bool is_reduction(Tensor tensor) {
  return tensor.kind() == TensorKind::Compute && tensor.body().op() == Op::Reduce;
}
/// The tensor's own axes and, if it is a reduction, those that it reduces over.
Exprs loop_axes(Tensor tensor);
/// The product of the axes' extents.
Expr volume(const Exprs& axes);
inline Expr sum(Context& context, const Shape& extents,
                const std::function<Expr(const Exprs&)>& value) {
  return reduce(context, Op::Add, extents, value);
}

/// A reduction with only an identity and a combiner, for tuples of the identity's types.
Reduction make_fold(Context& context, const Exprs& identity, const Combiner& combiner);

// Graphs.

struct Output {
  std::string name;
  Tensor tensor;
  /// The shape that the caller sees. The tensor holds the same elements in the same order.
  Shape shape;
};

struct Graph {
  std::shared_ptr<Context> context;
  std::vector<Tensor> inputs;
  std::vector<Output> outputs;
  /// Further Input tensors, which the program finds in its own blob of prepared constants.
  std::vector<Tensor> weights;

  /// A result of each operation that binds symbols. No read shows who needs those, so they all
  /// stay.
  std::vector<Tensor> binders;
  /// Selects the facts that it checks: see Context::enter_scope.
  int scope = 0;
  static constexpr int kNoFacts = -1;

  std::vector<Fact> facts() const;

  /// The tensors that the outputs and the binders need, operands first.
  std::vector<Tensor> tensors() const;
};

/// `roots` and all that they read, operands first.
std::vector<Tensor> reachable_from(const std::vector<Tensor>& roots);

}  // namespace plait::ir

template <>
struct std::hash<plait::ir::Tensor> {
  size_t operator()(const plait::ir::Tensor& tensor) const { return tensor.id(); }
};
