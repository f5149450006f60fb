// Winograd's minimal filtering, F(m, 3) along each of two axes. A sum over a 3 x 3 window of
// constant weights becomes a transform of the input, plain contractions, and a transform back.
// Along each axis, m results take m + 2 multiplications instead of 3m, and there are m + 2 weights
// instead of 3. Each axis has its own m, so that few results need not wait for many weights.
#include <algorithm>
#include <array>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/layout.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"
#include "target/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

constexpr int kTaps = 3;

using Matrix = std::vector<std::vector<double>>;

struct Scheme {
  Matrix input, weights, output;

  int results() const { return static_cast<int>(output.size()); }
  int points() const { return static_cast<int>(input.size()); }
};

/// By evaluating at 0, 1, -1 and infinity; and at 2 and -2 as well.
std::array<Scheme, 2> schemes() {
  return {
      {{.input = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
        .weights = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
        .output = {{1, 1, 1, 0}, {0, 1, -1, -1}}},
       {.input = {{4, 0, -5, 0, 1, 0},
                  {0, -4, -4, 1, 1, 0},
                  {0, 4, -4, -1, 1, 0},
                  {0, -2, -1, 2, 1, 0},
                  {0, 2, -1, -2, 1, 0},
                  {0, 4, 0, -5, 0, 1}},
        .weights = {{1. / 4, 0, 0},
                    {-1. / 6, -1. / 6, -1. / 6},
                    {-1. / 6, 1. / 6, -1. / 6},
                    {1. / 24, 1. / 12, 1. / 6},
                    {1. / 24, -1. / 12, 1. / 6},
                    {0, 0, 1}},
        .output = {
            {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}}}};
}

/// A scheme for each axis of the window.
struct Method {
  const Scheme& down;
  const Scheme& along;
};

/// Row `row` of the matrix, times the vector that `element` gives. It is piecewise in the row, so
/// each row gets a loop of its own, without the zeros.
Expr times(const Matrix& matrix, Expr row, const std::function<Expr(int)>& element) {
  Expr result;
  for (int i = static_cast<int>(matrix.size()) - 1; i >= 0; --i) {
    Expr total;
    for (int j = 0; j < std::ssize(matrix[i]); ++j) {
      if (matrix[i][j] == 0) continue;
      const Expr term = element(j) * std::abs(matrix[i][j]);
      const bool adds = matrix[i][j] > 0;
      total = !total.defined() ? (adds ? term : -term) : (adds ? total + term : total - term);
    }
    result = result.defined() ? select(row <= i, total, result) : total;
  }
  return result;
}

/// An axis of the results, and the axis of the sum that slides along it.
struct Slide {
  Expr axis;
  Expr tap;
};

/// The subscripts of `a` that are a row plus a tap, where nothing else in `a` depends on either.
std::vector<Slide> slides_of(const Contraction& c) {
  std::vector<Slide> slides;
  const Exprs indices = indices_of(c.a);
  const auto is_private = [&](Expr axis) {
    return std::ranges::count_if(indices, [&](Expr index) { return depends_on(index, axis); }) == 1;
  };
  for (Expr row : c.rows) {
    for (Expr tap : c.depth) {
      if (extent_of(tap) == Expr(kTaps) && contains(indices, row + tap) && is_private(row) &&
          is_private(tap))
        slides.push_back({row, tap});
    }
  }
  return slides;
}

class Convolution {
 public:
  Convolution(Contraction c, const std::vector<Slide>& slides, const Label& label)
      : c_(std::move(c)),
        context_(*c_.column.context()),
        down_(slides[0]),
        along_(slides[1]),
        label_{.origins = label.origins},
        others_(
            filtered(c_.rows, [&](Expr row) { return row != down_.axis && row != along_.axis; })),
        channels_(filtered(c_.depth,
                           [&](Expr axis) { return axis != down_.tap && axis != along_.tap; })) {}

  double plain_cycles(const target::Cpu& cpu) const {
    return target::convolution_cycles(cpu, work(1, 1));
  }

  double cycles(const Method& method, const target::Cpu& cpu) const {
    return target::convolution_cycles(cpu, work(method.down.results(), method.along.results()));
  }

  /// The same elements, over the same axes.
  Expr transformed(const Method& method) {
    const Scheme& down = method.down;
    const Scheme& along = method.along;
    const int m = down.results();
    const int n = along.results();
    const Expr tile_y = context_.axis(ceil_div(extent_of(down_.axis), m));
    const Expr tile_x = context_.axis(ceil_div(extent_of(along_.axis), n));
    const Expr u = context_.axis(down.points());
    const Expr v = context_.axis(along.points());
    const Expr x = context_.axis(extent_of(tile_x) * n + kTaps - 1);
    const Expr p = context_.axis(m);
    const Expr q = context_.axis(n);

    const Expr half_in =
        stage(rows({tile_y, u, x}, channels_),
              times(down.input, u, [&](int i) { return input_at(tile_y * m + i, x); }));
    const Expr in =
        stage(rows({tile_y, u, tile_x, v}, channels_),
              times(along.input, v, [&](int j) { return at(half_in, x, tile_x * n + j); }));
    const Expr half_weights =
        stage(weight_axes(u, along_.tap),
              times(down.weights, u, [&](int i) { return at(c_.b, down_.tap, i); }));
    const Expr weights =
        stage(weight_axes(u, v),
              times(along.weights, v, [&](int j) { return at(half_weights, along_.tap, j); }));
    const Expr products = stage(rows({tile_y, u, tile_x, v}, {c_.column}),
                                sum(context_, mapped(channels_, extent_of), [&](const Exprs& k) {
                                  return substitute(in * weights, channels_, k);
                                }));
    const Expr half_out = stage(rows({tile_y, u, tile_x, q}, {c_.column}),
                                times(along.output, q, [&](int j) { return at(products, v, j); }));
    const Expr out = stage(rows({tile_y, p, tile_x, q}, {c_.column}),
                           times(down.output, p, [&](int i) { return at(half_out, u, i); }));
    return substitute(out, {tile_y, p, tile_x, q},
                      {down_.axis / m, down_.axis % m, along_.axis / n, along_.axis % n});
  }

 private:
  /// For tiles of m x n results.
  target::ConvolutionWork work(int64_t m, int64_t n) const {
    const Expr tiles =
        volume(others_) * ceil_div(extent_of(down_.axis), m) * ceil_div(extent_of(along_.axis), n);
    return {hinted(tiles), (m + kTaps - 1) * (n + kTaps - 1), hinted(volume(channels_)),
            hinted(extent_of(c_.column)), m * n > 1};
  }

  static Expr at(Expr read, Expr axis, Expr index) { return substitute(read, {{axis, index}}); }

  /// A read of a new tensor, at its own axes.
  Expr stage(const Exprs& axes, Expr body) const {
    return define_over(context_, axes, body, label_)(axes);
  }

  Exprs rows(const Exprs& middle, const Exprs& last) const {
    Exprs axes = others_;
    append(axes, middle);
    append(axes, last);
    return axes;
  }

  Exprs weight_axes(Expr first, Expr second) const {
    Exprs axes{first, second, c_.column};
    append(axes, channels_);
    return axes;
  }

  /// Zero beyond the input, where the last tiles overhang. Padding is read through, not copied.
  Expr input_at(Expr y, Expr x) const {
    const Tensor input = tensor_of(c_.a);
    Exprs indices = indices_of(c_.a);
    Expr inside = boolean(true);
    for (const auto& [slide, index] : {std::pair(down_, y), std::pair(along_, x)}) {
      indices[position_of(indices_of(c_.a), slide.axis + slide.tap)] = index;
      inside = inside & (index < extent_of(slide.axis) + kTaps - 1);
    }
    const Expr element = read(input, indices, inside, 0);
    const bool is_padding = input.kind() == TensorKind::Compute && input.body().op() == Op::Read;
    return is_padding && element.op() == Op::Read ? expand_read(element) : element;
  }

  Contraction c_;
  Context& context_;
  Slide down_, along_;
  Label label_;
  Exprs others_;
  Exprs channels_;
};

}  // namespace

Graph use_winograd(const Graph& graph, const target::Cpu& cpu) {
  if (cpu.policy.exact) return graph;
  return rewrite_graph(graph, [&](Tensor, Draft& draft) {
    if (!draft.body.defined() || draft.body.dtype() != DType::F32) return Tensor();
    const auto c = best_contraction(draft.body, draft.axes);
    if (!c || !tensor_of(c->b).is_constant() || !c->batch.empty()) return Tensor();
    const std::vector<Slide> slides = slides_of(*c);
    if (slides.size() != 2) return Tensor();

    Convolution convolution(*c, slides, draft.label);
    const auto [two, four] = schemes();
    const std::array<Method, 3> methods{{{two, two}, {four, two}, {four, four}}};
    const Method& best = *std::ranges::min_element(
        methods, {}, [&](const Method& method) { return convolution.cycles(method, cpu); });
    // It costs accuracy and memory, so it has to be clearly faster.
    if (convolution.cycles(best, cpu) < 0.9 * convolution.plain_cycles(cpu))
      draft.body = convolution.transformed(best);
    return Tensor();
  });
}

}  // namespace plait::optimize
