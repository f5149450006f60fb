// The way from a graph to an artifact.
#pragma once

#include <unordered_map>

#include "driver/compile/artifact.hpp"
#include "driver/store/kept_model.hpp"
#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "lower/lower.hpp"
#include "optimize/optimize.hpp"

namespace plait {

struct Model::Impl {
  driver::KeptModel kept;
};

namespace driver {

inline Model model_of(KeptModel kept) {
  return Model(std::make_shared<Model::Impl>(Model::Impl{std::move(kept)}));
}

using Reporter = std::function<void(const Progress&)>;

/// Its inputs and outputs, as the options have them.
frontend::Signature signature_for(const frontend::Source& source, const Options& options);
/// The model's graph as the options have it: for one call, or else for all that need no other.
frontend::Imported import_model(const frontend::Source& source, const Options& options,
                                const NamedValues* call = nullptr);

/// The processor that the options name, with their number of threads.
target::Cpu cpu_for(const Options& options);
/// Likewise for a GPU too, whose host is this machine.
target::Target target_for(const Options& options);
/// Where tensors go, which the environment can change for the sake of tools that check memory.
lower::Placement placement_for(const target::Target& target);

/// After all of the machine's passes.
ir::Graph optimized(const ir::Graph& graph, const target::Target& target);

/// A graph without constants, in each of its later forms.
struct Forms {
  fuse::Plan plan;
  ir::Schedule schedule;
  lower::Lowered lowered;  ///< Planned and split.
};
Forms translate(const ir::Graph& graph, const target::Target& target, const Reporter& report = {});

/// Those of any graph, optimized and with its constants taken for weights.
Forms forms_of(const ir::Graph& graph, const target::Target& target, const Reporter& report = {});

/// The artifact for those forms, but for its weights.
Artifact generate(const Forms& forms, const target::Target& target,
                  const std::function<void(int, int)>& progress = {});

struct Compilation {
  Forms forms;
  Artifact artifact;
};
Compilation compile_graph(const ir::Graph& graph, const target::Target& target,
                          const Reporter& report = {});

/// With no kernels.
Manifest describe(const ir::Graph& graph);
/// The kernels' sources are their loops, unless `sources` has them.
Manifest describe(const Forms& forms, const target::Target& target,
                  const codegen::Sources& sources = {});
/// The model's nodes that a kernel computes, as ascending positions in Context::origins().
std::vector<int> origins_of(const fuse::Kernel& kernel);
/// The sizes that the symbols of a graph's inputs have in one call.
using GivenSizes = std::unordered_map<ir::Expr, int64_t>;
GivenSizes sizes_in(const ir::Graph& graph, const std::vector<Array>& inputs);
/// The arrays for a graph's inputs, in order. None is missing.
std::vector<Array> inputs_for(const ir::Graph& graph, const NamedArrays& inputs);
/// The launches of a host function, by their numbers.
std::vector<ir::Launch> launches_of(const ir::Module& module);

/// As the public `check`, for any graph.
std::vector<Comparison> check_graph(const ir::Graph& graph, const NamedArrays& inputs,
                                    const target::Target& target, double tolerance,
                                    const Reporter& report = {});

}  // namespace driver
}  // namespace plait
