// Exporters write a mask as a number to add, and often make it from data, so no formula says which
// keys it hides. Here its values say so: they give the band of keys around the diagonal, outside
// which it is far below its row's best. If a head's products are too small to make up for that, the
// exponentials there are exactly 0, and the scores may as well be minus infinity. Any other head
// gets a band of all its keys. Either way no result changes, and ir/ranges.hpp finds the bounds.
#include <algorithm>
#include <limits>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/product.hpp"
#include "ir/ranges.hpp"
#include "ir/softmax.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// With fewer, testing the operands takes about as long as the keys that are skipped.
constexpr int64_t kFewestQueries = 192;
/// Distances are searched as i32, which has twice the lanes.
constexpr int64_t kLongestDistance = std::numeric_limits<int32_t>::max();
/// A mask hides a key by at least this much. The smallest in use is 10,000.
constexpr double kLeastGap = 4096;
/// No float of any width has the exponential of minus this.
constexpr double kUnderflow = 1024;
/// Two scores move, each by twice as much once it is rounded, and the mask has its own rounding.
constexpr double kMargin = 8;
constexpr int kMostStepsFromProduct = 6;

/// A score, as the product of a query and a key and what is done to that.
struct Masked {
  /// The product's read.
  Expr product;
  /// The score if the product is 0.
  Expr mask;
  /// How far the score is from that at most, in terms of a product that is positive.
  Expr reach;
};

class Banding {
 public:
  Banding(const Draft& draft, Expr key) : draft_(draft), key_(key) {}

  /// Nothing, if there is no mask that could give a band.
  std::optional<Expr> confined(Expr score) {
    const auto masked = match(score, kMostStepsFromProduct);
    if (!masked) return std::nullopt;
    const Product product = product_in(masked->product).value();
    if (product.rows.empty() || product.depth.size() != 1) return std::nullopt;
    query_ = product.rows.back();
    const Expr mask = masked->mask;
    // One that each head has for itself is a bias, and would cost as much to search as it saves.
    const bool is_shared = product.batch.empty() || !depends_on(mask, product.batch.back());
    const Expr pays =
        (queries() >= kFewestQueries) & (max(queries(), extent_of(key_)) <= kLongestDistance);
    if (!is_shared || !depends_on(mask, query_) || !depends_on(mask, key_) || pays.is_false())
      return std::nullopt;

    const Band band = band_of(mask);
    const Expr is_used = pays & ((band.ahead < extent_of(key_) - 1) | (band.back < queries() - 1));
    const Expr depth = product.depth[0];
    const Expr most = largest(product.a, query_, depth, is_used) *
                      largest(product.b, key_, depth, is_used) *
                      cast(masked->product.type(), extent_of(depth));
    const Expr reach = substitute(masked->reach, {{masked->product, most * kMargin}});
    const Expr is_safe = is_used & (reach + kUnderflow < band.gap);
    const Expr is_seen = (key_ <= query_ + count(select(is_safe, band.ahead, extent_of(key_)))) &
                         (query_ <= key_ + count(select(is_safe, band.back, queries())));
    return select(is_seen, score, lowest(score.dtype()));
  }

 private:
  /// How far the keys that are not hidden lie from the query, and by how little any other is.
  struct Band {
    Expr ahead;
    Expr back;
    Expr gap;
  };

  Expr queries() const { return extent_of(query_); }

  std::optional<Product> product_in(Expr e) const {
    if (!is_plain_read(e) || tensor_of(e).kind() != TensorKind::Compute || !e.type().is_float())
      return std::nullopt;
    return as_product(expand_read(e), draft_.axes, key_);
  }

  std::optional<Masked> match(Expr e, int steps) const {
    if (product_in(e) && depends_on(e, key_)) return Masked{e, literal(e.type(), 0), e};
    if (reads_map(e)) e = expand_read(e);
    if (steps == 0 || !e.type().is_float()) return std::nullopt;
    const bool scales = e.op() == Op::Mul || e.op() == Op::Div;
    const bool shifts = contains(std::array{Op::Add, Op::Sub, Op::Max, Op::Select}, e.op());
    if (!scales && !shifts && e.op() != Op::Cast && e.op() != Op::Tanh) return std::nullopt;

    Exprs args(e.args().begin(), e.args().end());
    for (size_t n = 0; n < (e.op() == Op::Div ? 1 : args.size()); ++n) {
      auto inner = match(args[n], steps - 1);
      if (!inner) continue;
      if (scales) {
        const Expr factor = args[1 - n];
        if (std::ranges::any_of(draft_.axes, [&](Expr axis) { return depends_on(factor, axis); }))
          return std::nullopt;
        inner->reach = apply(e.op(), {inner->reach, abs(factor)});
      }
      // Before it is scaled, a product may overflow a narrow type, and then so does this.
      inner->reach = cast(e.type(), inner->reach);
      args[n] = inner->mask;
      inner->mask = with_args(e, args);
      return inner;
    }
    return std::nullopt;
  }

  Band band_of(Expr mask) const {
    const Expr best = folded(Op::Max, {key_}, mask);
    const Expr is_hidden = mask < best - abs(best) - kLeastGap;
    const auto farthest = [&](Expr distance) {
      const Expr seen = select(is_hidden, 0, cast(DType::I32, distance));
      return as_count(cast(DType::I64, folded(Op::Max, {query_}, folded(Op::Max, {key_}, seen))));
    };
    const Expr nearest = folded(Op::Max, {key_}, select(is_hidden, mask, lowest(mask.dtype())));
    return {.ahead = farthest(key_ - query_),
            .back = farthest(query_ - key_),
            .gap = folded(Op::Min, {query_}, best - nearest)};
  }

  /// The largest magnitude in a head's queries or keys. Unless it `is_used`, that reads nothing.
  Expr largest(Expr operand, Expr row, Expr depth, Expr is_used) const {
    if (reads_map(operand) && reads_in(expand_read(operand)).size() == 1)
      operand = expand_read(operand);
    const Expr is_read = row < count(select(is_used, extent_of(row), 0));
    const Expr term = select(is_read, abs(operand), lowest(operand.dtype()));
    return folded(Op::Max, {depth}, folded(Op::Max, {row}, term, {depth}));
  }

  static Expr as_count(Expr e) { return cast(kIndex, clamp(e, 0, kLargestSize)); }
  Expr count(Expr value) const { return as_count(stored(draft_, cast(DType::I64, value))); }

  Expr folded(Op op, const Exprs& axes, Expr term, const Exprs& others = {}) const {
    return stored(draft_, fold_over(*key_.context(), op, axes, term), others);
  }

  const Draft& draft_;
  Expr key_;
  Expr query_;
};

void confine(Draft& draft) {
  for (const Expr key : Exprs(draft.axes)) {
    const auto power = match_power(draft.body, key);
    if (!power || !bounds_on(power->score, key, lowest(power->score.dtype())).empty()) continue;
    const auto confined = Banding(draft, key).confined(power->score);
    if (!confined) continue;
    const Expr score = stored(draft, *confined);
    draft.body = exp(score - stored(draft, fold_over(*key.context(), Op::Max, {key}, score)));
    return;
  }
}

}  // namespace

Graph find_bands(const Graph& graph) {
  bool has_any = false;
  const Graph banded = rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || draft.body.op() != Op::Exp || original.is_constant())
      return Tensor();
    const Expr before = draft.body;
    confine(draft);
    has_any |= draft.body != before;
    return Tensor();
  });
  // Layers have the same mask, and so the same band. One that has turned out to be a formula of
  // the indices need not be stored.
  return has_any ? normalize(inline_maps(banded)) : graph;
}

}  // namespace plait::optimize
