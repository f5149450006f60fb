// The geometry of windows, and convolution. Padding is a tensor of its own, so a window's reads
// need no guards.
#include "ops/window.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ops {
namespace {

/// Bounds the product of a window's size and its dilation.
constexpr int64_t kMaxStep = int64_t{1} << 14;

Track track_along(Tensor x, const Window& window, int axis) {
  Track track{simplify(x.dim(2 + axis)), simplify(window.size[axis]), window.strides[axis],
              window.dilations[axis]};
  const Expr reach = (track.taps - 1) * track.dilation + 1;
  const auto end_of_last = [&] { return (track.positions - 1) * track.stride + reach; };
  if (window.fit != Window::Fit::Padded) {
    track.positions = ceil_div(track.length, track.stride);
    const Expr total = max(end_of_last() - track.length, 0);
    track.before = window.fit == Window::Fit::SameAfter ? total / 2 : ceil_div(total, 2);
    track.after = total - track.before;
    return track;
  }
  track.before = window.padding.before[axis];
  track.after = window.padding.after[axis];
  const Expr padded = track.before + track.length + track.after;
  const Expr slack = padded - reach + (window.overhang ? track.stride - 1 : 0);
  const std::string message = fmt::format("a window of {} must fit axis {} of {}, once padded",
                                          to_string(reach), 2 + axis, describe(x));
  const bool exceeds = window.may_exceed && !x.context().expect(slack >= 0, message);
  // The standard's formula rounds down, and ONNX Runtime's towards zero, unless both round up.
  const Expr steps =
      (exceeds && !window.overhang ? slack + track.stride - 1 : slack) / track.stride;
  x.context().require(exceeds ? steps >= -1 : slack >= 0, message);
  track.positions = exceeds ? select(steps >= 0, 1, 0) : steps + 1;
  if (window.overhang || exceeds) {
    // No window may start in the padding at the far end.
    track.positions = min(track.positions, ceil_div(track.before + track.length, track.stride));
    track.overhang = max(end_of_last() - padded, 0);
  }
  return track;
}

}  // namespace

void validate_window(Tensor x, const Window& window) {
  require_min_rank(x, 3);
  const auto expect_rank = [&](size_t count, std::string_view what) {
    if (count + 2 == x.shape().size()) return;
    fail<ModelError>("{} needs {} for {} axes, but they are given for {}", describe(x), what,
                     x.rank() - 2, count);
  };
  expect_rank(window.size.size(), "window sizes");
  expect_rank(window.strides.size(), "strides");
  expect_rank(window.dilations.size(), "dilations");
  expect_rank(window.padding.before.size(), "pads");
  expect_rank(window.padding.after.size(), "pads");
  for (const Ints& steps : {window.strides, window.dilations}) {
    for (const int64_t step : steps) {
      if (step >= 1 && step <= kMaxStep) continue;
      fail<ModelError>("strides and dilations must be from 1 to {}, but one is {}", kMaxStep, step);
    }
  }
  for (const Expr amount : joined(window.padding.before, window.padding.after)) {
    x.context().require(
        (0 <= amount) & (amount <= ir::kLargestSize),
        fmt::format("pads must be from 0 to 2^48, but one is {}", to_string(amount)));
  }
  for (const Expr taps : valid_shape(x.context(), window.size)) {
    x.context().require(taps > 0,
                        fmt::format("the window {} must not be empty", to_string(window.size)));
  }
}

Tracks tracks_of(Tensor x, const Window& window) {
  validate_window(x, window);
  Tracks tracks;
  for (int axis = 0; axis < x.rank() - 2; ++axis) tracks.push_back(track_along(x, window, axis));
  return tracks;
}

Shape positions_of(const Tracks& tracks) {
  return mapped(tracks, [](const Track& track) { return track.positions; });
}

Shape taps_of(const Tracks& tracks) {
  return mapped(tracks, [](const Track& track) { return track.taps; });
}

Exprs cell_of(const Tracks& tracks, const Exprs& position, const Exprs& tap) {
  Exprs cell;
  for (size_t axis = 0; axis < tracks.size(); ++axis) {
    cell.push_back(position[axis] * tracks[axis].stride + tap[axis] * tracks[axis].dilation);
  }
  return cell;
}

Tensor padded_for(const Tracks& tracks, Tensor x, Expr fill) {
  Padding padding{{0, 0}, {0, 0}};
  for (const Track& track : tracks) {
    padding.before.push_back(track.before);
    padding.after.push_back(track.after + track.overhang);
  }
  return pad(x, padding, fill);
}

Tensor conv(Tensor x, Tensor weights, const Window& window, int64_t groups) {
  Context& context = x.context();
  require_type(x, Elements::Number);
  require_same_type({x, weights});
  require_rank(weights, x.rank(), "the weights");
  if (groups < 1) fail<ModelError>("the number of groups is {}, and must be 1 or more", groups);
  const Tracks tracks = tracks_of(x, window);
  const Expr depth = divide_evenly(context, x.dim(1), groups, "the number of input channels");
  const Expr width =
      divide_evenly(context, weights.dim(0), groups, "the number of output channels");
  require_shape(weights, joined({weights.dim(0), depth}, window.size), "the weights");

  const Tensor padded = padded_for(tracks, x, ir::literal(x.dtype(), 0));
  const Shape shape = joined({x.dim(0), weights.dim(0)}, positions_of(tracks));
  return compute(context, shape, [&](const Exprs& i) {
    const Expr first_channel = groups == 1 ? 0 : i[1] / width * simplify(depth);
    const auto term = [&](Expr channel, const Exprs& tap) {
      return padded(joined({i[0], first_channel + channel}, cell_of(tracks, drop(i, 2), tap))) *
             weights(joined({i[1], channel}, tap));
    };
    if (simplify(depth).integer() == 1) {
      return sum(context, taps_of(tracks), [&](const Exprs& tap) { return term(0, tap); });
    }
    return sum(context, joined({simplify(depth)}, taps_of(tracks)),
               [&](const Exprs& k) { return term(k[0], drop(k, 1)); });
  });
}

Expr is_within(const Exprs& at, const Shape& shape) {
  Expr inside = ir::boolean(true);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    inside = inside & (0 <= at[axis]) & (at[axis] < shape[axis]);
  }
  return inside;
}

}  // namespace plait::ops
