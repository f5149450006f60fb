// The partial results are one more tensor, so fusion may compute them where their operand is made.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Less work than this is not worth a second kernel.
constexpr int64_t kFewestElements = 32 << 10;
/// The columns that one task needs, to read memory in runs.
constexpr int64_t kColumnsPerTask = 256;
constexpr int kTasksPerThread = 4;
constexpr int64_t kDepthOfAPart = 512;

/// The terms in one part.
struct PartSize {
  int64_t fewest;
  int64_t most;
};
constexpr PartSize kAlongRows{256, 4096};
constexpr PartSize kDownColumns{32, 256};

Expr largest_read(Expr body) {
  const Exprs reads = reads_in(body);
  if (reads.empty()) return {};
  return std::ranges::max(reads, {},
                          [](Expr read) { return hinted(product(tensor_of(read).shape())); });
}

/// Makes `outer`, the axes that number the parts, out of the first of the reduction's.
void take_outer_axes(Reduction& reduction, Exprs& outer, PartSize size) {
  Exprs& axes = reduction.axes;
  while (axes.size() > 1 && hinted(volume({axes.begin() + 1, axes.end()})) >= size.fewest) {
    outer.push_back(axes.front());
    axes.erase(axes.begin());
  }
  const Expr axis = axes.front();
  const int64_t inside = hinted(volume({axes.begin() + 1, axes.end()}));
  const int64_t length = size.most / std::max<int64_t>(inside, 1);
  if (hinted(extent_of(axis)) <= 2 * length) return;

  Context& context = *axis.context();
  outer.push_back(context.axis(ceil_div(extent_of(axis), length)));
  axes.front() = context.axis(min(extent_of(axis), length));
  const Expr step = outer.back() * length + axes.front();
  const Expr exists = step < extent_of(axis);
  const Expr value = guard_reads(substitute(reduction.values[0], {{axis, step}}), exists);
  reduction.values[0] = select(exists, value, reduction.identity[0]);
}

/// Whether a product has so few results that threads could only share its sum.
bool is_deep(const Draft& draft, const Contraction& c, const target::Cpu& cpu) {
  constexpr int64_t kResultsPerTask = 4096;
  constexpr int64_t kFewRows = 16;
  const Expr area = volume(c.unshared());
  // Constants are packed already.
  if (c.depth.size() > 1 || !area.is_literal() || tensor_of(c.a).is_constant() ||
      tensor_of(c.b).is_constant())
    return false;
  // Attention over many queries is better off in one kernel.
  if (draft.method && !proves(volume(c.rows) <= kFewRows)) return false;
  const Expr depth = extent_of(c.depth[0]);
  const bool may_be_long = hinted(depth) >= kTasksPerThread * kDepthOfAPart ||
                           (!depth.is_literal() && proves(volume(c.batch) < cpu.threads));
  const int64_t read_by_a_part = kDepthOfAPart * (volume(c.rows) + extent_of(c.column)).bits();
  return may_be_long && area.bits() * kTasksPerThread <= read_by_a_part &&
         hinted(volume(draft.axes)) < kResultsPerTask * kTasksPerThread * cpu.threads;
}

/// Into a batch of shallow products, and one more for the last terms, so that no read needs a
/// guard. Each task then packs only its own part.
void split_depth(Draft& draft, const Contraction& c) {
  const Expr term = c.depth[0];
  const Expr parts = max(extent_of(term) - 1, 0) / kDepthOfAPart;
  Context& context = *term.context();
  const auto stored_sum = [&](Exprs axes, Expr first, Expr count) {
    append(axes, draft.axes);
    const Expr step = context.axis(count);
    const Expr sum = sum_over(context, {step}, substitute(c.a * c.b, {{term, first + step}}));
    const Tensor sums = define_over(context, axes, sum, {.origins = draft.label.origins});
    sums.method() = draft.method;
    return sums(axes);
  };
  const Expr part = context.axis(parts);
  const Expr whole =
      sum_over(context, {part}, stored_sum({part}, part * kDepthOfAPart, kDepthOfAPart));
  const Expr taken = parts * kDepthOfAPart;
  draft.body = stored(draft, whole) + stored_sum({}, taken, extent_of(term) - taken);
  draft.method = nullptr;
}

void split(Draft& draft, const target::Cpu& cpu) {
  if (const auto c = best_contraction(draft.body, draft.axes)) {
    if (is_deep(draft, *c, cpu)) split_depth(draft, *c);
    return;
  }
  Reduction reduction = reduction_of(draft.body);
  const Expr read = largest_read(draft.body);
  if (!reduction.simple_op() || !read.defined() || tensor_of(read).rank() == 0) return;
  const bool is_down_columns = depends_on_any(indices_of(read).back(), draft.axes) &&
                               !depends_on_any(indices_of(read).back(), reduction.axes);
  const PartSize size = is_down_columns ? kDownColumns : kAlongRows;
  const int64_t results = hinted(volume(draft.axes));
  const int64_t terms = hinted(volume(reduction.axes));
  const int64_t tasks = is_down_columns ? results / kColumnsPerTask : results;
  if (tasks >= kTasksPerThread * cpu.threads || terms <= 2 * size.most ||
      results * terms < kFewestElements)
    return;

  Exprs outer;
  take_outer_axes(reduction, outer, size);
  if (outer.empty()) return;
  Exprs axes = draft.axes;
  // Open sizes may give one part and many results, which are then best side by side.
  const bool keeps_last =
      is_down_columns || (!axes.empty() && !extent_of(axes.back()).is_literal());
  axes.insert(axes.end() - (keeps_last ? 1 : 0), outer.begin(), outer.end());
  const Tensor parts =
      define_over(*read.context(), axes, reduce(reduction), {.origins = draft.label.origins});
  reduction.axes = outer;
  reduction.values = {parts(axes)};
  draft.body = reduce(reduction);
}

}  // namespace

Graph split_reductions(const Graph& graph, const target::Cpu& cpu) {
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (draft.body.defined() && draft.body.op() == Op::Reduce && !original.is_constant())
      split(draft, cpu);
    return Tensor();
  });
}

}  // namespace plait::optimize
