#include "optimize/cpu/block_scaled.hpp"

#include <algorithm>
#include <limits>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/block_scaled.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/encoding.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

constexpr int kShortestRun = block_scaled::kLongestRun / 2;

/// A weight's integer, as an unsigned code less a zero point.
struct Codes {
  Expr code;
  Expr zero;
  DType field;
};

std::optional<Codes> codes_of(Expr integer) {
  while (is_expandable(integer)) integer = expand_read(integer);
  const bool has_zero = integer.op() == Op::Sub;
  const Expr code = has_zero ? integer.arg(0) : integer;
  const Expr zero = has_zero ? integer.arg(1) : literal(DType::I32, 0);
  const Range range = hull(value_range(code), value_range(zero));
  for (const DType field : {DType::U4, DType::U8}) {
    if (range.low < -Scaled::kLargestCode || !fits({0, range.high - range.low}, field)) continue;
    return Codes{code - range.low, zero - range.low, field};
  }
  return std::nullopt;
}

/// A sum's terms, counted through all its axes.
class Terms {
 public:
  explicit Terms(Exprs depth) : depth_(std::move(depth)), count_(volume(depth_).bits()) {}

  Expr at(Expr formula, Expr term) const {
    return substitute(formula, depth_, unflatten(term, mapped(depth_, extent_of)));
  }

  /// An axis over the blocks of that length.
  Expr blocks(int64_t length) const { return depth_[0].context()->axis(count_ / length); }

  /// The longest of several blocks within which `formula` does not change, or 0.
  int64_t block_of(Expr formula) const {
    for (int64_t length = Packing::kLongestBlock; length >= kShortestRun; length /= 2) {
      if (count_ % length != 0 || count_ == length) continue;
      const Expr inside = depth_[0].context()->axis(length);
      if (!depends_on(at(formula, blocks(length) * length + inside), inside)) return length;
    }
    return 0;
  }

 private:
  Exprs depth_;
  int64_t count_;
};

/// The one that takes the most terms at once. A run's sums may be in 16 bits if they cannot
/// overflow.
const target::ProductInstruction* dot_for_runs(Expr weight, const target::Cpu& cpu) {
  auto dots = target::dot_products(cpu);
  const Range range = value_range(weight);
  for (const auto* narrow : target::dot_products(cpu, DType::I16)) {
    const int64_t most = range_of_type(narrow->a).high * block_scaled::kLongestRun / narrow->lanes;
    if (fits({range.low * most, range.high * most}, narrow->sum)) dots.push_back(narrow);
  }
  std::erase_if(dots, [&](const auto* one) { return !holds(one->b, weight); });
  return dots.empty() ? nullptr : std::ranges::max(dots, {}, &target::ProductInstruction::terms);
}

/// `y` quantized to 8 bits and back, with the largest magnitude of each block as 127.
Expr through_bytes(const Draft& y, int64_t block) {
  constexpr double kLargest = 127;
  Context& context = *y.body.context();
  const Label label{.origins = y.label.origins};
  const Expr term = y.axes.back();
  const Expr number = context.axis(extent_of(term) / block);
  Exprs blocks(y.axes.begin(), y.axes.end() - 1);
  blocks.insert(blocks.begin(), number);
  const Expr largest = reduce(context, Op::Max, {block}, [&](const Exprs& k) {
    return abs(substitute(y.body, {{term, number * block + k[0]}}));
  });
  const Expr step = max(define_over(context, blocks, largest, label)(blocks) / kLargest,
                        double{std::numeric_limits<float>::min()});
  const Expr scale =
      substitute(define_over(context, blocks, step, label)(blocks), {{number, term / block}});
  return cast(DType::F32, cast(DType::I8, cast(DType::I32, round(y.body / scale)))) * scale;
}

}  // namespace

bool quantizes(const target::Cpu& cpu) {
  return !cpu.policy.exact && !target::dot_products(cpu).empty();
}

Graph quantize_operands(const Graph& graph, const target::Cpu& cpu) {
  const auto block_of = [](Tensor tensor) {
    return tensor.method() ? tensor.method()->may_quantize_by : 0;
  };
  if (!quantizes(cpu) || std::ranges::none_of(graph.tensors(), block_of)) return graph;
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    const int64_t block = block_of(original);
    if (block < kShortestRun || original.is_constant()) return Tensor();
    const int64_t depth = original.shape().back().integer().value_or(0);
    if (depth > block && depth % block == 0) draft.body = through_bytes(draft, block);
    return Tensor();
  });
}

std::optional<Factors> block_scaled_factors(const Contraction& c, Copies& copies,
                                            const target::Cpu& cpu) {
  const auto a = c.batch.empty() && !cpu.policy.exact ? as_scaled(c.a) : std::nullopt;
  const auto b = a ? as_scaled(c.b) : std::nullopt;
  const auto codes = b ? codes_of(b->codes) : std::nullopt;
  if (!codes || !holds(DType::I8, a->codes) || !a->codes.node().reads ||
      !depends_on_any(a->scale, c.depth) || !depends_on(b->scale, c.column))
    return std::nullopt;
  const target::ProductInstruction* dot = dot_for_runs(b->codes, cpu);
  const Terms terms(c.depth);
  const int64_t block = std::min(terms.block_of(b->scale), terms.block_of(codes->zero));
  const int64_t run =
      std::min({block, terms.block_of(a->scale), int64_t{block_scaled::kLongestRun}});
  if (dot == nullptr || run == 0) return std::nullopt;

  const Packing packing{.instruction = dot->name,
                        .width = cpu.lanes(DType::F32) * target::kBlockScaledTile.vectors,
                        .layout = Packing::Layout::BlockScaled,
                        .group = dot->terms,
                        .field = codes->field,
                        .zero_point = static_cast<int>(codes->zero.integer().value_or(0)),
                        .blocks = 1};
  Context& context = *c.column.context();
  const int bits = bit_width(packing.field);
  const int in_word = bit_width(DType::U32) / bits;
  const Expr runs = terms.blocks(run);
  const Expr words = context.axis(run / in_word);
  const Expr members = context.axis(in_word);

  Expr word = literal(DType::U32, 0);
  for (int member = 0; member < in_word; ++member) {
    const Expr code = terms.at(codes->code, runs * run + words * in_word + member);
    word = word | cast(DType::U32, code)
                      << block_scaled::field_for(member, in_word, packing.group).bits() * bits;
  }
  const auto parameter = [&](Expr value) {
    const Expr blocks = terms.blocks(block);
    return substitute(copies.in_panels(c, {blocks}, terms.at(value, blocks * block), packing.width),
                      {{blocks, runs / (block / run)}});
  };
  Exprs parameters{parameter(cast(narrowest_float(b->scale), b->scale))};
  if (!codes->zero.is_literal()) parameters.push_back(parameter(cast(DType::U8, codes->zero)));

  Exprs by_run = filtered(c.rows, [&](Expr row) { return depends_on(c.a, row); });
  by_run.insert(by_run.begin(), runs);
  const Expr scale = copies.make(by_run, terms.at(a->scale, runs * run))(by_run);
  const Expr term = context.axis(run);
  Exprs by_term = by_run;
  by_term.push_back(term);
  const Expr moved = cast(dot->a, a->codes + block_scaled::offset_in(dot->a));
  const Expr code = copies.make(by_term, terms.at(moved, runs * run + term))(by_term);

  return Factors{
      block_scaled::row_factor(substitute(code, {{term, words * in_word + members}}), scale),
      block_scaled::column_factor(copies.in_panels(c, {runs, words}, word, packing.width), members,
                                  parameters, packing),
      {runs, words, members},
      packing};
}

}  // namespace plait::optimize
