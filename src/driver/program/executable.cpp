#include "driver/program/executable.hpp"

#include <cstring>

#include "base/support.hpp"
#include "driver/program/device.hpp"
#include "driver/program/device_arrays.hpp"
#include "driver/program/tables.hpp"

namespace plait::driver {

Executable::Executable(Artifact artifact, int threads, const ProgressCallback& progress)
    : parameters_({.inputs = artifact.manifest.inputs, .outputs = artifact.manifest.outputs},
                  artifact.manifest.target,
                  artifact.device ? location_of(artifact.device->gpu) : Location()),
      variant_({binding_tables(artifact.manifest), std::move(artifact)}, progress),
      runner_(parameters_, threads) {}

std::vector<Array> Executable::run(const std::vector<Array>& inputs, const RunHooks& hooks) const {
  runtime::Variant* const only = &variant_.loaded();
  return mapped(runner_.run({&only, 1}, parameters_.match(inputs), {}, hooks).value().outputs,
                [](const Value& value) { return value.arrays.front(); });
}

void Executable::read(const Array& into, int64_t address) const {
  const auto* from = reinterpret_cast<const void*>(address);
  if (runtime::Device* device = variant_.loaded().device()) {
    download(*device, into.data(), from, static_cast<int64_t>(into.bytes()));
  } else {
    std::memcpy(into.data(), from, into.bytes());
  }
}

}  // namespace plait::driver
