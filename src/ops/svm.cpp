#include "ops/svm.hpp"

#include <algorithm>
#include <numeric>

#include "ir/operation.hpp"
#include "ops/ops.hpp"
#include "ops/scalar.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

constexpr int kMostSweeps = 100;
constexpr double kTolerance = 0.005;

Expr subscript(Tensor list, Expr at) { return cast(ir::kIndex, list({at})); }

/// [rows, class, other class], from a value for each pair. `formula` is also told whether the class
/// is the pair's first. A class meets itself with the result 0.
Tensor by_classes(Tensor pairs, int64_t classes, const std::function<Expr(Expr, Expr)>& formula) {
  return compute(pairs.context(), {pairs.dim(0), classes, classes}, [&](const Exprs& i) {
    const Expr first = min(i[1], i[2]);
    const Expr pair = first * (2 * classes - first - 1) / 2 + max(i[1], i[2]) - first - 1;
    const Expr value = pairs({i[0], clamp(pair, 0, pairs.dim(1) - 1)});
    return select(eq(i[1], i[2]), 0, formula(value, i[1] < i[2]));
  });
}

Tensor dot_rows(Tensor a, Tensor b) { return sum(map(a, b, std::multiplies<>()), {1}); }

/// Improves each class's probability in turn, in the rows that are open. The state is `p` and `q
/// p`.
Tensors sweep(Tensor q, const Tensors& start, Tensor is_open) {
  Context& context = q.context();
  return ir::loop(context, q.dim(1), start, [&](Expr turn, const Tensors& state) {
    const Tensor level = dot_rows(state[0], state[1]);
    const Tensor change = compute(context, level.shape(), [&](const Exprs& i) {
      return select(is_open(i), (level(i) - state[1]({i[0], turn})) / q({i[0], turn, turn}), 0.0);
    });
    const auto moved = [&](Tensor from, const Formula& direction) {
      return compute(context, from.shape(), [&](const Exprs& i) {
        const Expr by = change({i[0], 0});
        return (from(i) + by * direction(i)) / (by + 1.0);
      });
    };
    return ir::Iteration{
        {moved(state[0], [&](const Exprs& i) { return cast(DType::F32, eq(i[1], turn)); }),
         moved(state[1], [&](const Exprs& i) { return q({i[0], turn, i[1]}); })}};
  });
}

}  // namespace

Tensor similarities(Tensor x, Tensor vectors, const SvmKernel& kernel) {
  using Kind = SvmKernel::Kind;
  Context& context = x.context();
  const Expr features =
      require_equal(context, x.dim(1), vectors.dim(1),
                    "the input must have as many features as the support vectors, but they are " +
                        describe(x) + " and " + describe(vectors));
  const Tensor sums = compute(context, {x.dim(0), vectors.dim(0)}, [&](const Exprs& i) {
    return ir::sum(context, {features}, [&](const Exprs& k) {
      const Expr a = x({i[0], k[0]});
      const Expr b = vectors({i[1], k[0]});
      return kernel.kind == Kind::Radial ? (a - b) * (a - b) : a * b;
    });
  });
  if (kernel.kind == Kind::Linear) return sums;
  return map(sums, [&](Expr total) {
    if (kernel.kind == Kind::Radial) return exp(total * -kernel.gamma);
    const Expr line = total * kernel.gamma + kernel.offset;
    return kernel.kind == Kind::Sigmoid ? tanh(line) : power(line, same_type(line, kernel.degree));
  });
}

Tensor contests(Tensor similar, Tensor coefficients, const Ints& counts) {
  Context& context = similar.context();
  const int64_t classes = std::ssize(counts);
  Ints bounds{0};
  std::partial_sum(counts.begin(), counts.end(), std::back_inserter(bounds));
  const Tensor starts = table(context, DType::I32, bounds);
  const Tensor support =
      compute(context, {similar.dim(0), classes, classes - 1}, [&](const Exprs& i) {
        return ir::sum(context, {std::ranges::max(counts)}, [&](const Exprs& k) {
          const Expr vector = subscript(starts, i[1]) + k[0];
          const Expr is_own = vector < subscript(starts, i[1] + 1);
          return ir::read(similar, {i[0], vector}, is_own, 0) *
                 ir::read(coefficients, {i[2], vector}, is_own, 0);
        });
      });

  Ints all_firsts;
  Ints all_seconds;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) {
      all_firsts.push_back(first);
      all_seconds.push_back(second);
    }
  }
  const Tensor firsts = table(context, DType::I32, all_firsts);
  const Tensor seconds = table(context, DType::I32, all_seconds);
  return compute(context, {similar.dim(0), firsts.dim(0)}, [&](const Exprs& i) {
    const Expr first = subscript(firsts, i[1]);
    const Expr second = subscript(seconds, i[1]);
    return support({i[0], first, second - 1}) + support({i[0], second, first});
  });
}

Tensor wins(Tensor margins, int64_t classes) {
  const Tensor won = by_classes(margins, classes, [](Expr margin, Expr is_first) {
    return cast(DType::I32, eq(margin > 0.0, is_first));
  });
  return squeeze(sum(won, {2}), {2});
}

Tensor couple(Tensor chances, int64_t classes) {
  Context& context = chances.context();
  const Expr rows = chances.dim(0);
  const Tensor beats = by_classes(chances, classes, [](Expr chance, Expr is_first) {
    return select(is_first, chance, 1.0 - chance);
  });
  const Tensor losses = sum(map(beats, [](Expr chance) { return chance * chance; }), {1});
  const Tensor q = compute(context, beats.shape(), [&](const Exprs& i) {
    return select(eq(i[1], i[2]), losses({i[0], 0, i[1]}), -beats(i) * beats({i[0], i[2], i[1]}));
  });
  const Tensor even =
      full(context, {rows, classes}, ir::literal(DType::F32, 1.0 / double(classes)));
  return ir::loop(context, kMostSweeps, {even}, [&](Expr, const Tensors& state) {
    const Tensor p = state[0];
    const Tensor slopes = squeeze(matmul(q, expand_dims(p, {2})), {2});
    const Tensor is_far = map(slopes, dot_rows(p, slopes), [&](Expr slope, Expr level) {
      return abs(slope - level) >= kTolerance / double(classes);
    });
    const Tensor is_open = reduce(is_far, ir::Op::Max, {1});
    return ir::Iteration{.next = {sweep(q, {p, slopes}, is_open)[0]},
                         .proceed = reduce(is_open, ir::Op::Max, {0})({0, 0})};
  })[0];
}

}  // namespace plait::ops
