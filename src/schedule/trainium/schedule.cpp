// A nest has few axes, and so few ways of laying them on the partitions and the free dimension.
// Each is written out and priced, and the cheapest stays. What a kernel keeps on chip may depend on
// the sizes, and then it has size cases, of which the host picks the first that fits.
#include "schedule/trainium/schedule.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "schedule/trainium/evaluator.hpp"
#include "schedule/trainium/footprint.hpp"
#include "schedule/trainium/host.hpp"

namespace plait::schedule {

using namespace ir;
using namespace schedule::tile;

namespace {

/// Long enough for a transfer to reach its full rate. A product is no wider than a PSUM bank.
constexpr int64_t kWidest = 2048;
constexpr int64_t kNarrowest = 8;

std::vector<Mapping> mappings_of(const Exprs& axes, int64_t width) {
  std::vector<Exprs> choices;
  for (size_t count : {1, 2, 0}) {
    if (count <= axes.size()) choices.emplace_back(axes.end() - count, axes.end());
  }
  std::vector<Mapping> mappings;
  for (const Exprs& columns : choices) {
    for (Expr rows : std::views::reverse(axes)) {
      if (!contains(columns, rows)) mappings.push_back({rows, columns, width});
    }
    mappings.push_back({{}, columns, width});
  }
  // These store a transpose.
  for (size_t n = 0; n + 1 < axes.size(); ++n) mappings.push_back({axes.back(), {axes[n]}, width});
  return mappings;
}

std::string place_of(Tensor tensor) {
  const std::vector<int>& origins = tensor.label().origins;
  return origins.empty() ? name_of(tensor) : tensor.context().origins()[origins.back()].text();
}

/// A kernel computes only on indices, so the host gives it the sizes that take other arithmetic.
Device launch_of(Block body, Block& host) {
  Substitution given;
  transform_exprs(body, [&](Expr e) {
    for (Expr size : find_all(e, Op::Cast)) {
      if (!size.type().is_index() || !is_uniform(size) || given.contains(size)) continue;
      given[size] = size.context()->local("size", kIndex);
      host.emplace_back(Let{given[size], size});
    }
    return substitute(e, given);
  });
  return {std::move(body)};
}

/// Whether a size is above 0 whenever all of `positive` are.
bool is_positive(Expr size, const Exprs& positive) {
  Substitution shifted;
  for (Expr known : positive) {
    for (Expr factor : known.op() == Op::Mul ? known.args() : Exprs{known}) {
      if (factor.op() == Op::Var && range_of(factor).low == 0) shifted[factor] = factor + 1;
    }
  }
  const Exprs factors = size.op() == Op::Mul ? size.args() : Exprs{size};
  return contains(positive, size) || std::ranges::all_of(factors, [&](Expr factor) {
           return contains(positive, factor) || proves(substitute(factor, shifted) > 0);
         });
}

/// The condition that no axis is empty, given that none of the `positive` sizes is 0.
Expr has_elements(const Exprs& axes, Exprs positive) {
  Expr exists = boolean(true);
  for (Expr size : mapped(axes, extent_of)) {
    if (is_positive(size, positive)) continue;
    exists = exists & (size > 0);
    positive.push_back(size);
  }
  return exists;
}

class NestScheduler {
 public:
  NestScheduler(const Nest& nest, Tensor result, const Hbm& hbm, const target::Trainium& machine)
      : nest_(nest), result_(result), hbm_(hbm), machine_(machine), dependences_(nest) {
    const int64_t widest = dependences_.depth_axes().empty() ? kWidest : machine.bank_width;
    for (int64_t width = widest; width >= kNarrowest; width /= 2) {
      choose_mapping(width);
      // Half is left for what is worth keeping.
      if (proves(sbuf_footprint(code(Reuse::Nothing)) <= machine.sbuf_bytes / 2)) return;
    }
    fail<UnsupportedError>("{}: it needs more values at once than the {} bytes of a partition hold",
                           place_of(result), machine.sbuf_bytes);
  }

  Block code(Reuse reuse) {
    Writer writer(result_.context(), machine_, reuse);
    Evaluator(writer, hbm_, dependences_, mapping_).write(nest_, result_);
    return writer.finish();
  }

 private:
  void choose_mapping(int64_t width) {
    std::optional<double> least;
    for (const Mapping& mapping : mappings_of(nest_.axes, width)) {
      Writer writer(result_.context(), machine_, Reuse::Everything);
      try {
        Evaluator(writer, hbm_, dependences_, mapping).write(nest_, result_);
      } catch (const Unfit&) {
        continue;
      }
      if (least && *least <= writer.cycles()) continue;
      least = writer.cycles();
      mapping_ = mapping;
    }
    ensure(least.has_value(), "{} has no layout", place_of(result_));
  }

  const Nest& nest_;
  Tensor result_;
  const Hbm& hbm_;
  const target::Trainium& machine_;
  Dependences dependences_;
  Mapping mapping_;
};

class TileScheduler {
 public:
  TileScheduler(const fuse::Plan& plan, const target::Trainium& machine)
      : graph_(plan.graph), machine_(machine) {}

  /// There are no empty tiles, so sizes that would make one are left to the host.
  Block schedule(const fuse::Kernel& kernel, const PointerOf& pointer_of) {
    const Tensor result = kernel.root();
    if (kernel.solved_as<fuse::HostWork>() != nullptr)
      return {Device{compute_on_host(result, pointer_of)}};

    const fuse::Formula& formula = *kernel.solved_as<fuse::Formula>();
    Exprs axes = formula.axes;
    for (Expr e : find_all(formula.value, Op::Reduce)) append(axes, reduction_of(e).axes);
    const Expr has_tiles = has_elements(axes, {});
    const auto on_host = [&] {
      const bool has_no_result = has_tiles == has_elements(formula.axes, {});
      return has_no_result ? Block{Device{empty_on_host(result, pointer_of)}}
                           : stages_on_host(kernel, pointer_of);
    };
    if (has_tiles.is_false()) return on_host();
    Block host;
    const Block choice = on_chip(kernel, pointer_of, mapped(axes, extent_of), host);
    append(host, has_tiles.is_true() ? choice : Block{If{has_tiles, choice, on_host()}});
    return host;
  }

 private:
  /// Its size cases, when the `sizes` are above 0. What they need of the host is appended to that.
  Block on_chip(const fuse::Kernel& kernel, const PointerOf& pointer_of, const Exprs& sizes,
                Block& host) const {
    const Tensor result = kernel.root();
    const Hbm hbm{pointer_of, [&](Tensor tensor) { return has_its_shape(tensor); }};
    const fuse::Formula& formula = *kernel.solved_as<fuse::Formula>();
    const std::vector<Nest> nests = nests_of(formula, machine_.partitions);
    std::vector<NestScheduler> parts;
    for (const Nest& nest : nests) parts.emplace_back(nest, result, hbm, machine_);

    // From the plainest case up, each taking over where it fits.
    Block choice;
    Expr last_fit;
    for (Reuse reuse : {Reuse::Nothing, Reuse::WithinRows, Reuse::Everything}) {
      Block body;
      for (size_t n = 0; n < nests.size(); ++n) {
        const Expr exists = has_elements(nests[n].axes, sizes);
        append(body,
               exists.is_true() ? parts[n].code(reuse) : Block{If{exists, parts[n].code(reuse)}});
      }
      const Expr fits = sbuf_footprint(body) <= machine_.sbuf_bytes;
      if (fits.is_false()) continue;
      const Block region{launch_of(with_prologue(std::move(body), formula, result, hbm), host)};
      if (fits.is_true()) {
        choice = region;
      } else if (fits == last_fit) {
        std::get<If>(choice[0]).then = region;
      } else {
        choice = {If{fits, region, choice}};
      }
      last_fit = fits;
    }
    return choice;
  }

  /// What an operation takes and gives is just elements in order.
  bool has_its_shape(Tensor tensor) const {
    return tensor.kind() == TensorKind::Compute || contains(graph_.inputs, tensor) ||
           contains(graph_.weights, tensor);
  }

  /// A kernel reads what sizes it can from its arguments' shapes, and makes its own result.
  static Block with_prologue(Block body, const fuse::Formula& formula, Tensor result,
                             const Hbm& hbm) {
    body.insert(body.begin(), ir::tile::result(hbm.pointer_of(result), result.shape()));
    Exprs wanted = free_vars(body);
    Block block;
    for (Expr read : reads_in(formula.value)) {
      const Tensor tensor = tensor_of(read);
      if (!hbm.has_its_shape(tensor) || !contains(wanted, hbm.pointer_of(tensor))) continue;
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        const Expr size = simplify(tensor.dim(axis));
        if (std::erase(wanted, size) > 0)
          block.emplace_back(Let{size, ir::tile::size(hbm.pointer_of(tensor), axis)});
      }
    }
    append(block, body);
    return block;
  }

  const Graph& graph_;
  const target::Trainium& machine_;
};

}  // namespace

Schedule schedule_for_trainium(const fuse::Plan& plan, const target::Trainium& machine) {
  TileScheduler scheduler(plan, machine);
  return schedule_steps(plan,
                        {.formulas = [&](const fuse::Kernel& kernel, const PointerOf& pointer) {
                          return scheduler.schedule(kernel, pointer);
                        }});
}

}  // namespace plait::schedule
