#include "gpu/on_device/schedule_cases.hpp"

#include "base/support.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using Cases = std::vector<ScheduleCase>;
using Build = std::function<std::vector<Tensor>(GraphBuilder&)>;
using Outputs = std::vector<Tensor>;
using target::Precision;

Tensor add(Tensor a, Tensor b) { return ops::map(a, b, std::plus<>()); }
Tensor relu(Tensor x) {
  return ops::map(x, [](Expr e) { return max(e, 0.0); });
}
Tensor scaled(Tensor x, double by) {
  return ops::map(x, [&](Expr e) { return e * by; });
}

std::vector<Sizes> each_n(const std::vector<int64_t>& values) {
  return mapped(values, [](int64_t n) { return Sizes{{"n", n}}; });
}
std::vector<Sizes> each_m_n(const std::vector<std::pair<int64_t, int64_t>>& values) {
  return mapped(values, [](auto both) { return Sizes{{"m", both.first}, {"n", both.second}}; });
}

ops::Window window(int64_t size, int64_t stride) {
  return {.size = {size, size},
          .strides = {stride, stride},
          .dilations = {1, 1},
          .padding = {{size / 2, size / 2}, {size / 2, size / 2}}};
}

Tensor conv(GraphBuilder& g, Tensor x, int64_t channels, int64_t size, int64_t stride,
            int64_t groups = 1) {
  return ops::conv(x, g.weights({channels, x.dim(1).bits() / groups, size, size}),
                   window(size, stride), groups);
}

Cases maps() {
  return {
      {"MapWithTail", [](GraphBuilder& g) { return Outputs{relu(g.input({g.symbol("n")}))}; }, 1,
       each_n({0, 3, 1027})},
      {"MapWithBroadcastAndTwoResults",
       [](GraphBuilder& g) {
         const Tensor y = add(g.input({g.symbol("n"), 12}), g.weights({12}));
         return Outputs{y, ops::astype(ops::map(y, y, std::multiplies<>()), DType::I8)};
       },
       1, each_n({1, 90})},
      {"Transpose",
       [](GraphBuilder& g) {
         const Expr m = g.symbol("m");
         const Expr n = g.symbol("n");
         return Outputs{add(ops::transpose(g.input({2, m, n}), {0, 2, 1}), g.input({n, m}))};
       },
       1, each_m_n({{0, 5}, {1, 1}, {33, 45}})},
  };
}

Cases reductions() {
  const Build argmax_of_rows = [](GraphBuilder& g) {
    return Outputs{ops::argmax(g.input({g.symbol("m"), g.symbol("n")}), 1, ops::Tie::First)};
  };
  const Build argmin_of_columns = [](GraphBuilder& g) {
    return Outputs{ops::argmin(g.input({g.symbol("m"), g.symbol("n")}), 0, ops::Tie::Last)};
  };
  return {
      {"RowArgMax", argmax_of_rows, 1, each_m_n({{9, 1}, {11, 77}, {2, 601}, {1, 8300}})},
      {"ColumnArgMin", argmin_of_columns, 1, each_m_n({{5, 35}, {70, 33}, {301, 3}})},
      {"WholeSum",
       [](GraphBuilder& g) { return Outputs{ops::mean(g.input({g.symbol("n"), 4}), {0, 1})}; }, 1,
       each_n({1, 200, 2100})},
      {"ColumnSum",
       [](GraphBuilder& g) { return Outputs{relu(ops::sum(g.input({g.symbol("n"), 20}), {0}))}; },
       1, each_n({0, 7, 100, 700})},
      {"MaxPool",
       [](GraphBuilder& g) {
         return Outputs{ops::max_pool(g.input({1, 3, 9, 11}), window(3, 2))};
       }},
      {"Softmax",
       [](GraphBuilder& g) { return Outputs{ops::softmax(g.input({3, g.symbol("n")}), {1})}; }, 1,
       each_n({0, 37, 515, 4099})},
      {"SoftmaxOfShortColumns",
       [](GraphBuilder& g) { return Outputs{ops::softmax(g.input({2, 5, 33}), {1})}; }},
      {"ResidualAndLayerNorm",
       [](GraphBuilder& g) {
         const Expr n = g.symbol("n");
         const Tensor x = add(g.input({n, 388}), g.input({n, 388}));
         const Tensor unit = ops::standardize(x, {1}, 1e-5).value;
         return Outputs{x, ops::scale_and_shift(unit, g.weights({388}), g.weights({388}))};
       },
       1, each_n({0, 5})},
      {"GroupNorm",
       [](GraphBuilder& g) {
         return Outputs{ops::group_normalize(g.input({2, 6, 5, 7}), 2, 1e-5)};
       }},
  };
}

Cases products() {
  const auto dense = [](int64_t depth, int64_t columns) -> Build {
    return [=](GraphBuilder& g) {
      const Tensor y = ops::matmul(g.input({g.symbol("n"), depth}), g.weights({depth, columns}));
      return Outputs{relu(add(y, g.weights({columns})))};
    };
  };
  const Build ragged = [](GraphBuilder& g) {
    const Expr n = g.symbol("n");
    return Outputs{
        ops::einsum("bki,bjk->bij", {g.input({2, n, g.symbol("m")}), g.input({2, 21, n})})};
  };
  const Build heads = [](GraphBuilder& g) {
    return Outputs{ops::split_heads(ops::matmul(g.input({2, 9, 24}), g.weights({24, 48})), 3)};
  };
  const Build convolutions = [](GraphBuilder& g) {
    const Tensor first = relu(conv(g, g.input({1, 3, 9, 11}), 8, 3, 2));
    return Outputs{conv(g, add(conv(g, first, 8, 3, 1, 8), first), 16, 3, 1)};
  };
  const auto laid_out = [](const char* equation, const Shape& a, const Shape& b) -> Build {
    return
        [=](GraphBuilder& g) { return Outputs{ops::einsum(equation, {g.input(a), g.input(b)})}; };
  };
  const Build siblings = [](GraphBuilder& g) {
    const Tensor x = g.input({g.symbol("n"), 24});
    const auto times = [&](int64_t columns) { return ops::matmul(x, g.weights({24, columns})); };
    return Outputs{relu(times(40)), times(8), ops::transpose(times(12), {1, 0})};
  };
  const auto of_type = [](DType dtype) -> Build {
    return [=](GraphBuilder& g) {
      return Outputs{ops::matmul(g.input({35, 19}, dtype), g.input({19, 9}, dtype))};
    };
  };
  return {
      {"LargeTiles", dense(20, 72), 1, each_n({0, 1, 5, 35, 70}), 1},
      {"SplitProduct", dense(516, 8), 1, each_n({1, 5}), 64},
      {"RaggedProduct", ragged, 1, each_m_n({{5, 0}, {7, 37}})},
      {"ProductWithTransposedResult", heads},
      {"Convolutions", convolutions, 3},
      {"Siblings", siblings, 1, each_n({0, 1, 5, 35})},
      {"TilesInBands", laid_out("ik,kj->ij", {290, 4}, {4, 290}), 1, {{}}, 1000},
      {"IntegerProduct", of_type(DType::I32)},
      {"DoubleProduct", of_type(DType::F64)},
      // Each f32 input is first rounded by a kernel of its own.
      {"LargeTilesInF16", dense(104, 136), 2, each_n({1, 5, 35, 70}), 1, Precision::F16},
      {"SplitProductInBf16", dense(2056, 24), 2, each_n({5}), 64, Precision::BF16},
      {"RaggedProductInF16", ragged, 3, each_m_n({{33, 37}}), 8, Precision::F16},
      {"SiblingsInF16", siblings, 2, each_n({5, 35}), 1, Precision::F16},
      {"DeepTilesInF16", laid_out("ik,jk->ij", {40, 460}, {40, 460}), 3, {{}}, 1, Precision::F16},
      {"TransposedTilesInBf16",
       laid_out("ki,kj->ij", {72, 72}, {72, 72}),
       3,
       {{}},
       1,
       Precision::BF16},
      {"OddTilesInF16", laid_out("ik,kj->ij", {33, 199}, {199, 35}), 3, {{}}, 1, Precision::F16},
      {"TilesInTf32", dense(24, 72), 1, each_n({5, 70}), 1, Precision::Tf32},
      {"ConvolutionsInF16", convolutions, 4, {{}}, 8, Precision::F16, 2e-3},
  };
}

Cases attention() {
  const auto grouped = [](int64_t size) -> Build {
    return [=](GraphBuilder& g) {
      const Expr n = g.symbol("n");
      const Tensor q = g.input({1, 2, g.symbol("m"), size});
      return Outputs{ops::attention(q, g.input({1, 1, n, size}), g.input({1, 1, n, 8}), {}).result};
    };
  };
  // As exporters write it: both operands scaled, a mask that hides some rows wholly, and a NaN
  // guard.
  const auto exported = [](bool drops_nan) -> Build {
    return [=](GraphBuilder& g) {
      const Tensor q = scaled(ops::split_heads(g.input({1, 13, 16}), 2), 0.5);
      const Tensor k = scaled(ops::split_heads(g.input({1, 70, 16}), 2), 0.5);
      const Tensor v = ops::split_heads(g.input({1, 70, 16}), 2);
      const Tensor mask = define(g.context(), {13, 70}, [](const Exprs& i) {
        return select(i[1] > 6 * i[0], literal(DType::F32, 0), lowest(DType::F32));
      });
      Tensor weights =
          ops::softmax(add(ops::matmul(q, ops::transpose(k, {0, 1, 3, 2})), mask), {3});
      if (drops_nan) weights = ops::map(weights, [](Expr w) { return select(is_nan(w), 0.0, w); });
      return Outputs{ops::merge_heads(ops::matmul(weights, v))};
    };
  };
  const Build projected = [](GraphBuilder& g) {
    const Tensor x = g.input({1, 9, 8});
    const auto heads = [&] { return ops::split_heads(ops::matmul(x, g.weights({8, 8})), 2); };
    const Tensor q = heads();
    const Tensor k = heads();
    return Outputs{ops::merge_heads(ops::attention(q, k, heads(), {}).result)};
  };
  return {
      {"AttentionAfterProducts", projected, 2},
      {"GroupedAttention", grouped(12), 1, each_m_n({{3, 0}, {1, 257}, {9, 33}})},
      {"AttentionWithNanGuard", exported(true)},
      {"AttentionWithHiddenRows", exported(false)},
      {"AttentionInF16", grouped(24), 4, each_m_n({{1, 9}, {35, 67}}), 8, Precision::F16, 2e-3},
      {"AttentionInTf32", grouped(8), 1, each_m_n({{9, 67}}), 8, Precision::Tf32, 2e-3},
  };
}

}  // namespace

const Cases& schedule_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const Cases& family : {maps(), reductions(), products(), attention()})
      append(cases, family);
    return cases;
  }();
  return all;
}

}  // namespace plait::testing
