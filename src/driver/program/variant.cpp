#include "driver/program/variant.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/trainium.hpp"
#include "driver/program/device.hpp"
#include "driver/program/device_arrays.hpp"
#include "driver/program/exchange.hpp"
#include "lower/lower.hpp"
#include "runtime/model/calls.hpp"

namespace plait::driver {
namespace {

using Binding = runtime::Tables<runtime::Binding>;

std::string why_cannot_run(const Artifact& artifact) {
  if (artifact.nki) return why_nki_cannot_run();
  const std::string reason = driver::why_cannot_run(artifact.processor);
  return reason.empty() && artifact.device ? driver::why_cannot_run(*artifact.device) : reason;
}

runtime::BuildProgress reporting_to(const ProgressCallback& progress) {
  if (!progress) return {};
  return {[](void* listener, int done, int total) {
            return without_escape([&] {
              (*static_cast<const ProgressCallback*>(listener))({"compiling kernels", done, total});
            });
          },
          const_cast<ProgressCallback*>(&progress)};
}

}  // namespace

bool keeps_terms(const Call& call, const std::string& binding) {
  runtime::Device* device = nullptr;
  for (const Argument& argument : call) {
    for (const Array& array : argument.arrays) {
      if (array.location().kind != Location::Kind::Host) device = &device_at(array.location());
    }
  }
  return runtime::broken_term(Binding(binding.data()), Exchange(call).inputs(), device) == nullptr;
}

bool has_guards(const std::string& binding) { return Binding(binding.data())->guards.count > 0; }

std::string why_cannot_run(const DeviceKernels& kernels) {
  const std::string unsuited = why_unsuited(kernels.gpu);
  const bool takes_binaries = unsuited.empty() && !kernels.binaries.empty() &&
                              kernels.built_for == device_for(kernels.gpu).traits().binary_kind;
  return takes_binaries ? "" : why_cannot_run(kernels.gpu);
}

Variant::Variant(Compiled compiled, const ProgressCallback& progress)
    : compiled_(std::move(compiled)),
      code_tables_(code_tables(compiled_.artifact)),
      why_it_cannot_run_(why_cannot_run(compiled_.artifact)) {
  if (!why_it_cannot_run_.empty()) {
    loaded_.refuse(why_it_cannot_run_.c_str());
  } else if (compiled_.artifact.nki) {
    load_function(std::bind_front(run_nki, module_with_weights(compiled_.artifact)));
  } else {
    load_code(progress);
  }
}

Variant::Variant(Compiled compiled, Function function)
    : compiled_(std::move(compiled)), code_tables_(code_tables(compiled_.artifact)) {
  load_function(std::move(function));
}

void Variant::load_code(const ProgressCallback& progress) {
  Artifact& artifact = compiled_.artifact;
  code_.emplace(artifact.objects);
  const auto entry = reinterpret_cast<plait_host_function>(code_->address_of(lower::kEntry));
  const auto weights = mapped(
      artifact.weights, [](const Weight& weight) -> const void* { return weight.bytes.data(); });
  runtime::Device* const device = artifact.device ? &device_for(artifact.device->gpu) : nullptr;
  if (!loaded_.load(entry, weights, device, reporting_to(progress)))
    require_success(PLAIT_BAD_DEVICE, runtime::last_fault);
  if (device == nullptr) return;
  for (Weight& weight : artifact.weights) weight.bytes = {};
}

void Variant::load_function(Function function) {
  function_ = std::move(function);
  // The function has its own weights, so their place can say which variant this is.
  const void* const self = this;
  const auto entry = [](plait_call* call) {
    const auto& variant = *static_cast<const Variant*>(call->weights[0]);
    if (!without_escape([&] { variant.call_function(*call); })) call->status = PLAIT_CANCELLED;
  };
  if (!loaded_.load(entry, {&self, 1})) throw_fault();
}

void Variant::call_function(plait_call& call) const {
  const auto inputs =
      mapped(std::span(call.inputs, manifest().inputs.size()), [](const plait_argument& input) {
        return Array(static_cast<DType>(input.dtype), {input.shape, input.shape + input.rank},
                     const_cast<void*>(input.data), nullptr);
      });
  if (call.tally != nullptr) {
    fail<UnsupportedError>("{} has no times for its kernels; AWS's profiler gives those",
                           manifest().target);
  }
  const auto [outputs, failure] = function_(inputs);
  if (failure) return plait_rt_fail(&call, failure->check, failure->found, failure->limit);
  for (int n = 0; n < std::ssize(outputs); ++n)
    plait_rt_expect(&call, n, outputs[n].shape().data(), std::ssize(outputs[n].shape()));
  for (int n = 0; n < std::ssize(outputs) && call.status == PLAIT_OK; ++n) {
    void* to = plait_rt_output(&call, n, outputs[n].shape().data(), std::ssize(outputs[n].shape()));
    if (to != nullptr)
      std::copy_n(outputs[n].data(), outputs[n].bytes(), static_cast<std::byte*>(to));
  }
}

Compiled Variant::compiled() const {
  Compiled whole = compiled_;
  if (loaded_.device() == nullptr) return whole;
  if (!loaded_.can_run(manifest().target.c_str())) throw_fault();
  const void* const* address = loaded_.weights().data();
  for (Weight& weight : whole.artifact.weights) {
    weight.bytes = Array(DType::U8, {weight.id.bytes});
    download(*loaded_.device(), weight.bytes.data(), *address++, weight.id.bytes);
  }
  add_binaries_to(whole);
  return whole;
}

void Variant::add_binaries_to(Compiled& copy) const {
  if (loaded_.device() == nullptr) return;
  using Binaries = std::vector<DeviceKernels::Binary>;
  Binaries binaries;
  const auto take = [](void* all, const runtime::Binary& binary) {
    static_cast<Binaries*>(all)->push_back(
        {binary.first, binary.count, {binary.bytes.begin(), binary.bytes.end()}});
  };
  // Without them, the source serves.
  if (!loaded_.device_code()->export_binaries(take, &binaries)) return;
  std::ranges::sort(binaries, {}, &DeviceKernels::Binary::first);
  DeviceKernels& kernels = copy.artifact.device.value();
  kernels.binaries = std::move(binaries);
  kernels.built_for = loaded_.device()->traits().binary_kind;
}

}  // namespace plait::driver
