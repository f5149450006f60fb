#include "driver/compile/trainium.hpp"

#include <algorithm>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/nki/module.hpp"
#include "driver/compile/weights.hpp"
#include "driver/program/buffers.hpp"

namespace plait {
namespace {

NkiRunner runner;

/// The first and the last of the model's nodes that a kernel computes.
std::string note_on(const std::vector<std::string>& origins) {
  if (origins.size() <= 2) return join(origins, ", ", quote);
  return fmt::format("{} ... {}", quote(origins.front()), quote(origins.back()));
}

/// Where weights of these sizes lie in a module's blob, and then the blob's size.
std::vector<int64_t> offsets_for(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> offsets{0};
  for (const int64_t bytes : sizes)
    offsets.push_back(offsets.back() + round_up(bytes, driver::kWeightAlignment));
  return offsets;
}

}  // namespace

void set_nki_runner(NkiRunner given) { runner = given; }

namespace driver {

Artifact generate_nki(const Forms& forms, const target::Target& target) {
  Artifact artifact{.manifest = describe(forms, target)};
  std::vector<KernelInfo>& kernels = artifact.manifest.kernels;
  const std::vector<ir::Launch> launches = launches_of(forms.lowered.module);
  const auto kernel_of = [&](const ir::Launch& launch) -> KernelInfo& {
    return kernels[artifact.manifest.kernel_of_launch[launch.kernel]];
  };
  const auto offsets = offsets_for(mapped(forms.schedule.main.graph.weights, bytes_in));
  codegen::nki::Interface interface{forms.schedule, offsets, target.trainium->generation()};
  for (const ir::Launch& launch : launches)
    interface.notes.try_emplace(launch.function, note_on(kernel_of(launch).origins));

  codegen::nki::Source source = codegen::nki::print(forms.lowered.module, interface);
  for (KernelInfo& kernel : kernels) kernel.source.clear();
  for (const ir::Launch& launch : launches)
    kernel_of(launch).source += source.functions.at(launch.function);
  artifact.nki = {interface.generation, std::move(source.text)};
  return artifact;
}

NkiModule module_with_weights(Artifact& artifact) {
  const auto offsets =
      offsets_for(mapped(artifact.weights, [](const Weight& weight) { return weight.id.bytes; }));
  NkiModule module = *artifact.nki;
  module.weights = fresh_pages(offsets.back());
  for (size_t n = 0; n < artifact.weights.size(); ++n) {
    Array& bytes = artifact.weights[n].bytes;
    std::byte* const place = module.weights.data() + offsets[n];
    std::copy_n(bytes.data(), bytes.bytes(), place);
    bytes = {DType::U8, bytes.shape(), place, module.weights.owner()};
  }
  return module;
}

std::string why_nki_cannot_run() {
  if (runner.run != nullptr) return "";
  return "its kernels are Python, and run only through the Python package: "
         "plait.compile(model, target=\"nki\"). `plait compile --emit DIR` writes them";
}

NkiOutcome run_nki(const NkiModule& module, const std::vector<Array>& inputs) {
  NkiOutcome outcome;
  run_on_own_stack([&] { outcome = runner.run(module, inputs); });
  // What the runner lends may be a view of the inputs or the weights, and may be Python's to free.
  for (Array& output : outcome.outputs) {
    Array own(output.dtype(), output.shape());
    std::copy_n(output.data(), output.bytes(), own.data());
    output = std::move(own);
  }
  return outcome;
}

std::vector<TargetInfo> trainium_targets() {
  const bool runs = runner.run != nullptr;
  const std::string means = runs ? ", run by " + runner.describe() : "";
  return mapped(target::all_trainiums(), [&](const target::Trainium& machine) {
    return TargetInfo{machine.name, machine.description + means, true, runs,
                      runs ? "" : "runs only from Python"};
  });
}

}  // namespace driver
}  // namespace plait
