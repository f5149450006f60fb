// Winograd's minimal filtering, F(m, 3) along each of two axes. A sum over a 3 x 3 window of
// constant weights becomes a transform of the input, plain contractions, and a transform back.
// Along each axis, m results take m + 2 multiplications instead of 3m, and there are m + 2 weights
// instead of 3. Each axis has its own m, so that few results need not wait for many weights.
//
// The transforms mix all the pixels of a tile, so this is a guarded shortcut. A result's error goes
// with the L2 norm of its whole tile, and its bound with the L1 norm of its own window. The test
// compares the two, and so fails beside a NaN, an infinity or a huge value, and in a window of
// zeros.
#include <algorithm>
#include <array>
#include <utility>

#include "base/support.hpp"
#include "interpret/interpret.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/even_weights.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/cpu/slides.hpp"
#include "optimize/cpu/toom_cook.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

constexpr int kTaps = Scheme::kTaps;

// The square of a window's L1 norm must be at least the squared L2 norms of its tile and of itself,
// times these. On random data the largest error of F(4, 3) is 5e-6 of the tile's L2 norm, so the
// first keeps it to a third of the bound. The second demands about seven terms that count, since
// the weights of fewer may all happen to be small, and their sum may be exact.
constexpr double kForTile = 2.25;
constexpr double kForWindow = 4;
/// What a pixel that is not all zeros adds to its tile's squared norm, in case its squares
/// underflow.
constexpr double kLeastSquare = 0x1p-100;

/// F(2, 3) and F(4, 3). The second's points have a quarter of the error of the usual 1 and 2.
std::array<Scheme, 2> schemes() {
  return {scheme_at({0, 1, -1}), scheme_at({0, 0.625, -0.625, 1.5, -1.5})};
}

/// A scheme for each axis of the window.
struct Method {
  const Scheme& down;
  const Scheme& along;
};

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
    const target::ProductInstruction* dot = dot_for(c_, cpu);
    return cycles(1, 1, dot != nullptr ? *dot : target::plain_product(cpu, DType::F32), cpu);
  }

  /// Transformed operands need all of an f32, however narrow they were.
  double cycles(const Method& method, const target::Cpu& cpu) const {
    return cycles(method.down.results(), method.along.results(),
                  target::plain_product(cpu, DType::F32), cpu);
  }

  /// The weights as [columns, channels, taps].
  Array weights() const {
    Exprs axes{c_.column};
    append(axes, channels_);
    append(axes, Exprs{down_.tap, along_.tap});
    const bool is_in_order = position_read(c_.b) == flatten(axes, mapped(axes, extent_of)) &&
                             product(tensor_of(c_.b).shape()) == volume(axes);
    const Array all =
        interpret::evaluate_constant(tensor_of(is_in_order ? c_.b : stage(axes, c_.b)));
    return {all.dtype(),
            {extent_of(c_.column).bits(), volume(channels_).bits(), int64_t{kTaps} * kTaps},
            all.data(),
            all.owner()};
  }

  /// The same elements, over the same axes.
  Expr transformed(const Method& method, const Scales& scales) {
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

    const Expr test = is_safe({tile_y, p, m}, {tile_x, q, n}, scales);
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
                                sum_over(context_, channels_, in * weights));
    const Expr half_out = stage(rows({tile_y, u, tile_x, q}, {c_.column}),
                                times(along.output, q, [&](int j) { return at(products, v, j); }));
    const Expr out =
        stage(rows({tile_y, p, tile_x, q}, {c_.column}),
              guarded({.test = test,
                       .fast = times(down.output, p, [&](int i) { return at(half_out, u, i); }),
                       .plain = plain_at(tile_y * m + p, tile_x * n + q)}));
    return substitute(out, {tile_y, p, tile_x, q},
                      {down_.axis / m, down_.axis % m, along_.axis / n, along_.axis % n});
  }

 private:
  /// A result's place along one axis: in which tile, and where in it.
  struct Place {
    Expr tile;
    Expr within;
    int tile_size;

    Expr first() const { return tile * tile_size; }
    Expr position() const { return first() + within; }
    int reach() const { return tile_size + kTaps - 1; }
    /// An axis over all that the tiles read.
    Expr pixels() const { return tile.context()->axis(extent_of(tile) * tile_size + kTaps - 1); }
  };

  /// A sum over the channels of each pixel. It leaves out a padding of zeros, so that it has the
  /// shape of the input and can be taken where that is made.
  Expr per_pixel(Expr y, Expr x, const std::function<Expr(Expr)>& term) const {
    const Expr element = input_at(y, x);
    const auto summed = [&](const Exprs& pixel, Expr e) {
      return stage(rows(pixel, {}), sum_over(context_, channels_, term(e)));
    };
    if (element.op() != Op::Read || fill_of(element) != literal(DType::F32, 0) ||
        depends_on_any(guard_of(element), rows({}, channels_)))
      return summed({y, x}, element);
    Exprs indices = indices_of(element);
    Exprs pixel;
    Exprs place;
    for (const Expr axis : {y, x}) {
      const auto index =
          std::ranges::find_if(indices, [&](Expr e) { return is_uniform(e - axis); });
      if (index == indices.end()) return summed({y, x}, element);
      pixel.push_back(context_.axis(tensor_of(element).shape()[index - indices.begin()]));
      place.push_back(std::exchange(*index, pixel.back()));
    }
    const Expr inside = tensor_of(element)(indices);
    if (depends_on_any(inside, {y, x})) return summed({y, x}, element);
    return read(tensor_of(summed(pixel, inside)), rows(place, {}), guard_of(element), 0);
  }

  Expr is_safe(const Place& down, const Place& along, const Scales& scales) const {
    const Expr y = down.pixels();
    const Expr x = along.pixels();
    const Expr scale =
        constant(context_, scales.channels)({flatten(channels_, mapped(channels_, extent_of))});
    const Expr magnitudes = per_pixel(y, x, [&](Expr e) { return abs(e) * scale; });
    const Expr squares = per_pixel(y, x, [&](Expr e) { return e * scale * (e * scale); });
    const Expr of_tile = stage(rows({down.tile, along.tile}, {}),
                               sum(context_, {down.reach(), along.reach()}, [&](const Exprs& k) {
                                 return substitute(squares + min(magnitudes, kLeastSquare), {y, x},
                                                   {down.first() + k[0], along.first() + k[1]});
                               }));
    const auto of_window = [&](Expr pixel, const std::vector<double>& shares) {
      Expr total = literal(DType::F32, 0);
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        const Exprs place{down.position() + tap / kTaps, along.position() + tap % kTaps};
        total = fma(substitute(pixel, {y, x}, place), shares[tap], total);
      }
      return total;
    };
    const Expr own_squares =
        of_window(squares, mapped(scales.taps, [](double s) { return s * s; }));
    // A difference, since that of two infinities fails too.
    const Expr spare =
        of_window(magnitudes, scales.taps) - sqrt(of_tile * kForTile + own_squares * kForWindow);
    const Expr exists =
        (down.position() < extent_of(down_.axis)) & (along.position() < extent_of(along_.axis));
    return (spare >= 0.0) | !exists;
  }

  Expr plain_at(Expr y, Expr x) const {
    Exprs depth{down_.tap, along_.tap};
    append(depth, channels_);
    return sum_over(context_, depth, input_at(y + down_.tap, x + along_.tap) * c_.b);
  }

  /// For tiles of m x n results.
  double cycles(int64_t m, int64_t n, const target::ProductInstruction& product,
                const target::Cpu& cpu) const {
    const Expr tiles =
        volume(others_) * ceil_div(extent_of(down_.axis), m) * ceil_div(extent_of(along_.axis), n);
    return target::convolution_cycles(
        cpu, {hinted(tiles), (m + kTaps - 1) * (n + kTaps - 1), hinted(volume(channels_)),
              hinted(extent_of(c_.column)), m * n > 1, product});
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
    return moves_elements(input) && element.op() == Op::Read ? expand_read(element) : element;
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
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || original.is_constant() || draft.body.dtype() != DType::F32)
      return Tensor();
    const auto c = best_contraction(draft.body, draft.axes);
    if (!c || !tensor_of(c->b).is_constant() || !c->batch.empty()) return Tensor();
    const std::vector<Slide> slides = filtered(slides_of(*c), [](const Slide& slide) {
      return slide.dilation == 1 && extent_of(slide.tap) == Expr(kTaps);
    });
    if (slides.size() != 2) return Tensor();

    Convolution convolution(*c, slides, draft.label);
    const auto [two, four] = schemes();
    const std::array<Method, 3> methods{{{two, two}, {four, two}, {four, four}}};
    const Method& best = *std::ranges::min_element(
        methods, {}, [&](const Method& method) { return convolution.cycles(method, cpu); });
    // It costs accuracy and memory, so it has to be clearly faster.
    if (convolution.cycles(best, cpu) >= 0.9 * convolution.plain_cycles(cpu)) return Tensor();
    if (const auto scales = scales_of(convolution.weights()))
      draft.body = convolution.transformed(best, *scales);
    return Tensor();
  });
}

}  // namespace plait::optimize
