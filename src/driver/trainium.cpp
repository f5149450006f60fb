#include "driver/trainium.hpp"

#include <algorithm>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/nki/module.hpp"

namespace plait {
namespace {

NkiRunner runner;

/// The first and the last of the model's nodes that a kernel computes.
std::string note_on(const std::vector<std::string>& origins) {
  if (origins.size() <= 2) return join(origins, ", ", quote);
  return fmt::format("{} ... {}", quote(origins.front()), quote(origins.back()));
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
  codegen::nki::Interface interface{forms.schedule, forms.lowered.weight_offsets,
                                    target.trainium->generation()};
  for (const ir::Launch& launch : launches)
    interface.notes.try_emplace(launch.function, note_on(kernel_of(launch).origins));

  codegen::nki::Source source = codegen::nki::print(forms.lowered.module, interface);
  for (KernelInfo& kernel : kernels) kernel.source.clear();
  for (const ir::Launch& launch : launches)
    kernel_of(launch).source += source.functions.at(launch.function);
  artifact.nki = {interface.generation, std::move(source.text)};
  return artifact;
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
