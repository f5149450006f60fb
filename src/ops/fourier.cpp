// A short transform is a product with a matrix of roots of unity, and a long one splits into short
// ones, as Cooley and Tukey's does: when compiling if its length is fixed, and otherwise in a loop.
// A length with a large prime factor becomes a convolution of an easier length, as Bluestein's
// does. Angles are reduced exactly, so a root is as accurate at any length.
#include "ops/fourier.hpp"

#include <cmath>
#include <numbers>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/known.hpp"
#include "ops/ops.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;

/// The longest transform that has a matrix: 4 MB of f32 for a complex signal.
constexpr int64_t kMaxTabulated = 512;
/// The longest part of a longer one that is not worth splitting again.
constexpr int64_t kLongestPart = 96;
/// The largest factor that a loop takes out in one step.
constexpr int64_t kLargestFactor = 16;
constexpr int64_t kTypicalLength = 4096;
/// Every length is below 2 to this power.
constexpr int kLengthBits = 32;

/// The roots of unity of one order, clockwise unless `inverse`.
struct Roots {
  Expr order;
  DType dtype;
  bool inverse;

  /// What multiplying by a root takes from one part of a number to another. It is exact at quarter
  /// turns.
  Expr entry(Expr power, Expr from, Expr to) const {
    const Expr quarter = cast(DType::F64, order);
    const Expr angle = cast(DType::F64, (inverse ? -4 : 4) * power + (to - from) * order);
    const Expr reduced = angle - 4.0 * quarter * round(angle / (4.0 * quarter));
    const Expr complement = (quarter - abs(reduced)) / quarter * (std::numbers::pi / 2);
    return cast(dtype, sin(order.is_literal() ? complement : cast(dtype, complement)));
  }
};

/// Both parts of a number.
struct Complex {
  Expr real;
  Expr imaginary;

  Expr part(Expr which) const { return select(which < 1, real, imaginary); }
  Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

/// The number at a position of [..., parts], or 0 where the guard fails.
Complex number_at(Tensor x, const Exprs& at, Expr guard = ir::boolean(true)) {
  const auto part = [&](int which) {
    return read(x, joined(at, {which}), guard & (which < shape_of(x).back()),
                ir::literal(x.dtype(), 0));
  };
  return {part(0), part(1)};
}

Shape batch_of(Tensor x) { return take(shape_of(x), x.rank() - 2); }
Expr length_of(Tensor x) { return shape_of(x)[x.rank() - 2]; }

/// Multiplies each line of [..., n, parts] by a matrix of roots.
Tensor by_matrix(Tensor x, Expr bins, bool inverse) {
  Context& context = x.context();
  const size_t at = x.rank() - 2;
  const Shape line = drop(shape_of(x), at);
  const Roots roots{line[0], x.dtype(), inverse};
  const Tensor table = compute(context, {line[0], 2, 2},
                               [&](const Exprs& i) { return roots.entry(i[0], i[1], i[2]); });
  const Tensor matrix = compute(context, joined(line, {2 * bins}), [&](const Exprs& i) {
    return table({i[0] * (i[2] / 2) % line[0], i[1], i[2] % 2});
  });
  const Tensor sums = compute(context, joined(batch_of(x), {2 * bins}), [&](const Exprs& i) {
    return sum(context, line, [&](const Exprs& j) {
      return x(joined(take(i, at), j)) * matrix(joined(j, {i.back()}));
    });
  });
  return reshape(sums, joined(batch_of(x), {bins, 2}));
}

/// The largest factor that is at most the square root; 1 for a prime.
int64_t middle_factor(int64_t n) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(n)));
  while (n % factor != 0) --factor;
  return factor;
}

Tensor transform_part(Tensor x, Expr bins, bool inverse);

/// Sample `j * columns + c` goes to bin `r + rows * k` by a transform over j, a turn of `r * c`
/// steps, and a transform over c.
Tensor by_halves(Tensor x, Expr bins, bool inverse, Expr rows, Expr columns) {
  Context& context = x.context();
  const size_t at = x.rank() - 2;
  const Shape batch = batch_of(x);
  const Tensor strided =
      compute(context, joined(batch, {columns, rows, x.shape().back()}), [&](const Exprs& i) {
        return x(joined(take(i, at), {i[at + 1] * columns + i[at], i.back()}));
      });
  const Tensor first = transform_part(strided, rows, inverse);
  const Roots roots{rows * columns, x.dtype(), inverse};
  const Tensor turns = compute(context, {rows, columns, 2, 2}, [&](const Exprs& i) {
    return roots.entry(i[0] * i[1], i[2], i[3]);
  });
  const Tensor turned = compute(context, joined(batch, {rows, columns, 2}), [&](const Exprs& i) {
    const auto term = [&](int part) {
      return first(joined(take(i, at), {i[at + 1], i[at], part})) *
             turns({i[at], i[at + 1], part, i.back()});
    };
    return term(0) + term(1);
  });
  const Tensor second = transform_part(turned, ceil_div(bins, rows), inverse);
  return compute(context, joined(batch, {bins, 2}), [&](const Exprs& i) {
    return second(joined(take(i, at), {i[at] % rows, i[at] / rows, i.back()}));
  });
}

Tensor transform_part(Tensor x, Expr bins, bool inverse) {
  const int64_t n = length_of(x).bits();
  const int64_t rows = n > kLongestPart ? middle_factor(n) : 1;
  return rows > 1 ? by_halves(x, bins, inverse, rows, n / rows) : fft(x, bins, inverse);
}

/// The largest factor of `n` that the loop takes, and that leaves nothing or no less than itself;
/// failing that, any.
Expr next_factor(Context& context, Expr n) {
  constexpr int64_t kPreferred = 2 * kLargestFactor;
  const Expr best = reduce(context, Op::Max, {kLargestFactor}, [&](const Exprs& k) {
    const Expr d = k[0] + 1;
    const Expr is_even = (1 < d) & ((d * d <= n) | eq(d, n));
    return cast(DType::I64, select(eq(n % d, 0), select(is_even, kPreferred + d, d), 1));
  });
  return full(context, {}, best % kPreferred)({});
}

/// Takes one factor out of the samples that are left, and makes it the last digit of the bins, so
/// that each step reads and writes runs of memory. The state is the numbers, as [lines, 2, samples
/// and earlier digits, last digit], and where among those digits each bin so far is.
ir::Iteration take_factor(const Tensors& state, Expr n, bool inverse) {
  const Tensor x = state[0];
  Context& context = x.context();
  const Expr done = product(state[1].shape());
  const Expr chosen = next_factor(context, n / done);
  const Tensor both = compute(context, {2}, [&](const Exprs& i) {
    return select(i[0] < 1, chosen, cast(DType::I64, n) / chosen);
  });
  const Exprs sizes = read_sizes(both, "factor", kTypicalLength);
  const Expr factor = min(sizes[0], kLargestFactor);
  const Expr rows = sizes[1];

  // The real parts of as many bins as any factor has, and then the imaginary ones.
  const Tensor matrix = compute(context, {2, factor, 2 * kLargestFactor}, [&](const Exprs& i) {
    const Expr part = select(i[2] < kLargestFactor, 0, 1);
    const Expr bin = i[2] - part * kLargestFactor;
    return Roots{factor, x.dtype(), inverse}.entry(i[1] * bin, i[0], part);
  });
  const Tensor sums = compute(context, {x.dim(0), rows, matrix.dim(2)}, [&](const Exprs& i) {
    return sum(context, {2, factor}, [&](const Exprs& j) {
      return x(joined({i[0], j[0]}, unflatten(j[1] * rows + i[1], drop(x.shape(), 2)))) *
             matrix(joined(j, {i[2]}));
    });
  });
  const Tensor turns = compute(context, {2, rows / done, factor}, [&](const Exprs& i) {
    return Roots{n, x.dtype(), inverse}.entry(i[1] * i[2] * done, 0, i[0]);
  });
  const Tensor turned = compute(context, {x.dim(0), 2, rows, factor}, [&](const Exprs& i) {
    const Complex bin{sums({i[0], i[2], i[3]}), sums({i[0], i[2], kLargestFactor + i[3]})};
    const Expr sample = i[2] / done;
    return (bin * Complex{turns({0, sample, i[3]}), turns({1, sample, i[3]})}).part(i[1]);
  });
  const Tensor places = compute(context, {factor, done}, [&](const Exprs& i) {
    return cast(kIndex, state[1](unflatten(i[1], state[1].shape()))) * factor + i[0];
  });
  return {.next = {turned, places}, .proceed = rows > done};
}

/// For an open length whose prime factors are all small.
Tensor by_loop(Tensor x, Expr bins, bool inverse) {
  Context& context = x.context();
  const Shape batch = batch_of(x);
  const Expr n = length_of(x);
  const Tensor apart = compute(context, {product(batch), 2, n, 1}, [&](const Exprs& i) {
    return number_at(x, joined(unflatten(i[0], batch), {i[2]})).part(i[1]);
  });
  const Tensors last =
      ir::loop(context, kLengthBits, {apart, full(context, {1, 1}, 0)},
               [&](Expr, const Tensors& state) { return take_factor(state, n, inverse); });
  const size_t at = batch.size();
  return compute(context, joined(batch, {bins, 2}), [&](const Exprs& i) {
    const Expr place = cast(kIndex, last[1](unflatten(i[at], last[1].shape())));
    const Expr value = last[0](joined({flatten(take(i, at), batch), i.back()},
                                      unflatten(place, drop(last[0].shape(), 2))));
    const Expr is_real = eq(shape_of(x).back(), 1) & eq(2 * i[at], n);
    return select(is_real & (i.back() > 0), ir::literal(x.dtype(), 0), value);
  });
}

/// Whether `n` is a product of factors that the loop takes.
Expr has_small_factors(Context& context, Expr n) {
  Exprs rows;
  for (int64_t prime = 2; prime <= kLargestFactor; ++prime) {
    if (middle_factor(prime) > 1) continue;
    for (int64_t power = prime; power < int64_t{1} << kLengthBits; power *= prime)
      append(rows, Exprs{power, prime});
  }
  const Tensor powers = from_elements(context, DType::I64, {std::ssize(rows) / 2, 2}, rows);
  const Expr whole = cast(DType::I64, n);
  const Expr divisor = reduce(context, Op::Mul, {powers.dim(0)}, [&](const Exprs& k) {
    return select(eq(whole % powers({k[0], 0}), 0), powers({k[0], 1}), 1);
  });
  return eq(full(context, {}, divisor)({}), whole);
}

/// A length of at least `least`, and at most an eighth more, that is a small factor times a power
/// of two.
Expr easy_length(Context& context, Expr least) {
  const auto rounded_up = [&](Expr bits) {
    const Expr factor = ((cast(DType::I64, least) - 1) >> cast(DType::I64, bits)) + 1;
    return select(factor <= kLargestFactor, factor << cast(DType::I64, bits),
                  ir::highest(DType::I64));
  };
  if (least.is_literal()) {
    Expr length = rounded_up(0);
    for (int bits = 1; bits < kLengthBits; ++bits) length = min(length, rounded_up(bits));
    return cast(kIndex, length);
  }
  const Expr length =
      reduce(context, Op::Min, {kLengthBits}, [&](const Exprs& k) { return rounded_up(k[0]); });
  return read_sizes(full(context, {}, length), "length", ir::hinted(least))[0];
}

/// As `j * k` is half of `j^2 + k^2 - (k - j)^2`, a transform is a convolution with a chirp,
/// between two products with its conjugate.
Tensor by_convolution(Tensor x, Expr bins, bool inverse) {
  Context& context = x.context();
  const size_t at = x.rank() - 2;
  const Shape batch = batch_of(x);
  const Expr n = length_of(x);
  const Expr length = easy_length(context, n + bins - 1);
  const auto transform = length.is_literal() ? fft : by_loop;
  const auto numbers = [&](const Shape& shape, const std::function<Complex(const Exprs&)>& number) {
    return compute(context, joined(shape, {2}),
                   [&](const Exprs& i) { return number(take(i, shape.size())).part(i.back()); });
  };

  const Tensor chirp = compute(context, {n, 2}, [&](const Exprs& i) {
    return Roots{2 * n, x.dtype(), inverse}.entry(i[0] * i[0] % (2 * n), 0, i[1]);
  });
  const Tensor filter = numbers({length}, [&](const Exprs& i) {
    const Expr lag = select(i[0] < bins, i[0], length - i[0]);
    const auto [real, imaginary] = number_at(chirp, {lag}, lag < n);
    return Complex{real / cast(x.dtype(), length), -imaginary / cast(x.dtype(), length)};
  });
  const Tensor signal = numbers(joined(batch, {length}), [&](const Exprs& i) {
    return number_at(x, i, i[at] < n) * number_at(chirp, {i[at]}, i[at] < n);
  });
  const Tensor response = transform(filter, length, false);
  const Tensor spectrum = transform(signal, length, false);
  const Tensor filtered = numbers(joined(batch, {length}), [&](const Exprs& i) {
    return number_at(spectrum, i) * number_at(response, {i[at]});
  });
  const Tensor convolved = transform(filtered, bins, true);

  // The first bin and the middle one only add and subtract, and stay as exact as such sums are.
  const Tensor sums = compute(context, joined(batch, {2, 2}), [&](const Exprs& i) {
    return sum(context, {n}, [&](const Exprs& j) {
      const Expr term = number_at(x, joined(take(i, at), j)).part(i.back());
      return select(eq(i[at] * j[0] % 2, 0), term, -term);
    });
  });
  return compute(context, joined(batch, {bins, 2}), [&](const Exprs& i) {
    const Complex bin = number_at(convolved, take(i, at + 1)) * number_at(chirp, {i[at]});
    return select(eq(i[at], 0), sums(replaced(i, at, 0)),
                  select(eq(2 * i[at], n), sums(replaced(i, at, 1)), bin.part(i.back())));
  });
}

}  // namespace

Tensor fft(Tensor x, Expr bins, bool inverse) {
  const Expr n = length_of(x);
  if (proves(n <= kMaxTabulated)) return by_matrix(x, bins, inverse);
  if (n.is_literal()) {
    const int64_t rows = middle_factor(n.bits());
    return rows > 1 ? by_halves(x, bins, inverse, rows, n / rows)
                    : by_convolution(x, bins, inverse);
  }
  return ir::branch(
      x.context(), has_small_factors(x.context(), n),
      [&] { return Tensors{by_loop(x, bins, inverse)}; },
      [&] { return Tensors{by_convolution(x, bins, inverse)}; })[0];
}

}  // namespace plait::ops
