#include "compile/random_graph.hpp"

#include <algorithm>
#include <numeric>

#include "base/support.hpp"
#include "compile/harness.hpp"
#include "ir/algebra.hpp"

namespace plait::testing {

using namespace ir;

namespace {

class Generator {
 public:
  explicit Generator(uint64_t seed)
      : random_(seed), symbols_{builder_.symbol("m"), builder_.symbol("n", 1 + 63 * below(2))} {}

  Graph formula() {
    const Shape shape = random_shape();
    std::vector<Tensor> inputs;
    for (DType dtype :
         {DType::F32, DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool}) {
      inputs.push_back(builder_.input(inputs.empty() ? shape : some_axes(shape), dtype));
    }
    return builder_.finish({define(context(), shape, [&](const Exprs& i) {
      Exprs exact = mapped(inputs, [&](Tensor input) { return input(i); });
      for (int step = 0; step < 12; ++step) exact.push_back(exact_operation(exact));
      return below(2) == 0 ? exact.back()
                           : smooth(cast(DType::F32, exact.back()), cast(DType::F32, pick(exact)));
    })});
  }

  Graph graph() {
    builder_.input({symbols_[0], symbols_[1]});
    made_.push_back(builder_.input(random_shape()));
    for (int steps = 2 + below(7); steps > 0; --steps) {
      const Tensor x = below(4) == 0 ? pick(made_) : made_.back();
      const Tensor y = x.rank() == 0 ? map(x) : operation(x);
      if (y.rank() <= 5 && value_of(product(y.shape()), [](Expr) { return 40; }) < 400'000)
        made_.push_back(y);
    }
    std::vector<Tensor> outputs{made_.back()};
    if (below(3) == 0) outputs.push_back(pick(made_));
    return builder_.finish(outputs);
  }

 private:
  Context& context() const { return builder_.context(); }
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }

  int64_t ragged() { return pick<int64_t>({1, 2, 3, 5, 7, 8, 12, 16, 17, 24, 33, 48, 67}); }

  Shape random_shape() {
    Shape shape(1 + below(4));
    for (Expr& size : shape)
      size = below(4) == 0 ? pick(symbols_) : Expr(shape.size() > 3 ? 1 + below(18) : ragged());
    return shape;
  }

  /// `shape`, with some sizes made 1.
  Shape some_axes(Shape shape) {
    for (Expr& size : shape) {
      if (below(3) == 0) size = 1;
    }
    return shape;
  }

  /// One that gives the same bits however it is compiled, on multiples of 1/8.
  Expr exact_operation(const Exprs& operands) {
    const Expr a = operands[operands.size() - 1 - below(std::min<size_t>(operands.size(), 4))];
    const Expr b = cast(a.dtype(), pick(operands));
    switch (below(6)) {
      case 0:
        return cast(pick<DType>({DType::F32, DType::F64, DType::I8, DType::I32, DType::I64,
                                 DType::U16, DType::Bool}),
                    a);
      case 1: return select(cast(DType::Bool, pick(operands)), a, b);
      case 2: return apply(pick<Op>({Op::Lt, Op::Le, Op::Eq}), {a, b});
      default: break;
    }
    if (a.type().is_bool()) return apply(pick<Op>({Op::And, Op::Or, Op::Xor}), {a, b});
    if (!a.type().is_float()) {
      return apply(pick<Op>({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::Min, Op::Max, Op::And,
                             Op::Xor, Op::Shl, Op::Shr}),
                   {a, b});
    }
    if (below(2) == 0) return apply(pick<Op>({Op::Add, Op::Sub, Op::Min, Op::Max}), {a, b});
    return apply(pick<Op>({Op::Neg, Op::Abs, Op::Floor, Op::Ceil, Op::Round}), {a});
  }

  /// One that does not magnify its operands' rounding.
  Expr smooth(Expr a, Expr b) {
    switch (below(9)) {
      case 0: return a + b;
      case 1: return a * tanh(b * 0.1);
      case 2: return max(a, b);
      case 3: return exp(-abs(a) * 0.1) - b;
      case 4: return a / (abs(b) + 4.0);
      case 5: return sqrt(abs(a) + 1.0) + erf(b * 0.05);
      case 6: return log(abs(a) + 2.0) + b;
      case 7: return max(a, 0.0);
      default: return a - b * 0.5;
    }
  }

  static Exprs with(Exprs items, int position, Expr item) {
    items[position] = item;
    return items;
  }
  static Exprs without(Exprs items, int position) {
    items.erase(items.begin() + position);
    return items;
  }
  static Exprs inserted(Exprs items, int position, Expr item) {
    items.insert(items.begin() + position, item);
    return items;
  }

  /// Weights if the shape is fixed, or else an input if it can be one, or else a ramp.
  Tensor partner(const Shape& shape) {
    if (below(4) > 0 && std::ranges::all_of(shape, &Expr::is_literal))
      return builder_.weights(mapped(shape, [](Expr size) { return size.bits(); }));
    if (std::ranges::all_of(shape, [](Expr size) { return size.args().empty(); }))
      return builder_.input(shape);
    return define(context(), shape,
                  [&](const Exprs& i) { return cast(DType::F32, flatten(i, shape) % 5) - 2.0; });
  }

  Tensor operation(Tensor x) {
    const int axis = below(x.rank());
    switch (below(14)) {
      case 0: return transpose(x);
      case 1: return reshape(x, axis);
      case 2: return slice(x, axis);
      case 3: return pad(x, axis);
      case 4: return concat(x, axis);
      case 5: return fold(x, axis);
      case 6: return normalise(x, axis);
      case 7: return window(below(2) == 0 ? pad(x, axis) : x, axis);
      case 8:
      case 9: return contract(x, axis);
      case 10: return convolve(pad(x, axis), axis);
      default: return map(x);
    }
  }

  Tensor map(Tensor x) {
    const std::vector<Tensor> alike =
        filtered(made_, [&](Tensor t) { return t.shape() == x.shape(); });
    const Tensor y = below(2) == 0 ? pick(alike) : partner(some_axes(x.shape()));
    return define(context(), x.shape(), [&](const Exprs& i) { return smooth(x(i), y(i)); });
  }

  Tensor transpose(Tensor x) {
    std::vector<int> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = x.rank(); i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    return define(context(), mapped(order, [&](int axis) { return x.dim(axis); }),
                  [&](const Exprs& i) {
                    Exprs source(i.size());
                    for (size_t axis = 0; axis < i.size(); ++axis) source[order[axis]] = i[axis];
                    return x(source);
                  });
  }

  Tensor reshape(Tensor x, int axis) {
    Shape shape = x.shape();
    const Expr factor = 2 + below(3);
    if (const auto rest = exact_quotient(shape[axis], factor)) {
      shape = below(2) == 0 ? inserted(with(shape, axis, *rest), axis, factor)
                            : inserted(with(shape, axis, factor), axis, *rest);
    } else if (axis > 0) {
      shape = without(with(shape, axis - 1, shape[axis - 1] * shape[axis]), axis);
    } else {
      std::ranges::reverse(shape);
    }
    return define(context(), shape,
                  [&](const Exprs& i) { return x(unflatten(flatten(i, shape), x.shape())); });
  }

  Tensor slice(Tensor x, int axis) {
    const int start = below(3);
    const int step = 1 + below(2);
    const bool backwards = below(3) == 0;
    return define(context(), with(x.shape(), axis, ceil_div(max(x.dim(axis) - start, 0), step)),
                  [&](const Exprs& i) {
                    const Expr index = i[axis] * step + start;
                    return x(with(i, axis, backwards ? x.dim(axis) - 1 - index : index));
                  });
  }

  static Expr shifted(Tensor x, const Exprs& i, int axis, Expr by, Expr fill) {
    const Expr index = i[axis] - by;
    return read(x, with(i, axis, index), (index >= 0) & (index < x.dim(axis)), fill);
  }

  Tensor pad(Tensor x, int axis) {
    const int before = below(3);
    return define(context(), with(x.shape(), axis, x.dim(axis) + 2),
                  [&](const Exprs& i) { return shifted(x, i, axis, before, 0.5); });
  }

  Tensor concat(Tensor x, int axis) {
    const Tensor y =
        below(2) == 0
            ? map(x)
            : partner(with(x.shape(), axis, below(2) == 0 ? pick(symbols_) : Expr(ragged())));
    return define(context(), with(x.shape(), axis, x.dim(axis) + y.dim(axis)), [&](const Exprs& i) {
      return select(i[axis] < x.dim(axis), shifted(x, i, axis, 0, 0),
                    shifted(y, i, axis, x.dim(axis), 0));
    });
  }

  Tensor fold(Tensor x, int axis) {
    const bool sums = below(2) == 0;
    return define(context(), without(x.shape(), axis), [&](const Exprs& i) {
      const auto element = [&](const Exprs& k) { return x(inserted(i, axis, k[0])); };
      if (sums) return sum(context(), {x.dim(axis)}, element) * 0.125;
      // The largest and the smallest together, as a tuple.
      const auto both = [](const Exprs& a, const Exprs& b) {
        return Exprs{max(a[0], b[0]), min(a[1], b[1])};
      };
      const Exprs ends =
          reduce_tuple(context(), {x.dim(axis)}, {-9.0, 9.0}, both,
                       [&](const Exprs& k) { return Exprs{element(k), element(k)}; });
      return ends[0] - ends[1];
    });
  }

  Tensor normalise(Tensor x, int axis) {
    const Tensor total = fold(x, axis);
    return define(context(), x.shape(),
                  [&](const Exprs& i) { return smooth(x(i), total(without(i, axis))); });
  }

  Tensor window(Tensor x, int axis) {
    const int taps = 2 + below(3);
    const int step = 1 + below(2);
    const Op op = pick<Op>({Op::Add, Op::Max});
    return define(context(), with(x.shape(), axis, max((x.dim(axis) - taps) / step + 1, 0)),
                  [&](const Exprs& i) {
                    return reduce(context(), op, {taps}, [&](const Exprs& k) {
                      return x(with(i, axis, i[axis] * step + k[0]));
                    });
                  });
  }

  Tensor contract(Tensor x, int axis) {
    const Expr columns = below(5) == 0 ? pick(symbols_) : Expr(ragged());
    const bool is_batched = axis > 0 && below(3) == 0;
    const Tensor w = partner({is_batched ? x.dim(0) : 1, x.dim(axis), columns});
    return define(context(), with(x.shape(), axis, columns), [&](const Exprs& i) {
      return sum(context(), {x.dim(axis)},
                 [&](const Exprs& k) {
                   return x(with(i, axis, k[0])) * w({i[0], k[0], i[axis]});
                 }) *
             0.125;
    });
  }

  /// Along `axis`, with the next axis as channels.
  Tensor convolve(Tensor x, int axis) {
    if (x.rank() < 2) return x;
    const int channel = (axis + 1) % x.rank();
    const int step = 1 + below(2);
    const Tensor w = partner({ragged(), x.dim(channel), 3});
    const Shape shape =
        with(with(x.shape(), channel, w.dim(0)), axis, max((x.dim(axis) - 3) / step + 1, 0));
    return define(context(), shape, [&](const Exprs& i) {
      return sum(context(), {x.dim(channel), 3},
                 [&](const Exprs& k) {
                   return x(with(with(i, channel, k[0]), axis, i[axis] * step + k[1])) *
                          w({i[channel], k[0], k[1]});
                 }) *
             0.125;
    });
  }

  std::mt19937_64 random_;
  GraphBuilder builder_;
  Exprs symbols_;
  std::vector<Tensor> made_;
};

}  // namespace

Graph random_formula(uint64_t seed) { return Generator(seed).formula(); }
Graph random_graph(uint64_t seed) { return Generator(seed).graph(); }

}  // namespace plait::testing
