#include <gmock/gmock.h>

#include "base/support.hpp"
#include "compile/harness.hpp"
#include "gpu/on_device/device.hpp"
#include "ir/traverse.hpp"
#include "schedule/gpu/tuples.hpp"
#include "schedule/steps.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using schedule::gpu::Grid;
using schedule::gpu::Tuples;
using schedule::gpu::Writer;
using ::testing::ElementsAre;

/// Each thread has a tile of values. For each, the largest across one axis and its coordinate
/// there. Ties are common and go to the earlier operand, so the order of the fold shows.
class ReduceScatter : public ::testing::TestWithParam<std::tuple<int, int>>, public GraphBuilder {
 protected:
  const int axis = std::get<0>(GetParam());
  const int tile = std::get<1>(GetParam());
  const Grid grid{{4, 3, 2}};
  const int threads = 24;
  const Tensor x = input({threads, tile});
  const Exprs identity{lowest(DType::F32), literal(DType::I32, 9)};

  static Exprs first_largest(const Exprs& a, const Exprs& b) {
    const Expr keeps = a[0] >= b[0];
    return {select(keeps, a[0], b[0]), select(keeps, a[1], b[1])};
  }
  static Expr both(const Exprs& tuple) { return tuple[0] * 100.0 + cast(DType::F32, tuple[1]); }

  /// The number of the threads that differ only along the axis.
  Expr team_of(Expr thread) const {
    const int stride = grid.stride(axis);
    return thread / (stride * grid.extents[axis]) * stride + thread % stride;
  }

  Tensor expected() const {
    const int stride = grid.stride(axis);
    const int sharers = grid.extents[axis];
    return define(context(), {threads / sharers, tile}, [&](const Exprs& i) {
      return both(reduce_tuple(context(), {sharers}, identity, first_largest, [&](const Exprs& k) {
        const Expr thread = (i[0] / stride * sharers + k[0]) * stride + i[0] % stride;
        return Exprs{floor(x({thread, i[1]})), cast(DType::I32, k[0])};
      }));
    });
  }

  /// It does so twice, so that the second round's stores race with the first one's loads unless a
  /// barrier comes before them.
  void write_kernel(Writer& out, Expr from, Expr to) const {
    out.kernel(1, threads, [&] { out.repeat(2, [&](Expr) { write_round(out, from, to); }); });
  }

  void write_round(Writer& out, Expr from, Expr to) const {
    const Tuples own(out, make_fold(context(), identity, first_largest), tile);
    out.unrolled(tile, [&](Expr i) {
      own.set(i, {floor(load(from, out.thread() * tile + i)), grid.coordinate(out.thread(), axis)});
    });
    const schedule::gpu::Slice slice = reduce_scatter(out, own, grid, axis);
    out.unrolled(slice.tuples.count(), [&](Expr i) {
      out.within("place", slice.first + i, tile, [&](Expr place) {
        out.store(to, team_of(out.thread()) * tile + place, both(slice.tuples.at(i)));
      });
    });
  }
};

TEST_P(ReduceScatter, GivesEachThreadItsSliceOfTheFold) {
  const target::Target target = device_target(1);
  const Tensor y = expected();
  const Graph graph = finish({y});
  driver::Compilation compiled{.forms{.plan{graph, {{.stages{{y, {}, true}}}}}}};
  const auto formulas = [&](const fuse::Kernel&, const schedule::PointerOf& pointer_of) {
    Writer out(context(), *target.gpu);
    write_kernel(out, pointer_of(x), pointer_of(y));
    return out.finish();
  };
  compiled.forms.schedule = schedule::schedule_steps(compiled.forms.plan, {formulas});
  lower::Lowered& lowered = compiled.forms.lowered;
  lowered = lower::make_mixed(compiled.forms.schedule, lower::Placement::Apart);
  lower::split_host_and_device(lowered.module);
  compiled.artifact = driver::generate(compiled.forms, target);
  EXPECT_TRUE(matches_evaluator(graph, compiled, target, {{}}, 0));
}

// Even cuts, uneven ones, and fewer elements than threads.
INSTANTIATE_TEST_SUITE_P(, ReduceScatter,
                         ::testing::Values(std::tuple(0, 8), std::tuple(0, 5), std::tuple(1, 2),
                                           std::tuple(2, 7)));

/// The statements of a kernel that sums a tile of f32 across one axis.
Block summing(Context& context, int threads, const Grid& grid, int axis, int tile) {
  const target::Gpu gpu = target::find_gpu("cuda:sm_75");
  const Reduction sum =
      make_fold(context, {literal(DType::F32, 0)},
                [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0]}; });
  Writer out(context, gpu);
  out.kernel(1, threads, [&] { reduce_scatter(out, Tuples(out, sum, tile), grid, axis); });
  return out.finish();
}

/// What they do with shared memory, in order.
std::vector<std::string> cooperation_in(const Block& block) {
  std::vector<std::string> steps;
  Expr scratch;
  walk(block, [&](const Stmt& stmt) {
    const auto* allocation = std::get_if<Allocate>(&stmt);
    const auto* store = std::get_if<Store>(&stmt);
    if (allocation != nullptr && allocation->memory == Allocate::Memory::Shared) {
      scratch = allocation->pointer;
      steps.push_back(std::to_string(allocation->count.bits()) + " slots");
    } else if (store != nullptr && store->pointer == scratch) {
      steps.emplace_back("store");
    } else if (store != nullptr && scratch.defined() && depends_on(store->value, scratch)) {
      add_unique(steps, std::string("load"));
    } else if (std::holds_alternative<Barrier>(stmt)) {
      steps.emplace_back("barrier");
    } else if (std::holds_alternative<If>(stmt)) {
      steps.emplace_back("if");
    } else if (std::holds_alternative<Atomic>(stmt)) {
      steps.emplace_back("atomic");
    }
  });
  return steps;
}

TEST(ReduceScatterText, IsOneRoundInWhichOnlyTheLoadsAreGuarded) {
  Context context;
  EXPECT_THAT(cooperation_in(summing(context, 24, {{4, 3, 2}}, 0, 5)),
              ElementsAre("120 slots", "barrier", "store", "barrier", "if", "load"));
}

TEST(ReduceScatterText, IsEmptyForAnAxisOfOneThread) {
  Context context;
  EXPECT_THAT(cooperation_in(summing(context, 24, {{24, 1, 1}}, 2, 5)), ElementsAre());
}

TEST(ReduceScatterText, NeedsAnAxisOfAGridOfAllTheThreads) {
  Context context;
  EXPECT_THROW(summing(context, 24, {{4, 3, 2}}, 3, 5), InternalError);
  EXPECT_THROW(summing(context, 24, {{4, 3, 2}}, -1, 5), InternalError);
  EXPECT_THROW(summing(context, 48, {{4, 3, 2}}, 0, 5), InternalError);
}

TEST(ReduceScatterText, MustFitInSharedMemory) {
  Context context;
  EXPECT_THAT([&] { summing(context, 256, {{32, 8, 1}}, 1, 65); },
              ::testing::ThrowsMessage<DeviceError>(
                  ::testing::HasSubstr("needs 66560 bytes of shared memory")));
}

}  // namespace
}  // namespace plait::testing
