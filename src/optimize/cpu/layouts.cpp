// Where a CPU departs from layouts that flow forwards, so that its vectors hold whole runs of
// channels.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// A channels-last copy of an input takes a twentieth as long as its products with this many
/// columns, which would otherwise each go to another cache line for every term.
constexpr int64_t kColumnsForACopy = 256;
/// With fewer, the channels lie close enough together as they are.
constexpr int64_t kRowsForACopy = 256;
/// From this many transposed operands on, a map is better computed as they lie, and then
/// transposed.
constexpr int kManyOperands = 3;

std::optional<Contraction> by_weights(Expr body, const Exprs& axes) {
  const auto c = best_contraction(body, axes);
  return c && tensor_of(c->b).is_constant() ? c : std::nullopt;
}

/// A contraction's further columns, such as the phases of a transposed convolution, go between its
/// rows as its reader interleaves them. That reader's subscripts then add up to a plain address.
Exprs as_read_by(Tensor reader, Tensor original, const Draft& draft, Exprs order) {
  const auto c = by_weights(draft.body, draft.axes);
  const auto is_column = [&](Expr axis) { return !depends_on(c->a, axis); };
  if (!c || std::ranges::none_of(c->batch, is_column)) return order;
  const Exprs reads = reads_in(reader.body());
  const Exprs indices = indices_of(*std::ranges::find(reads, original, tensor_of));
  const auto place = [&](Expr axis) {
    const Expr index = indices[position_of(draft.axes, axis)];
    const auto own =
        std::ranges::find_if(reader.axes(), [&](Expr e) { return depends_on(index, e); });
    return std::pair(own - reader.axes().begin(), is_column(axis));
  };
  std::ranges::stable_sort(order.begin(), order.end() - 1, {}, place);
  return order;
}

class Layouts {
 public:
  Layouts(const Graph& graph, const target::Cpu& cpu) : cpu_(cpu) {
    for (Tensor tensor : graph.tensors()) {
      if (tensor.kind() != TensorKind::Compute) continue;
      for (Tensor operand : tensor.operands()) readers_[operand].push_back(tensor);
    }
  }

  Exprs operator()(Tensor original, Draft& draft, bool is_pinned) {
    if (is_pinned) return gains_by_a_copy(draft) ? preferred_order(draft) : draft.axes;
    if (is_reduction(original)) read_channels_last(draft);
    Exprs order = preferred_order(draft);
    const std::vector<Tensor>& readers = readers_[original];
    if (is_reduction(original) && readers.size() == 1)
      return as_read_by(readers[0], original, draft, order);
    if (is_reduction(original) || readers.empty()) return order;
    const auto c = by_weights(readers[0].body(), readers[0].axes());
    if (!c || tensor_of(c->a) != original) return order;
    // A pad is a copy anyway.
    const bool is_free =
        moves_elements(original) && (c->depth.size() > 1 || !is_plain_read(original.body()));
    return is_free || gains_by_pairs(*c) ? as_summed_by(*c, order) : order;
  }

 private:
  bool fills_vectors(Expr axis) const { return hinted(extent_of(axis)) >= cpu_.lanes(DType::F32); }

  /// The one long axis of the sum that is a subscript by itself, if there is one.
  Expr channels_of(const Contraction& c) const {
    const Exprs channels = filtered(
        c.depth, [&](Expr axis) { return contains(indices_of(c.a), axis) && fills_vectors(axis); });
    return channels.size() == 1 ? channels[0] : Expr();
  }

  /// If a fold samples an image at points that come from data, the axis along which they stay put.
  Expr sampled_channels(Expr read, const Draft& draft) const {
    const Exprs indices = indices_of(read);
    const Expr samples = volume(draft.axes) * volume(reduction_of(draft.body).axes);
    if (indices.empty() || !indices.back().node().reads ||
        hinted(samples) < hinted(product(tensor_of(read).shape())))
      return {};
    for (Expr axis : std::views::reverse(draft.axes)) {
      const auto moves = [&](Expr e) { return depends_on(e, axis); };
      if (contains(indices, axis) && fills_vectors(axis) && !moves(guard_of(read)) &&
          std::ranges::count_if(indices, moves) == 1)
        return axis;
    }
    return {};
  }

  /// Samplers, which would gather each element, and wide products of an input read a copy.
  void read_channels_last(Draft& draft) {
    const auto c = by_weights(draft.body, draft.axes);
    const auto channels_in = [&](Expr read) {
      if (!c || read != c->a || tensor_of(read).kind() != TensorKind::Input)
        return sampled_channels(read, draft);
      const Exprs columns = filtered(draft.axes, [&](Expr e) { return !depends_on(read, e); });
      const bool pays =
          hinted(volume(columns)) >= kColumnsForACopy && hinted(volume(c->rows)) >= kRowsForACopy;
      return pays ? channels_of(*c) : Expr();
    };
    draft.body = rewrite(draft.body, [&](Expr e) {
      const Expr channels = e.op() == Op::Read ? channels_in(e) : Expr();
      if (!channels.defined()) return e;
      return with_axis_last(e, channels, [&](const Exprs& axes, Expr body) {
        const Tensor copy =
            define_over(*body.context(), axes, body, {.origins = draft.label.origins});
        return copies_.try_emplace(copy.body(), copy).first->second;
      });
    });
  }

  /// Only contiguous terms are paired. Half of the columns must pay for that, and the rest for a
  /// transposition.
  bool gains_by_pairs(const Contraction& c) const {
    const auto columns = extent_of(c.column).integer();
    const auto depth = c.depth.size() == 1 ? extent_of(c.depth[0]).integer() : std::nullopt;
    return c.a.dtype() == DType::F32 && columns && depth && c.batch.empty() &&
           target::paired_product(cpu_, *columns / 2, *depth) != nullptr;
  }

  /// With its operand's channels last, the sum runs along cache lines.
  Exprs as_summed_by(const Contraction& c, Exprs order) const {
    if (const Expr channels = channels_of(c); channels.defined()) {
      const Expr last = tensor_of(c.a).axes()[position_of(indices_of(c.a), channels)];
      std::erase(order, last);
      order.push_back(last);
    }
    return order;
  }

  bool gains_by_a_copy(const Draft& draft) const {
    if (draft.axes.empty()) return false;
    const Expr last = preferred_order(draft).back();
    const auto is_transposed = [&](Expr read) {
      return is_reduction(tensor_of(read)) && tensor_of(read).rank() > 1 &&
             indices_of(read).back() == last;
    };
    return last != draft.axes.back() && fills_vectors(last) &&
           std::ranges::count_if(reads_in(draft.body), is_transposed) >= kManyOperands;
  }

  const target::Cpu& cpu_;
  std::unordered_map<Tensor, std::vector<Tensor>> readers_;
  std::unordered_map<Expr, Tensor> copies_;  ///< By their formulas.
};

}  // namespace

Graph choose_cpu_layouts(const Graph& graph, const target::Cpu& cpu) {
  return arrange_axes(graph, Layouts(graph, cpu));
}

}  // namespace plait::optimize
