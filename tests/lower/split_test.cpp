// The contract between host code and kernels: what splitting makes, and what the verifier refuses.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "base/support.hpp"
#include "codegen/c_family/source.hpp"
#include "ir/verify.hpp"
#include "lower/legalize.hpp"
#include "lower/lower.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using namespace ir;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Kind = Function::Kind;

class Functions : public testing::Test {
 protected:
  Expr pointer(const char* name, DType dtype = DType::F32) const {
    return context->local(name, pointer_to(dtype));
  }
  Expr index(const char* name) const { return context->local(name, kIndex); }

  /// A region with one thread axis, `i`.
  Device region(Block body) const {
    return {{For{i, 0, n, std::move(body), For::Kind::Thread}}, 0};
  }
  Device filling(Expr to, double value) const {
    return region({Store{to, i, literal(to.dtype(), value)}});
  }
  /// A region of `n` groups, each of 32 threads.
  Device groups(Block body) const {
    return region({For{thread, 0, 32, std::move(body), For::Kind::Member}});
  }

  Module mixed(Block body) const {
    return {context, {{.name = "f", .params = {n, m, scale, x, y, half}, .body = std::move(body)}}};
  }
  static Module split(Module module) {
    verify(module);
    lower::split_host_and_device(module);
    verify(module);
    return module;
  }
  static const Launch& launch_at(const Module& module, size_t position) {
    return std::get<Launch>(module.functions[0].body.at(position));
  }

  static void expect_refused(const Module& module, const char* why) {
    EXPECT_THAT([&] { verify(module); }, testing::ThrowsMessage<InternalError>(HasSubstr(why)));
  }

  const std::shared_ptr<Context> context = std::make_shared<Context>();
  const Expr n = index("n"), m = index("m"), i = index("i"), thread = index("thread");
  const Expr scale = context->local("scale", DType::F32);
  const Expr x = pointer("x"), y = pointer("y"), half = pointer("half", DType::F16);
};

TEST_F(Functions, TheHostComesFirstAndLaunchesNumberedKernelsInTheRegionsPlaces) {
  const Module module = split(mixed({filling(x, 1), If{m < 5, {filling(x, 2)}}}));
  EXPECT_THAT(mapped(module.functions, [](const Function& f) { return std::pair(f.name, f.kind); }),
              ElementsAre(std::pair("f", Kind::Host), std::pair("f_kernel0", Kind::Device),
                          std::pair("f_kernel1", Kind::Device)));
  EXPECT_EQ(launch_at(module, 0).function, "f_kernel0");
  const Block& branch = std::get<If>(module.functions[0].body.at(1)).then;
  EXPECT_EQ(std::get<Launch>(branch.at(0)).function, "f_kernel1");
  EXPECT_THROW(split(module), InternalError);
}

TEST_F(Functions, ArgumentsAreTheFreeVariablesPointersFirstAndInOrderOfUse) {
  const Expr own = context->local("own", DType::F32);
  const Module module =
      split(mixed({region({Let{own, scale}, Store{half, i, literal(DType::F16, 0)},
                           Store{y, i + m, own}, Store{x, i, own}})}));
  // The extent is the host's to evaluate, so `n` is no argument.
  const Exprs expected{half, y, x, scale, m};
  EXPECT_EQ(module.functions[1].params, expected);
  EXPECT_EQ(launch_at(module, 0).args, expected);
  EXPECT_EQ(launch_at(module, 0).extents, Exprs{n});
}

TEST_F(Functions, ALaunchHasAnExtentForEachThreadAxisInOrder) {
  const Module module = split(mixed({groups({Store{x, 32 * i + thread, scale}})}));
  EXPECT_EQ(module.functions[1].thread_axes, (Exprs{i, thread}));
  EXPECT_EQ(launch_at(module, 0).extents, (Exprs{n, 32}));
}

TEST_F(Functions, RegionsShareAKernelOnlyIfTheyAreTheSame) {
  const auto kernels = [&](const Device& a, const Device& b) {
    return split(mixed({a, b})).functions.size() - 1;
  };
  EXPECT_EQ(kernels(filling(x, 1), filling(x, 1)), 1);
  EXPECT_EQ(kernels(filling(x, 1), filling(half, 1)), 2);
  EXPECT_EQ(kernels(filling(x, 1), filling(x, std::nextafter(1.0F, 2.0F))), 2);
  EXPECT_EQ(kernels(filling(x, 0.0), filling(x, -0.0)), 2);
}

TEST_F(Functions, AKernelThatAssumesASignIsNotSharedWithOneThatCannot) {
  const auto kernels = [&](Expr a, Expr b) {
    const auto dividing = [&](Expr k) { return region({Store{x, k / 3, scale}}); };
    Module module = mixed({dividing(a), dividing(b)});
    append(module.functions[0].params, Exprs{a, b});
    return split(module).functions.size() - 1;
  };
  EXPECT_EQ(kernels(index("k"), index("k")), 1);
  EXPECT_EQ(kernels(context->local("k", kIndex, 0, 100), index("k")), 2);
}

TEST_F(Functions, KernelsInheritThePromiseNotToAliasAndOnlyThenAreRestricted) {
  const auto source = [&](bool no_alias, Block body) {
    Module module = mixed({groups(std::move(body))});
    module.functions[0].no_alias = no_alias;
    module = split(module);
    EXPECT_EQ(module.functions[1].no_alias, no_alias);
    const target::Gpu gpu = target::find_gpu("cuda:sm_80");
    lower::legalize(module, gpu);
    return codegen::emit_sources(module, gpu).kernels.at(0).text;
  };
  const Store copy{y, thread, load(x, thread)};
  EXPECT_THAT(source(true, {copy}),
              AllOf(HasSubstr("__restrict__ x"), HasSubstr("__restrict__ y")));
  EXPECT_THAT(source(false, {copy}), Not(HasSubstr("__restrict__")));
  // What other threads write must be read afresh after a barrier.
  EXPECT_THAT(source(true, {copy, Barrier{}}), Not(HasSubstr("__restrict__ y")));
}

TEST_F(Functions, AreClosedAndDefineEachVariableOnceBeforeItsUse) {
  const Expr stray = index("stray");
  const Store use{x, stray, scale};
  expect_refused(mixed({region({use})}), "f uses an undefined variable: stray");
  expect_refused(mixed({region({use, Let{stray, 0}})}), "undefined variable: stray");
  expect_refused(mixed({region({If{m < 5, {Let{stray, 0}}}, use})}), "undefined variable: stray");
  expect_refused(mixed({Let{stray, 0}, Let{stray, 1}}), "defines a variable twice: stray");
  expect_refused(mixed({Let{m, 0}}), "defines a variable twice: m");
  expect_refused(mixed({Let{stray, 0}, Assign{{stray}, {1}}}), "assigns to a constant: stray");
}

TEST_F(Functions, CannotRepeatAThreadAxisWithAnotherExtent) {
  Device both = filling(x, 1);
  both.body.emplace_back(For{i, 0, m, {Store{y, i, scale}}, For::Kind::Thread});
  expect_refused(mixed({both}), "has two thread loops in a kernel");
}

TEST_F(Functions, HostCodeTouchesOnlyItsOwnStack) {
  const Expr own = pointer("own"), value = context->local("value", DType::F32);
  EXPECT_NO_THROW(verify(mixed({Allocate{own, 1, Allocate::Memory::Stack}, Store{own, 0, scale}})));
  expect_refused(mixed({Let{value, load(x, 0)}}), "reads a kernel's memory from the host");
  expect_refused(mixed({Store{x, 0, scale}}), "writes a kernel's memory from the host: x");
  expect_refused(mixed({Atomic{Op::Add, x, 0, scale}}), "writes a kernel's memory from the host");
  expect_refused(mixed(filling(x, 1).body), "has a thread axis on the host");
}

TEST_F(Functions, KernelsDoNotNestOrLaunch) {
  expect_refused(mixed({Device{{filling(x, 1)}, 0}}), "has a misplaced kernel");
  Module module = split(mixed({filling(x, 1)}));
  module.functions[1].body = {Launch{"f_kernel0", {x}, {1}, 0}};
  expect_refused(module, "f_kernel0 has a bad launch");
}

TEST_F(Functions, ALaunchMustMatchItsKernel) {
  Module module = split(mixed({filling(x, 1)}));
  for (const Launch& launch :
       {Launch{"g", {x}, {n}}, Launch{"f_kernel0", {half}, {n}}, Launch{"f_kernel0", {x, m}, {n}},
        Launch{"f_kernel0", {x}, {}}, Launch{"f_kernel0", {x}, {n, m}}}) {
    module.functions[0].body = {launch};
    expect_refused(module, "has a bad launch");
  }
}

}  // namespace
}  // namespace plait
