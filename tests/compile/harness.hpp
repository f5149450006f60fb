// Building small graphs, and holding their compiled programs against the reference evaluator.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace plait::driver {
struct Compilation;
}

namespace plait::testing {

using Sizes = std::map<std::string, int64_t>;

class GraphBuilder {
 public:
  ir::Context& context() const { return *graph_.context; }
  ir::Expr symbol(const std::string& name, int64_t hint = 128) const {
    return context().symbol(name, hint);
  }
  ir::Tensor input(const ir::Shape& shape, DType dtype = DType::F32);
  ir::Tensor weights(const std::vector<int64_t>& shape);
  ir::Graph finish(const std::vector<ir::Tensor>& outputs);

 private:
  ir::Graph graph_{.context = std::make_shared<ir::Context>()};
  uint64_t seed_ = 1000;
};

/// This machine, with two threads, scheduled as the named target would be.
target::Cpu host_like(std::string_view target = "cpu");

/// Compiles once, and runs at each of the sizes, with inputs and outputs against guard pages.
::testing::AssertionResult matches_evaluator(const ir::Graph& graph, const target::Target& target,
                                             const std::vector<Sizes>& sizes = {{}},
                                             double tolerance = 1e-4);

/// Likewise, for a compilation of that graph.
::testing::AssertionResult matches_evaluator(const ir::Graph& graph,
                                             const driver::Compilation& compiled,
                                             const target::Target& target,
                                             const std::vector<Sizes>& sizes = {{}},
                                             double tolerance = 1e-4);

/// Likewise, for any way of running it.
using Runner = std::function<std::vector<Array>(const std::vector<Array>& inputs)>;
::testing::AssertionResult runs_like_evaluator(const ir::Graph& graph, const Runner& run,
                                               const std::vector<Sizes>& sizes,
                                               double tolerance = 1e-4);

/// Expects that of the graphs with the first seeds, whose sizes are `m` and `n`.
/// PLAIT_SEEDS=first,count runs other seeds.
void for_each_seed(uint64_t count, ir::Graph (*generate)(uint64_t),
                   const std::function<target::Target(uint64_t)>& target_for);

}  // namespace plait::testing
