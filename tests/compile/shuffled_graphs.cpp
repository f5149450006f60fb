#include "compile/shuffled_graphs.hpp"

#include "base/support.hpp"
#include "ops/ops.hpp"

namespace plait::testing {

using namespace ir;

Graph transposes() {
  GraphBuilder g;
  const Shape shape{g.symbol("m", 1024), g.symbol("n", 1024)};
  const auto transposed = [&](DType dtype) {
    return ops::transpose(g.input(shape, dtype), {1, 0});
  };
  const Tensor halves = ops::astype(g.input(shape), DType::F16);
  return g.finish(
      {transposed(DType::U8), transposed(DType::I16), transposed(DType::I64),
       transposed(DType::Bool), ops::astype(ops::transpose(halves, {1, 0}), DType::F32),
       ops::map(ops::astype(transposed(DType::I8), DType::F32), transposed(DType::F32),
                std::minus<>()),
       ops::transpose(g.input({3, 35, 21}, DType::U8), {0, 2, 1}),
       ops::map(ops::transpose(g.input({35, 21}), {1, 0}), g.input({21, 35}), std::minus<>())});
}

Graph strided_reads() {
  GraphBuilder g;
  const Expr m = g.symbol("m");
  const Expr n = g.symbol("n");
  std::vector<Tensor> outputs;
  for (const DType dtype : {DType::F32, DType::U8, DType::I64}) {
    const Tensor x = g.input({m, n}, dtype);
    for (const int step : {1, 2, 3, 8}) {
      const Expr count = ceil_div(n, step);
      const auto stepping = [&](Expr first, int stride) {
        outputs.push_back(define(g.context(), {m, count},
                                 [&](const Exprs& i) { return x({i[0], first + stride * i[1]}); }));
      };
      stepping(n - 1, -step);
      if (step > 1) stepping(n - 1 - (count - 1) * step, step);
    }
  }
  outputs.push_back(ops::map(g.input({m, n}, DType::U8), g.input({n}, DType::U8), std::minus<>()));
  outputs.push_back(ops::map(g.input({m, n}, DType::I16), g.input({n}, DType::I16), std::less<>()));
  const ops::Window window{
      .size = {3, 3}, .strides = {2, 2}, .dilations = {1, 1}, .padding = {{1, 1}, {1, 1}}};
  outputs.push_back(ops::max_pool(g.input({1, 2, 5, 75}), window));
  return g.finish(outputs);
}

Graph short_row_maps(int64_t channels) {
  GraphBuilder g;
  const Expr m = g.symbol("m");
  const Expr n = g.symbol("n");
  const Tensor planes = ops::transpose(g.input({channels, m, n}), {1, 2, 0});
  const Tensor pixels = g.input({m, n, channels});
  const Tensor grey = g.input({m, n, 1});
  const Tensor scaled = ops::map(pixels, g.input({channels}), std::multiplies<>());
  const Tensor wide = g.input({n, 40});
  const Tensor small = g.input({n, 2, channels}, DType::I16);
  return g.finish(
      {planes, ops::map(planes, [](Expr v) { return cast(DType::U8, v * 50.0); }),
       ops::map(ops::map(scaled, grey, std::minus<>()), planes, std::plus<>()),
       ops::map(pixels, grey, std::less<>()), ops::concatenate({pixels, grey}, 2),
       ops::transpose(pixels, {2, 0, 1}), ops::transpose(small, {0, 2, 1}),
       ops::transpose(pixels, {1, 0, 2}),
       ops::transpose(g.input({m, n, channels}, DType::U8), {1, 0, 2}),
       define(g.context(), {n, channels}, [&](const Exprs& i) { return wide({i[0], 3 * i[1]}); }),
       define(g.context(), {m, n}, [&](const Exprs& i) {
         Expr sum = pixels({i[0], i[1], 0});
         for (int c = 1; c < channels; ++c) sum = pixels({i[0], i[1], c}) - sum;
         return sum;
       })});
}

Graph short_row_reductions(int64_t channels) {
  GraphBuilder g;
  const Shape shape{g.symbol("m"), g.symbol("n", 1 << 16), channels};
  const Tensor x = g.input(shape);
  const Tensor codes = ops::astype(g.input(shape, DType::U8), DType::I32);
  return g.finish({ops::sum(x, {1}), ops::reduce(x, Op::Max, {0, 1}), ops::sum(x, {2}),
                   ops::sum(codes, {1}), ops::sum(codes, {2}), ops::softmax(x, {2}),
                   ops::log_softmax(x, {2}), ops::argmax(x, 2, ops::Tie::First),
                   ops::argmax(g.input({301, channels}), 0, ops::Tie::Last)});
}

}  // namespace plait::testing
