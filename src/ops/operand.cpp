#include "ops/operand.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ops {
namespace {

using ir::Op;

bool cannot_be_one(Expr size) { return proves(ne(size, 1)); }

/// The condition that `size` is 1, on which a limit above 1 has no bearing.
Expr is_one(Expr size) {
  const bool is_limited = size.op() == Op::Min && proves(size.arg(1) > 1);
  return is_limited ? is_one(size.arg(0)) : eq(size, 1);
}

/// If `size` is min(whole, limit), the limit.
Expr limit_on(Expr size, Expr whole) {
  if (size.op() != Op::Min) return {};
  if (size.arg(0) == whole) return size.arg(1);
  return size.arg(1) == whole ? size.arg(0) : Expr();
}

/// Whether `size` came from broadcasting `part` against something.
bool is_broadcast_of(Expr size, Expr part) {
  if (size == part) return true;
  return size.op() == Op::Select && size.arg(0) == eq(size.arg(2), 1) &&
         (is_broadcast_of(size.arg(1), part) || is_broadcast_of(size.arg(2), part));
}

/// The result of broadcasting `size` against `other`, where that is sure to be `size`.
Expr dominant_size(Context& context, Expr size, Expr other, const std::string& message) {
  if (other.integer() == 1 || is_broadcast_of(size, other)) return size;
  // `other` is a table sliced to `size`. Where the table is too short, the sizes do not broadcast.
  const Expr limit = limit_on(other, size);
  if (limit.defined() && proves(limit > 1)) {
    context.require(size <= limit, message);
    return size;
  }
  if (cannot_be_one(size) && cannot_be_one(other)) {
    return require_equal(context, size, other, message);
  }
  // A table that is empty wins against a size of 1.
  if (limit.defined() && !context.expect(ne(size, 1) | ne(limit, 0), message)) return other;
  if (cannot_be_one(size) || limit.defined()) {
    context.require(eq(other, size) | eq(other, 1), message);
    return size;
  }
  return {};
}

Expr broadcast_size(Context& context, Expr a, Expr b, const std::string& message) {
  if (limit_on(a, b).defined()) std::swap(a, b);
  if (const Expr size = dominant_size(context, a, b, message); size.defined()) return size;
  if (const Expr size = dominant_size(context, b, a, message); size.defined()) return size;
  if (is_one(a) == is_one(b)) return require_equal(context, a, b, message);
  context.require(eq(a, b) | eq(a, 1) | eq(b, 1), message);
  return select(eq(a, 1), b, a);
}

}  // namespace

Tensor compute(Context& context, const Shape& shape, const Formula& formula) {
  return ir::define(context, valid_shape(context, shape), formula);
}

Shape valid_shape(Context& context, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail<UnsupportedError>("a tensor has {} axes, and the limit is {}", shape.size(), kMaxRank);
  }
  Shape sizes = mapped(shape, ir::simplify);
  int64_t count = 1;
  for (const Expr size : sizes) {
    if (!proves(size >= 0)) {
      context.require(size >= 0, fmt::format("the shape {} has a negative size", to_string(sizes)));
    }
    const int64_t least = std::max<int64_t>(range_of(size).low, 1);
    if (least > ir::kLargestSize / count) {
      fail<UnsupportedError>("the shape {} is too large: the limit is 2^48 elements",
                             to_string(sizes));
    }
    count *= least;
  }
  return sizes;
}

Shape shape_of(Tensor x) { return mapped(x.shape(), ir::simplify); }

std::string describe(Tensor x) {
  return fmt::format("{}{}", name_of(x.dtype()), to_string(shape_of(x)));
}

void require_type(Tensor x, Elements allowed, std::string_view role) {
  const auto expect = [&](bool holds, std::string_view kind) {
    if (!holds) fail<ModelError>("{} must hold {}, but is {}", role, kind, describe(x));
  };
  switch (allowed) {
    case Elements::Any: break;
    case Elements::Number: expect(x.dtype() != DType::Bool, "numbers"); break;
    case Elements::Float: expect(is_float(x.dtype()), "floats"); break;
    case Elements::Integer: expect(is_integer(x.dtype()), "integers"); break;
    case Elements::Bool: expect(x.dtype() == DType::Bool, "bools"); break;
  }
}

void require_same_type(const Tensors& tensors) {
  for (const Tensor x : tensors) {
    if (x.dtype() == tensors[0].dtype()) continue;
    fail<ModelError>("the operands must have one element type, but are {} and {}",
                     describe(tensors[0]), describe(x));
  }
}

void require_rank(Tensor x, int rank, std::string_view role) {
  if (x.rank() == rank) return;
  fail<ModelError>("{} must have rank {}, but is {}", role, rank, describe(x));
}

void require_min_rank(Tensor x, int rank, std::string_view role) {
  if (x.rank() >= rank) return;
  fail<ModelError>("{} must have rank {} or more, but is {}", role, rank, describe(x));
}

Expr require_equal(Context& context, Expr a, Expr b, const std::string& message) {
  context.require(eq(simplify(a), simplify(b)), message);
  a = simplify(a);
  b = simplify(b);
  return precedes(b, a) ? b : a;
}

void require_shape(Tensor x, const Shape& shape, std::string_view role) {
  const std::string message =
      fmt::format("{} must have the shape {}, but is {}", role, to_string(shape), describe(x));
  if (x.shape().size() != shape.size()) throw ModelError(message);
  for (int axis = 0; axis < x.rank(); ++axis) {
    require_equal(x.context(), x.dim(axis), shape[axis], message);
  }
}

Expr divide_evenly(Context& context, Expr size, Expr parts, std::string_view what) {
  size = simplify(size);
  parts = simplify(parts);
  if (parts.integer() != 0) {
    if (const auto quotient = exact_quotient(size, parts)) return *quotient;
  }
  const std::string message =
      fmt::format("{} ({}) must be a multiple of {}", what, to_string(size), to_string(parts));
  context.require(parts > 0, message);
  const Expr quotient = size / parts;
  context.require(eq(size % parts, 0), message);
  return quotient;
}

Expr item(Tensor x, std::string_view role) {
  if (product(shape_of(x)).integer() != 1) {
    fail<ModelError>("{} must have one element, but is {}", role, describe(x));
  }
  return x(Exprs(x.rank(), 0));
}

int normalize_axis(int64_t axis, int rank) {
  if (rank == 0) fail<ModelError>("axis {} is out of range: a scalar has no axes", axis);
  if (axis < -rank || axis >= rank) {
    fail<ModelError>("axis {} is out of range: for rank {}, it must be from {} to {}", axis, rank,
                     -rank, rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> normalize_axes(const Ints& axes, int rank) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (contains(result, axis)) {
      fail<ModelError>("the axes {} name axis {} twice, and must all differ", shape_text(axes),
                       axis);
    }
    result.push_back(axis);
  }
  return result;
}

Ints axis_range(int begin, int end) {
  Ints axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Shape broadcast_shapes(Context& context, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr left = simplify(a[a.size() - back]);
    const Expr right = simplify(b[b.size() - back]);
    if (left == right) continue;
    result[result.size() - back] = broadcast_size(
        context, left, right,
        fmt::format("the shapes {} and {} do not broadcast: {} and {} must be equal, or one be 1",
                    to_string(a), to_string(b), to_string(left), to_string(right)));
  }
  return mapped(result, ir::simplify);
}

void require_broadcasts_to(Tensor x, const Shape& shape, std::string_view role) {
  const std::string message =
      fmt::format("{} must broadcast to {}, but is {}", role, to_string(shape), describe(x));
  if (x.shape().size() > shape.size()) throw ModelError(message);
  const Shape target = drop(shape, shape.size() - x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr size = simplify(x.dim(axis));
    x.context().require(eq(size, simplify(target[axis])) | eq(size, 1), message);
  }
}

Exprs broadcast_indices(const Shape& from, const Shape& to, const Exprs& at) {
  const size_t added = to.size() - from.size();
  Exprs indices = drop(at, added);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Expr size = simplify(from[axis]);
    if (size == simplify(to[added + axis]) || cannot_be_one(size)) continue;
    indices[axis] = size.integer() == 1 ? Expr(0) : min(indices[axis], size - 1);
  }
  return indices;
}

}  // namespace plait::ops
