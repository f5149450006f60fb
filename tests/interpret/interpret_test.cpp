#include "interpret/interpret.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::interpret {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using enum DType;

/// Literals, each converted to `dtype`.
Array array_of(DType dtype, std::vector<int64_t> shape, const Exprs& literals) {
  Array array(dtype, std::move(shape));
  for (int64_t i = 0; i < std::ssize(literals); ++i) {
    ir::store_literal(array, i, ir::literal(dtype, literals[i]));
  }
  return array;
}

/// Small whole numbers, whose sums are exact in any order.
Array noise(std::vector<int64_t> shape) {
  Array array(F32, std::move(shape));
  std::minstd_rand random(array.count());
  for (float& x : array.elements<float>()) x = static_cast<float>(random() % 17) - 8;
  return array;
}

std::vector<double> values_of(const Array& array) {
  std::vector<double> values(array.count());
  for (int64_t i = 0; i < array.count(); ++i) values[i] = array.real_at(i);
  return values;
}

class Interpret : public testing::Test {
 protected:
  Tensor input(DType dtype, ir::Shape shape) {
    const std::string name = "x" + std::to_string(graph.inputs.size());
    return graph.inputs.emplace_back(ir::input(context, name, dtype, std::move(shape)));
  }
  Tensor constant(Array data) { return ir::constant(context, std::move(data)); }
  Tensor define(ir::Shape shape, const std::function<Expr(const Exprs&)>& formula) {
    return ir::define(context, std::move(shape), formula);
  }
  Expr sum(Expr extent, const std::function<Expr(Expr)>& value) {
    return ir::sum(context, {extent}, [&](const Exprs& k) { return value(k[0]); });
  }
  std::vector<double> run(Tensor tensor, const std::vector<Array>& inputs = {}) {
    graph.outputs = {{"y", tensor, tensor.shape()}};
    return values_of(evaluate(graph, inputs).at(0));
  }

  /// With literals for its axes, a formula over constants folds to a literal as it is rebuilt.
  static void expect_same_as_folding(Tensor tensor) {
    const Array actual = evaluate_constant(tensor);
    for (int64_t i = 0; i < actual.count(); ++i) {
      const Exprs at = ir::unflatten(i, tensor.shape());
      const Expr folded = ir::substitute(tensor.body(), tensor.axes(), at);
      ASSERT_TRUE(folded.is_literal());
      const Expr expected = ir::literal_at(array_of(tensor.dtype(), {}, {folded}), 0);
      const Expr found = ir::literal_at(actual, i);
      if (is_float(tensor.dtype()) && std::isnan(expected.real()) && std::isnan(found.real())) {
        continue;
      }
      if (tensor.dtype() == F32) {  // Folding rounds libm's doubles, which may differ by an ulp.
        ASSERT_FLOAT_EQ(found.real(), expected.real()) << ir::to_string(tensor) << " at " << i;
      } else {
        ASSERT_EQ(found.bits(), expected.bits()) << ir::to_string(tensor) << " at " << i;
      }
    }
  }

  Tensor edge_values(DType dtype) {
    Exprs values{0, 1, -1, 2, -7, 7, 8, 31, 32, 63, 64, 300, ir::lowest(dtype), ir::highest(dtype)};
    if (is_float(dtype)) append(values, Exprs{0.5, -2.5, 3.5, 0x1p31, 0x1p63, -1e30, std::nan("")});
    return constant(array_of(dtype, {std::ssize(values)}, values));
  }

  ir::Graph graph{.context = std::make_shared<ir::Context>()};
  ir::Context& context = *graph.context;
  Expr n = context.symbol("n", 8);
};

TEST_F(Interpret, OperationsAgreeWithFoldingOnEdgeValues) {
  using enum Op;
  for (DType dtype : all_dtypes()) {
    std::vector<Op> unary{Neg, Abs};
    std::vector<Op> binary{Add, Sub, Mul, Div, Rem, Min, Max, Eq, Lt, Le};
    if (is_float(dtype)) {
      append(unary, std::vector{Sqrt, Exp, Log, Tanh, Erf, Sin, Cos, Floor, Ceil, Round});
      binary.push_back(Pow);
    } else if (is_integer(dtype)) {
      unary.push_back(Not);
      append(binary, std::vector{And, Or, Xor, Shl, Shr});
    } else {
      unary = {Not};
      binary = {And, Or, Xor, Eq, Lt, Le, Min, Max};
    }
    SCOPED_TRACE(name_of(dtype));
    const Tensor x = edge_values(dtype);
    const auto check = [&](int arity, const std::function<Expr(Exprs)>& f) {
      expect_same_as_folding(define(Exprs(arity, x.dim(0)), [&](const Exprs& i) {
        return f(mapped(i, [&](Expr index) { return x({index}); }));
      }));
    };
    for (Op op : unary) check(1, [&](Exprs a) { return ir::apply(op, std::move(a)); });
    for (Op op : binary) check(2, [&](Exprs a) { return ir::apply(op, std::move(a)); });
    check(3, [](Exprs a) { return select(ir::cast(Bool, a[0]), a[1], a[2]); });
    if (is_float(dtype)) check(3, [](Exprs a) { return fma(a[0], a[1], a[2]); });
    for (DType to : all_dtypes()) {
      check(1, [&](Exprs a) { return ir::cast(to, a[0]); });
      if (bit_width(to) != bit_width(dtype) || to == Bool || dtype == Bool) continue;
      check(1, [&](Exprs a) { return ir::bitcast(to, a[0]); });
    }
  }
}

TEST_F(Interpret, RandomSubscriptsAndGuardsAgreeWithFolding) {
  std::minstd_rand random(1);
  const auto pick = [&](int low, int high) { return low + int(random() % (high - low + 1)); };
  const std::function<Expr(const Exprs&, int)> index = [&](const Exprs& i, int depth) -> Expr {
    if (depth == 0) return i[pick(0, 1)];
    const Expr a = index(i, depth - 1);
    const Expr b = index(i, depth - 1);
    const int c = pick(-3, 3);
    const Exprs choices{a, a + b + c, a * c + b, a * b, (a + c) / 3, (a - b) % -4, min(a, b + c)};
    return choices[pick(0, 6)];
  };
  const Tensor x = constant(noise({9, 700}));
  for (int round = 0; round < 100; ++round) {
    const int rows = pick(1, 5);
    expect_same_as_folding(define({rows, round % 20 == 0 ? 600 : pick(1, 12)}, [&](const Exprs& i) {
      const Exprs at{index(i, pick(0, 2)), index(i, pick(0, 2))};
      const Expr inside = (at[0] >= 0) & (at[0] < 9) & (at[1] >= 0) & (at[1] < 700);
      return ir::read(x, at, inside, ir::cast(F32, index(i, 1)));
    }));
  }
}

TEST_F(Interpret, MultipliesMatricesWhicheverAxisIsLong) {
  const Expr m = context.symbol("m", 8);
  const Expr depth = context.symbol("depth", 8);
  const Tensor a = input(F32, {m, depth});
  const Tensor b = input(F32, {depth, n});
  const Tensor c = define({m, n}, [&](const Exprs& i) {
    return sum(depth, [&](Expr k) { return a({i[0], k}) * b({k, i[1]}); });
  });
  const std::vector<std::array<int, 3>> sizes{{1100, 3, 2}, {3, 1100, 2}, {2, 3, 1100},
                                              {1, 1, 1},    {2, 0, 3},    {0, 2, 3}};
  for (const auto& [rows, inner, columns] : sizes) {
    const Array left = noise({rows, inner});
    const Array right = noise({inner, columns});
    std::vector<double> expected(static_cast<size_t>(rows) * columns);
    for (int i = 0; i < rows * columns; ++i) {
      for (int k = 0; k < inner; ++k) {
        expected[i] +=
            left.real_at(i / columns * inner + k) * right.real_at(k * columns + i % columns);
      }
    }
    EXPECT_EQ(run(c, {left, right}), expected) << rows << "x" << inner << "x" << columns;
  }
}

TEST_F(Interpret, NestsReductions) {
  const Tensor x = input(F32, {2, n});
  const Tensor spread = define({2}, [&](const Exprs& i) {
    const Expr top =
        ir::reduce(context, Op::Max, {n}, [&](const Exprs& k) { return x({i[0], k[0]}); });
    return sum(n, [&](Expr k) {
      return (top - x({i[0], k})) * sum(2, [&](Expr j) { return x({j, k}); });
    });
  });
  EXPECT_THAT(run(spread, {array_of(F32, {2, 3}, {1, 2, 4, 9, 5, 6})}),
              ElementsAre(3 * 10 + 2 * 7, 4 * 7 + 3 * 10));
}

TEST_F(Interpret, FoldsTuples) {
  const Tensor x = input(F32, {2, n});
  const auto larger = [](const Exprs& a, const Exprs& b) {
    const Expr first = (a[0] > b[0]) | (eq(a[0], b[0]) & (a[1] < b[1]));
    return Exprs{select(first, a[0], b[0]), select(first, a[1], b[1])};
  };
  const Tensor arg_max = define({2}, [&](const Exprs& i) {
    return ir::reduce_tuple(context, {n}, {ir::lowest(F32), n}, larger,
                            [&](const Exprs& k) { return Exprs{x({i[0], k[0]}), k[0]}; })[1];
  });
  EXPECT_THAT(run(arg_max, {array_of(F32, {2, 4}, {1, 7, 7, 2, -5, -4, -6, -3})}),
              ElementsAre(1, 3));
  EXPECT_THAT(run(arg_max, {Array(F32, {2, 0})}), ElementsAre(0, 0));
}

TEST_F(Interpret, CombinesAValueThatIsTheSameForEveryTuple) {
  const auto norms = [](const Exprs& a, const Exprs& b) {
    return Exprs{a[0] + b[0], sqrt(a[1] * a[1] + b[1] * b[1])};
  };
  const Tensor y = define({3}, [&](const Exprs& i) {
    const Exprs parts = ir::reduce_tuple(context, {4}, {0, 0}, norms, [&](const Exprs& k) {
      return Exprs{ir::cast(F64, i[0] * k[0]), 5.0};
    });
    return parts[0] + round(parts[1]);
  });
  EXPECT_THAT(run(y), ElementsAre(10, 16, 22));
}

TEST_F(Interpret, AddsFloatsInDoublePrecision) {
  const Tensor x = constant(array_of(F32, {4}, {1e9, 1, 1, -1e9}));
  const auto total = [&](Expr scale) { return sum(4, [&](Expr k) { return x({k}) * scale; }); };
  EXPECT_THAT(run(define({}, [&](const Exprs&) { return total(1); })), ElementsAre(2));
  EXPECT_EQ(run(define({64}, [&](const Exprs& i) { return total(ir::cast(F32, i[0])); }))[63], 126);
}

TEST_F(Interpret, ReadsNothingInAnEmptyReduction) {
  const Tensor x = input(F32, {n});
  const Tensor y = define({}, [&](const Exprs&) { return sum(n, [&](Expr) { return x({0}); }); });
  EXPECT_THAT(run(y, {Array(F32, {0})}), ElementsAre(0));
}

TEST_F(Interpret, GathersThroughCheckedIndices) {
  const Tensor table = constant(array_of(I16, {3}, {10, 20, 30}));
  const Tensor ids = input(I32, {n});
  context.enter_origin({"Gather", "{found}"});
  const int check = context.add_check("index {found} is not below {limit}");
  const Tensor safe =
      define({n}, [&](const Exprs& i) { return checked(ir::cast(ir::kIndex, ids(i)), 3, check); });
  const Tensor y =
      define({n}, [&](const Exprs& i) { return table({ir::cast(ir::kIndex, safe(i))}); });
  EXPECT_THAT(run(y, {array_of(I32, {4}, {2, 0, 0, 1})}), ElementsAre(30, 10, 10, 20));
  EXPECT_THAT([&] { run(y, {array_of(I32, {2}, {1, -4})}); },
              ThrowsMessage<InputError>("Gather \"{found}\": index -4 is not below 3"));
}

TEST_F(Interpret, CatchesAReadOutOfRangeEvenUnderASelect) {
  const Tensor x = input(F32, {2, n});
  const Tensor y =
      define({n}, [&](const Exprs& i) { return select(i[0] + 1 < n, x({0, i[0] + 1}), 0); });
  EXPECT_THAT([&] { run(y, {noise({2, 5})}); },
              ThrowsMessage<InternalError>(HasSubstr("[2, 5], is read at 5 on axis 1")));
}

TEST_F(Interpret, ReadsUnalignedDataAndAnyTrueByte) {
  alignas(8) std::array<uint8_t, 17> bytes{};
  const std::array reals{1.5, -2.25};
  std::memcpy(&bytes[1], reals.data(), sizeof(reals));
  const Tensor x = constant(Array(F64, {2}, &bytes[1], nullptr));
  EXPECT_THAT(run(define({2}, [&](const Exprs& i) { return x({1 - i[0]}); })),
              ElementsAre(-2.25, 1.5));

  std::array<uint8_t, 3> flags{0, 1, 2};
  const Tensor b = constant(Array(Bool, {3}, flags.data(), nullptr));
  EXPECT_THAT(run(define({3}, [&](const Exprs& i) { return ir::cast(I32, b(i)); })),
              ElementsAre(0, 1, 1));
}

TEST_F(Interpret, GivesEachOutputItsOwnShapeAndMemory) {
  const Tensor x = input(F32, {n, 4});
  const Tensor doubled = define({n, 4}, [&](const Exprs& i) { return x(i) * 2; });
  const Tensor back = define({n, 4}, [&](const Exprs& i) { return doubled(i) - x(i); });
  graph.outputs = {{"a", x, {n * 2, 2}}, {"b", doubled, {n, 4}}, {"c", back, {n * 4}}};
  const Array given = noise({3, 4});
  const std::vector<Array> outputs = evaluate(graph, {given});
  EXPECT_THAT(outputs[0].shape(), ElementsAre(6, 2));
  EXPECT_NE(outputs[0].data(), given.data());
  EXPECT_EQ(outputs[1].real_at(5), 2 * given.real_at(5));
  EXPECT_EQ(values_of(outputs[2]), values_of(given));
}

TEST_F(Interpret, NamesWhatIsWrongWithItsInputs) {
  const Tensor x = input(F32, {n, 2});
  input(F32, {n});
  context.require(n <= 4, "at most four rows");
  context.require(eq(n % 2, 0), "an even number of rows");
  const auto error_for = [&](const std::vector<Array>& inputs) -> std::string {
    try {
      run(x, inputs);
    } catch (const InputError& error) {
      return error.what();
    }
    return "none";
  };
  EXPECT_EQ(error_for({noise({4, 2}), noise({4})}), "none");
  EXPECT_EQ(error_for({noise({4, 2})}), "the graph takes 2 inputs, but was given 1");
  EXPECT_EQ(error_for({noise({4, 2}), Array(I8, {4})}), "input \"x1\" is i8, but should be f32");
  EXPECT_THAT(error_for({noise({4}), noise({4})}), HasSubstr("shape [4], but should have [n, 2]"));
  EXPECT_THAT(error_for({noise({4, 3}), noise({4})}), HasSubstr("[4, 3], but should have [n, 2]"));
  EXPECT_THAT(error_for({noise({4, 2}), noise({2})}), HasSubstr("should have [n], where n is 4"));
  EXPECT_EQ(error_for({noise({5, 2}), noise({5})}), "at most four rows");
  EXPECT_EQ(error_for({noise({3, 2}), noise({3})}), "an even number of rows");
}

}  // namespace
}  // namespace plait::interpret
