// Transposed convolution, as ordinary convolutions that multiply no inserted zeros.
//
// Element i and tap k meet at cell i * stride + k * dilation of the result. Once their common
// factor is taken out of the two steps, taps `stride` apart land on the same residue of cells, and
// make up one phase: a dense convolution of the input. The phases are stacked as output channels,
// and a view interleaves them.
//
// Those convolutions pad the input with zeros, and 0 times an infinite weight is NaN. So unless the
// weights are certainly finite, each element is multiplied by each tap, and the products that meet
// at a cell are added up. So they are if the output channels are too few to cut into bands.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/finite.hpp"
#include "ops/window.hpp"

namespace plait::ops {
namespace {

/// Along one axis, consecutive phases that have equally many taps. A phase is named by its first.
struct Band {
  int64_t spacing = 1;  ///< The common factor of the steps: only its multiples are reached.
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr first;
  Expr phases;
  Expr taps;
};
using Bands = std::vector<Band>;

/// One band if the stride divides the window, else two. Filling the shorter phases with zero
/// weights instead would let an infinite element spoil cells that it does not reach.
Bands bands_along(const Window& window, size_t axis) {
  const int64_t spacing = std::gcd(window.strides[axis], window.dilations[axis]);
  const int64_t stride = window.strides[axis] / spacing;
  const int64_t dilation = window.dilations[axis] / spacing;
  const Expr size = simplify(window.size[axis]);
  if (!size.is_literal()) {
    fail<UnsupportedError>("the window {} must be fixed; pin those sizes", to_string(window.size));
  }
  const Expr longer = size % stride;
  return filtered(Bands{{spacing, stride, dilation, 0, longer, size / stride + 1},
                        {spacing, stride, dilation, longer, stride - longer, size / stride}},
                  [](const Band& band) { return band.phases * band.taps != Expr(0); });
}

/// Every way to choose one band for each axis. The first has the most taps.
std::vector<Bands> combinations_of_bands(const Window& window) {
  std::vector<Bands> all(1);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    std::vector<Bands> longer;
    for (const Band& band : bands_along(window, axis)) {
      for (const Bands& bands : all) longer.emplace_back(bands).push_back(band);
    }
    all = std::move(longer);
  }
  return all;
}

/// The phase that reaches a cell, were there taps for every phase.
Expr phase_at(const Band& band, Expr cell) {
  int64_t inverse = 1;
  while ((inverse * band.dilation - 1) % band.stride != 0) ++inverse;
  return cell * inverse % band.stride;
}

/// The zeros that the bands need at each end of each axis of the input.
Exprs margins_of(const Bands& bands) {
  return joined({0, 0},
                mapped(bands, [](const Band& band) { return (band.taps - 1) * band.dilation; }));
}

/// [batch, groups * phases * output channels of a group, positions...]. All combinations of bands
/// share one input, which is padded with the widest of their margins.
Tensor convolve_phases(Tensor padded, const Exprs& widest, Tensor weights, const Bands& bands,
                       int64_t groups) {
  Exprs cropping = margins_of(bands);
  for (size_t axis = 0; axis < widest.size(); ++axis)
    cropping[axis] = cropping[axis] - widest[axis];
  const Tensor x = pad(padded, {cropping, cropping}, ir::literal(padded.dtype(), 0));
  Window window;
  for (const Band& band : bands) {
    window.size.push_back(band.taps);
    window.strides.push_back(1);
    window.dilations.push_back(band.dilation);
    window.padding.before.push_back(0);
  }
  window.padding.after = window.padding.before;
  const Expr depth = divide_evenly(x.context(), weights.dim(0), groups, "the number of channels");
  const Shape columns =
      joined(joined({groups}, mapped(bands, std::mem_fn(&Band::phases))), {weights.dim(1)});
  const Shape shape = joined({product(columns), depth}, window.size);
  const Tensor filters = compute(x.context(), shape, [&](const Exprs& i) {
    const Exprs column = unflatten(i[0], columns);
    Exprs at{column.front() * depth + i[1], column.back()};
    for (size_t axis = 0; axis < bands.size(); ++axis) {
      const Band& band = bands[axis];
      at.push_back(band.first + column[1 + axis] + (band.taps - 1 - i[2 + axis]) * band.stride);
    }
    return weights(at);
  });
  return conv(x, filters, window, groups);
}

/// What the bands give to a channel at a cell of the uncropped result.
Expr interleaved(Tensor sums, const Bands& bands, Expr width, int64_t groups, const Exprs& at) {
  Expr reached = ir::boolean(true);
  Expr column = groups == 1 ? 0 : at[1] / width;
  Exprs position;
  for (size_t axis = 0; axis < bands.size(); ++axis) {
    const Band& band = bands[axis];
    const Expr cell = at[2 + axis] / band.spacing;
    const Expr phase = phase_at(band, cell);
    reached = reached & eq(at[2 + axis] % band.spacing, 0) &
              is_within({phase - band.first}, {band.phases});
    column = column * band.phases + (band.phases == Expr(1) ? 0 : phase - band.first);
    position.push_back(cell / band.stride - phase * band.dilation / band.stride);
  }
  const Expr channel = column * width + (groups == 1 ? at[1] : at[1] % width);
  return read(sums, joined({at[0], channel}, position),
              reached & is_within(position, drop(shape_of(sums), 2)), ir::literal(sums.dtype(), 0));
}

/// Whether a phase has several taps, for which the input is padded.
bool needs_padding(const Bands& bands) {
  return std::ranges::any_of(bands, [](const Band& band) { return band.taps != Expr(1); });
}

/// Whether many channels go to so few that a convolution for each combination of bands would have
/// next to no columns.
bool is_narrow(Tensor weights, int64_t groups, const Window& window) {
  constexpr int64_t kFew = 4;
  constexpr int64_t kMany = 16;
  return combinations_of_bands(window).size() > 1 && proves(simplify(weights.dim(1)) <= kFew) &&
         proves(simplify(weights.dim(0)) >= kMany * groups);
}

/// [batch, output channels * taps, positions]: what each element gives to each cell of its window.
Tensor blocks_of(Tensor x, Tensor weights, int64_t groups) {
  Context& context = x.context();
  const Expr depth = divide_evenly(context, weights.dim(0), groups, "the number of channels");
  const Expr columns = product(drop(shape_of(weights), 1));
  const Expr positions = product(drop(shape_of(x), 2));
  const Tensor filters = reshape(weights, {groups, depth, columns});
  const Tensor elements = reshape(x, {x.dim(0), groups, depth, positions});
  return reshape(matmul(transpose(filters, {0, 2, 1}), elements),
                 {x.dim(0), groups * columns, positions});
}

/// Along a track, the phases that have any taps, and the taps of the longest.
Band whole_band(const Track& track) {
  const int64_t spacing = std::gcd(track.stride, track.dilation);
  const int64_t stride = track.stride / spacing;
  return {spacing,
          stride,
          track.dilation / spacing,
          0,
          min(track.taps, stride),
          ceil_div(track.taps, stride)};
}

/// Adds up, at each cell of images of this shape, the elements of the blocks that fall there. Each
/// phase is summed by itself, so that a cell costs only the taps that can reach it.
Tensor overlap(Tensor blocks, const Shape& shape, const Tracks& tracks) {
  Context& context = blocks.context();
  const Bands bands = mapped(tracks, whole_band);
  const Shape taps = taps_of(tracks);
  const Shape positions = positions_of(tracks);
  const Shape columns = joined(mapped(bands, std::mem_fn(&Band::phases)), {shape[1]});
  Shape spans;
  Shape terms;
  for (size_t axis = 0; axis < bands.size(); ++axis) {
    const Band& band = bands[axis];
    spans.push_back(positions[axis] + (band.taps - 1) * band.dilation);
    terms.push_back(proves(positions[axis] < band.taps) ? positions[axis] : band.taps);
  }
  const Shape phased = joined({shape[0], product(columns)}, spans);
  const Tensor sums = compute(context, phased, [&](const Exprs& i) {
    const Exprs column = unflatten(i[1], columns);
    return sum(context, terms, [&](const Exprs& k) {
      Exprs tap;
      Exprs position;
      for (size_t axis = 0; axis < bands.size(); ++axis) {
        const Band& band = bands[axis];
        // Few positions meet only the steps up to the last that the cell is beyond.
        const Expr step =
            terms[axis] == band.taps ? k[axis] : i[2 + axis] / band.dilation - k[axis];
        tap.push_back(column[axis] + step * band.stride);
        position.push_back(i[2 + axis] - step * band.dilation);
      }
      const Exprs at{i[0], column.back() * product(taps) + flatten(tap, taps),
                     flatten(position, positions)};
      return read(blocks, at, is_within(tap, taps) & is_within(position, positions),
                  ir::literal(blocks.dtype(), 0));
    });
  });
  return compute(context, shape, [&](Exprs i) {
    for (size_t axis = 0; axis < tracks.size(); ++axis)
      i[2 + axis] = i[2 + axis] + tracks[axis].before;
    return interleaved(sums, bands, shape[1], 1, i);
  });
}

void require_sizes(Tensor x, const Exprs& sizes, std::string_view what) {
  if (sizes.size() + 2 != x.shape().size()) {
    fail<ModelError>("{} is {}, and must have {} entries for {}", what, to_string(sizes),
                     x.rank() - 2, describe(x));
  }
  valid_shape(x.context(), sizes);
}

}  // namespace

Tensor conv_transpose(Tensor x, Tensor weights, const Window& window, int64_t groups,
                      const Exprs& extra, const Shape& size) {
  Context& context = x.context();
  require_type(x, Elements::Number);
  require_same_type({x, weights});
  require_rank(weights, x.rank(), "the weights");
  validate_window(x, window);
  require_sizes(x, extra, "the output's padding");
  if (!size.empty()) require_sizes(x, size, "the output's shape");
  if (groups < 1) fail<ModelError>("the number of groups is {}, and must be 1 or more", groups);
  require_shape(weights, joined({x.dim(1), weights.dim(1)}, window.size), "the weights");

  const Expr width = simplify(weights.dim(1));
  Shape shape{x.dim(0), product(valid_shape(context, {groups, width}))};
  Exprs cropped{0, 0};
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr length = simplify(x.dim(static_cast<int>(2 + axis)));
    context.require(length > 0,
                    fmt::format("axis {} of {} must not be empty", 2 + axis, describe(x)));
    const Expr span = (length - 1) * window.strides[axis] + extra[axis] +
                      (window.size[axis] - 1) * window.dilations[axis] + 1;
    if (size.empty() && window.fit == Window::Fit::Padded) {
      cropped.push_back(window.padding.before[axis]);
      shape.push_back(span - window.padding.before[axis] - window.padding.after[axis]);
      continue;
    }
    shape.push_back(size.empty() ? length * window.strides[axis] : size[axis]);
    // A result longer than the span is filled at its end.
    const Expr excess = max(span - shape.back(), 0);
    cropped.push_back(window.fit == Window::Fit::SameAfter ? excess / 2 : ceil_div(excess, 2));
  }

  const std::vector<Bands> combinations = combinations_of_bands(window);
  if (std::ranges::any_of(combinations, needs_padding) &&
      (is_narrow(weights, groups, window) || !is_certainly_finite(weights))) {
    Tracks tracks;
    for (size_t axis = 0; axis < window.size.size(); ++axis) {
      tracks.push_back({.length = shape[2 + axis],
                        .taps = simplify(window.size[axis]),
                        .stride = window.strides[axis],
                        .dilation = window.dilations[axis],
                        .before = cropped[2 + axis],
                        .positions = shape_of(x)[2 + axis]});
    }
    return overlap(blocks_of(x, weights, groups), shape, tracks);
  }
  const Exprs widest = margins_of(combinations.front());
  const Tensor padded = pad(x, {widest, widest}, ir::literal(x.dtype(), 0));
  const Tensors sums = mapped(combinations, [&](const Bands& bands) {
    return convolve_phases(padded, widest, weights, bands, groups);
  });
  return compute(context, shape, [&](Exprs i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = i[axis] + cropped[axis];
    Expr total = interleaved(sums[0], combinations[0], width, groups, i);
    for (size_t n = 1; n < sums.size(); ++n) {
      total = total + interleaved(sums[n], combinations[n], width, groups, i);
    }
    return total;
  });
}

Tensor fold_blocks(Tensor blocks, const Shape& image, const Window& window) {
  Context& context = blocks.context();
  require_type(blocks, Elements::Number);
  require_rank(blocks, 3);
  const Expr zero = ir::literal(blocks.dtype(), 0);
  const Tracks tracks = tracks_of(full(context, joined({1, 1}, image), zero), window);
  const Shape taps = taps_of(tracks);
  const Shape positions = positions_of(tracks);
  const Expr channels = divide_evenly(context, blocks.dim(1), product(taps), "the size of axis 1");
  require_shape(blocks, replaced(blocks.shape(), 2, product(positions)), "the blocks");
  return overlap(blocks, joined({blocks.dim(0), channels}, image), tracks);
}

}  // namespace plait::ops
