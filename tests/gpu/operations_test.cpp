// Every operation on every type, and every atomic update, in each dialect. Each is run, and is also
// given to the vendors' compilers.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <map>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "codegen/edge_cases.hpp"
#include "gpu/trial.hpp"
#include "ir/print.hpp"

namespace plait {
namespace {

using namespace ir;
using namespace harness;
using enum DType;

constexpr std::array kMath{Op::Exp, Op::Log, Op::Tanh, Op::Erf, Op::Sin, Op::Cos, Op::Pow};

Exprs formulas_of(Expr a, Expr b) {
  const Type type = a.type();
  Exprs formulas = every_operation({a, b}, /*has_fma=*/true);
  if (is_narrow(type.element) || type.is_bool()) return formulas;
  if (type.is_index()) {
    append(formulas, Exprs{a / 8, a % 8, 5 - 3 * a - b});
  } else if (type.is_float()) {
    // The first would differ if it were contracted, and the rest without their parentheses.
    append(formulas, Exprs{a * b - a, a - (b - a), a / (b * b), -(a + b), a * 0.1, b + 1e-40});
  } else {
    append(formulas, Exprs{a / -1, a % 0, (a ^ b) & 5, !(a | b), a + lowest(type.element),
                           cast(I64, !a) * 3, min(a >> 1, highest(type.element) - 1)});
  }
  if (type == F32) {
    for (const Op op : kMath) formulas.push_back(apply(op, op == Op::Pow ? Exprs{a, b} : Exprs{a}));
  }
  return formulas;
}

/// OpenCL allows its math functions up to 16 units in the last place.
bool is_close(Expr formula, Expr found, Expr expected) {
  if (!contains(kMath, formula.op()) || !std::isfinite(expected.real())) return false;
  const bool is_single = found.dtype() == F32;
  const double unit = std::max(std::abs(expected.real()) * (is_single ? 0x1p-23 : 0x1p-52),
                               is_single ? 0x1p-149 : 0x1p-1074);
  return std::abs(found.real() - expected.real()) <= 16 * unit;
}

/// One kernel, in which each group takes one type through every formula.
class Operations {
 public:
  explicit Operations(Trial& trial) {
    cases_.emplace_back(kIndex);
    for (const DType dtype : all_dtypes()) cases_.emplace_back(dtype);
    std::map<DType, int64_t> counts;
    for (Case& each : cases_) {
      for (const Expr formula : each.formulas) {
        each.offsets.push_back(counts[formula.dtype()]);
        counts[formula.dtype()] += each.pairs();
      }
    }
    std::map<DType, Expr> outputs;
    for (const auto& [dtype, count] : counts)
      outputs[dtype] = trial.pointer(results_[dtype] = Array(dtype, {count}));

    trial.add_kernel(cases_.size(), 1, [&](Expr group, Expr) {
      Block block;
      for (const Case& each : cases_) {
        const Expr values = trial.pointer(array_of(each.values));
        const Expr pair = trial.context().local("pair", kIndex, 0, each.pairs());
        const Exprs formulas =
            formulas_of(cast(each.type, load(values, pair / each.values.size())),
                        cast(each.type, load(values, pair % each.values.size())));
        Block stores;
        for (size_t k = 0; k < formulas.size(); ++k) {
          const DType dtype = formulas[k].dtype();
          stores.emplace_back(
              Store{outputs[dtype], each.offsets[k] + pair, cast(dtype, formulas[k])});
        }
        block.emplace_back(If{eq(group, block.size()), {For{pair, 0, each.pairs(), stores}}});
      }
      return block;
    });
  }

  void check() const {
    for (const Case& each : cases_) {
      for (int64_t pair = 0; pair < each.pairs(); ++pair) {
        const Expr a = each.values[pair / each.values.size()];
        const Expr b = each.values[pair % each.values.size()];
        const Exprs expected = formulas_of(a, b);
        for (size_t k = 0; k < expected.size(); ++k) {
          const Expr formula = each.formulas[k];
          const Expr found = literal_at(results_.at(formula.dtype()), each.offsets[k] + pair);
          ASSERT_TRUE(agree(formula, found, expected[k]) || is_close(formula, found, expected[k]))
              << to_string(formula) << " of " << to_string(each.type)
              << " with a = " << to_string(a) << ", b = " << to_string(b) << " is "
              << to_string(found) << ", not " << to_string(expected[k]);
        }
      }
    }
  }

 private:
  struct Case {
    explicit Case(Type type) : type(type) {}
    int64_t pairs() const { return std::ssize(values) * std::ssize(values); }

    Type type;
    Exprs values = edge_values(type);
    std::shared_ptr<Context> context = std::make_shared<Context>();
    Exprs formulas = formulas_of(context->local("a", type), context->local("b", type));
    /// Of each formula's results, in the array for its type.
    std::vector<int64_t> offsets;
  };

  std::vector<Case> cases_;
  std::map<DType, Array> results_;
};

/// One kernel, in which the threads of a group contend for a cell of each type under each
/// operation, in global and in shared memory. Every other update is an Add, without which a Min or
/// a Max would soon stop changing anything. The cells are neighbours, so that narrow ones share
/// words.
class Updates {
 public:
  explicit Updates(Trial& trial) {
    trial.add_kernel(1, kThreads, [&](Expr, Expr thread) {
      Block before;
      Block during;
      Block after;
      for (const DType dtype : {I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64}) {
        const Case& each = cases_.emplace_back(dtype);
        const Expr cells = trial.pointer(each.cells);
        const Expr values = trial.pointer(each.values);
        const Expr previous = trial.pointer(each.previous);
        const Expr tile = trial.allocate(before, dtype, kOps.size(), Allocate::Memory::Shared);
        const Expr is_copier = thread < kOps.size();
        before.emplace_back(
            If{is_copier, {Store{tile, thread, load(cells, kOps.size() + thread)}}});
        after.emplace_back(If{is_copier, {Store{cells, kOps.size() + thread, load(tile, thread)}}});
        for (size_t cell = 0; cell < kCells; ++cell) {
          for (const int turn : {0, 1}) {
            const Expr held = trial.context().local("held", dtype);
            const Expr update = 2 * thread + turn;
            during.emplace_back(Atomic{op_of(cell, turn), cell < kOps.size() ? cells : tile,
                                       cell % kOps.size(), load(values, update), held});
            during.emplace_back(Store{previous, cell * kUpdates + update, held});
          }
        }
      }
      for (const Block& part : {during, after}) {
        before.emplace_back(Barrier{});
        append(before, part);
      }
      return before;
    });
  }

  void check() const {
    for (const Case& each : cases_) {
      for (size_t cell = 0; cell < kCells; ++cell) {
        std::vector<int64_t> from;
        std::vector<int64_t> to;
        for (int update = 0; update < kUpdates; ++update) {
          const Expr held = literal_at(each.previous, cell * kUpdates + update);
          from.push_back(held.bits());
          to.push_back(
              combined(op_of(cell, update % 2), held, literal_at(each.values, update)).bits());
        }
        EXPECT_TRUE(is_one_path(literal(each.dtype, kFirst).bits(),
                                literal_at(each.cells, cell).bits(), from, to))
            << info(op_of(cell, 0)).name << " of " << name_of(each.dtype) << ", cell " << cell;
      }
    }
  }

 private:
  static constexpr std::array kOps{Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max};
  static constexpr int kThreads = 64;
  static constexpr int kUpdates = 2 * kThreads;
  static constexpr int kCells = 2 * kOps.size();
  static constexpr int kFirst = 3;

  static Op op_of(size_t cell, int turn) { return turn == 0 ? kOps[cell % kOps.size()] : Op::Add; }

  struct Case {
    explicit Case(DType dtype) : dtype(dtype) {}

    DType dtype;
    Array cells = array_of(dtype, std::vector<double>(round_up(kCells, 4), kFirst));
    Array values = random_operands(dtype, kUpdates);
    Array previous{dtype, {kCells * kUpdates}};
  };

  std::vector<Case> cases_;
};

std::string name_of_test(const testing::TestParamInfo<const char*>& test) {
  const std::string name = test.param;
  return name.substr(name.find(':') + 1);
}

class InEachDialect : public testing::TestWithParam<const char*> {};

TEST_P(InEachDialect, OperationsAgreeWithFoldingAtTheEdges) {
  Trial trial(GetParam());
  const Operations operations(trial);
  trial.run();
  operations.check();
}

TEST_P(InEachDialect, PreviousValuesOfAtomicsFormASerialOrder) {
  Trial trial(GetParam());
  const Updates updates(trial);
  trial.run();
  updates.check();
}

TEST_P(InEachDialect, TheOrderOfAtomicMinAndMaxNeverShows) {
  const std::vector<double> first{1, NAN, NAN, -NAN, 0.0, -0.0};
  const std::vector<double> second{NAN, 1, -NAN, NAN, -0.0, 0.0};
  Trial trial(GetParam());
  std::vector<std::pair<Op, Array>> results;
  trial.add_kernel(1, std::ssize(first), [&](Expr, Expr thread) {
    Block block;
    for (const DType dtype : {F16, BF16, F32, F64}) {
      for (const Op op : {Op::Min, Op::Max}) {
        const Expr cells = trial.pointer(results.emplace_back(op, array_of(dtype, first)).second);
        block.emplace_back(
            Atomic{op, cells, thread, load(trial.pointer(array_of(dtype, second)), thread)});
      }
    }
    return block;
  });
  trial.run();
  for (const auto& [op, cells] : results) {
    const int bytes = size_of(cells.dtype());
    EXPECT_TRUE(std::isnan(cells.real_at(0)));
    EXPECT_TRUE(std::equal(cells.data(), cells.data() + 3 * bytes, cells.data() + bytes));
    for (const int zero : {4, 5}) EXPECT_EQ(std::signbit(cells.real_at(zero)), op == Op::Min);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, InEachDialect, testing::Values("cuda:sm_80", "hip:gfx90a", "opencl"),
                         name_of_test);

class WithEachCompiler : public testing::TestWithParam<const char*> {};

TEST_P(WithEachCompiler, EveryOperationAndAtomicCompiles) {
  Trial trial(GetParam());
  const Operations operations(trial);
  const Updates updates(trial);
  EXPECT_EQ(trial.vendor_errors(), "");
}

INSTANTIATE_TEST_SUITE_P(Gpu, WithEachCompiler, testing::Values("cuda:sm_80", "hip:gfx90a"),
                         name_of_test);
// For `make vendors`: the first takes a newer hiprtc than Debian's, and the second half a minute.
INSTANTIATE_TEST_SUITE_P(DISABLED_Gpu, WithEachCompiler,
                         testing::Values("hip:gfx942", "opencl:pvc"), name_of_test);

}  // namespace
}  // namespace plait
