// The builder, as a C++ user meets it. The Python tests go through each operator.
#include <gmock/gmock.h>

#include <algorithm>

#include "plait/plait.hpp"

namespace plait::build {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Array floats(std::vector<int64_t> shape, const std::vector<float>& values) {
  Array array(DType::F32, std::move(shape));
  std::ranges::copy(values, array.elements<float>().begin());
  return array;
}

std::vector<float> elements_of(const Array& array) {
  return {array.elements<float>().begin(), array.elements<float>().end()};
}

TEST(Builder, BuildsAModelOfSymbolicSize) {
  Builder builder;
  const Size rows = builder.size("rows");
  const Tensor x = builder.input("x", DType::F32, {rows, 2});
  const Tensor swap = builder.constant(floats({2, 2}, {0, 1, 1, 0}));
  const Tensor y = einsum("ij,jk->ik", {where(x > 0, 2 * x, -x), swap});
  builder.output("y", reshape(y, {rows * 2}));
  builder.output("mean", sum(x, {0, 1}) / (rows * 2));

  const Model model = from_json(to_json(parse(explain(builder.finish(), Stage::Graph))));
  const std::vector<Array> outputs = compile(model).run({floats({2, 2}, {1, -2, 3, 4})});
  EXPECT_THAT(elements_of(outputs[0]), ElementsAre(2, 2, 8, 6));
  EXPECT_THAT(elements_of(outputs[1]), ElementsAre(FloatEq(1.5)));
}

TEST(Builder, ReachesLoweredFunctionsAndAtomics) {
  Builder builder;
  const Size n = builder.size("n");
  const Tensor bins = builder.input("bins", DType::I64, {n});
  builder.output("counts", put_along_axis(builder.full({builder.size("n") * 4}, 0, DType::I32),
                                          bins, builder.full({n}, 1, DType::I32), 0, "add"));
  const Lowered lowered(builder.finish(), Stage::Lowered, {.threads = 8});
  EXPECT_EQ(lowered.functions().front().kind, "host");
  std::vector<std::string> atomics;
  for (const FunctionInfo& function :
       Lowered::from_json(lowered.retargeted("hip").to_json()).functions()) {
    for (const AtomicInfo& atomic : function.atomics)
      atomics.push_back(atomic.implementation + " " + atomic.operation);
  }
  EXPECT_THAT(atomics, ElementsAre("hip add"));
  EXPECT_EQ(atomic_support().size(), 4 * 5 * all_dtypes().size());
}

TEST(Builder, RefusesOperandsOfAnotherBuilder) {
  const Tensor a = Builder().input("a", DType::F32, {3});
  const Tensor b = Builder().input("b", DType::F32, {3});
  EXPECT_THAT([&] { a + b; }, ThrowsMessage<ModelError>(HasSubstr("different builders")));
}

}  // namespace
}  // namespace plait::build
