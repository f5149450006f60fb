#include "schedule/cpu/accumulators.hpp"

#include <algorithm>
#include <bit>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/product.hpp"
#include "schedule/cpu/shuffles.hpp"

namespace plait::schedule {

using namespace ir;

Accumulators::Accumulators(Block& block, const Reduction& reduction, int chains, int lanes)
    : reduction_(reduction), lanes_(lanes) {
  for (int chain = 0; chain < chains; ++chain) {
    for (Expr identity : reduction.identity) {
      vars_.push_back(reduction.axes[0].context()->local("acc", identity.type().with_lanes(lanes)));
      block.emplace_back(Let{vars_.back(), identity, true});
    }
  }
}

void Accumulators::add(Block& block, const Exprs& tuples) const {
  Assign update{.vars = {vars_.begin(), vars_.begin() + std::ssize(tuples)}};
  for (int chain = 0; chain * width() < tuples.size(); ++chain) {
    append(update.values, accumulated(reduction_, tuple(chain), slice(tuples, chain)));
  }
  block.emplace_back(std::move(update));
}

void Accumulators::over(
    Block& block, const Loop& loop, int64_t step,
    const std::function<void(Block&, const Loop&, const Accumulators&)>& fold) const {
  const int64_t size = std::max<int64_t>(step, 1);
  const bool rounds = reduction_.simple_op() == Op::Add && vars_[0].type().is_float();
  if (!rounds || proves(loop.length() <= 2 * size)) {
    fold(block, loop, *this);
    return;
  }
  repeat(block, *loop.axis.context(), ceil_div(loop.length(), size), [&](Block& body, Expr number) {
    const Expr begin = loop.begin + number * size;
    const Accumulators partial(body, reduction_, chains(), lanes_);
    const Expr end =
        exact_quotient(loop.length(), size) ? begin + size : min(begin + size, loop.end);
    fold(body, {loop.axis, begin, end}, partial);
    add(body, partial.vars_);
  });
}

Exprs Accumulators::total(Block& block) const {
  std::vector<Exprs> tuples;
  for (int chain = 0; chain < chains(); ++chain) tuples.push_back(tuple(chain));
  for (size_t i = 0; i + 1 < tuples.size(); i += 2)
    tuples.push_back(reduction_.combine(tuples[i], tuples[i + 1]));
  return fold_lanes(block, {tuples.back()});
}

Exprs Accumulators::totals(Block& block) const {
  std::vector<Exprs> tuples;
  for (int chain = 0; chain < chains(); ++chain) tuples.push_back(tuple(chain));
  tuples.resize(std::bit_ceil(tuples.size()), Exprs(tuples.back()));
  return mapped(fold_lanes(block, std::move(tuples)),
                [&](Expr e) { return lanes_from(e, 0, chains()); });
}

/// Each step halves the lanes that a result has, and puts two tuples into one while it can.
Exprs Accumulators::fold_lanes(Block& block, std::vector<Exprs> tuples) const {
  for (int half = lanes_ / 2; half >= 1; half /= 2) {
    for (Exprs& each : tuples) each = mapped(each, [&](Expr e) { return let(block, "half", e); });
    const size_t sources = std::min<size_t>(tuples.size(), 2);
    const auto halves = [&](size_t first, int offset) {
      std::vector<int> positions(sources * tuples[first][0].type().lanes / 2);
      for (int i = 0; i < std::ssize(positions); ++i) positions[i] = i + i / half * half + offset;
      Exprs parts;
      for (size_t i = 0; i < width(); ++i)
        parts.push_back(ir::shuffle(tuples[first][i], tuples[first + sources - 1][i], positions));
      return parts;
    };
    std::vector<Exprs> folded;
    for (size_t first = 0; first < tuples.size(); first += sources)
      folded.push_back(reduction_.combine(halves(first, 0), halves(first, half)));
    tuples = std::move(folded);
  }
  return tuples[0];
}

Exprs Accumulators::slice(const Exprs& tuples, int chain) const {
  const auto part = std::span(tuples).subspan(chain * width(), width());
  return {part.begin(), part.end()};
}

}  // namespace plait::schedule
