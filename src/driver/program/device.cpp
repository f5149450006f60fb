#include "driver/program/device.hpp"

#include <charconv>

#include "base/error.hpp"
#include "base/support.hpp"
#include "plait/device.hpp"
#include "plait/interop.hpp"
#include "plait/plait.h"
#include "runtime/library.hpp"

namespace plait {
namespace driver {
namespace {

using runtime::Api;
using target::Dialect;
using target::Gpu;

struct Family {
  std::string_view name;
  Dialect dialect;
  Api api;
  Location::Kind memory;
  int dlpack_code;
};
constexpr Family kFamilies[] = {
    {"cuda", Dialect::Cuda, Api::Cuda, Location::Kind::Cuda, PLAIT_CUDA},
    {"hip", Dialect::Hip, Api::Hip, Location::Kind::Hip, PLAIT_HIP},
    {"opencl", Dialect::OpenCl, Api::OpenCl, Location::Kind::Host, PLAIT_OPENCL}};

template <class T>
const Family& family_with(T Family::* field, const T& value) {
  return *std::ranges::find(kFamilies, value, field);
}

Api api_of(const Gpu& gpu) { return family_with(&Family::dialect, gpu.dialect).api; }

/// What the compiler knows of the architecture, with the device's own figures.
Gpu describe(const Family& family, const runtime::Traits& traits) {
  const std::string name = fmt::format("{}:{}", family.name, traits.architecture);
  Gpu gpu = target::any_opencl_gpu();
  if (family.dialect == Dialect::OpenCl) {
    gpu.shared_bytes = std::min(gpu.shared_bytes, traits.shared_bytes);
  } else {
    gpu = target::known_gpu(name).value_or(
        Gpu{.dialect = family.dialect, .architecture = traits.architecture});
    gpu.shared_bytes = traits.shared_bytes;
  }
  // These two put barriers in the arms of a branch, which PoCL 3.1 compiles wrongly.
  if (traits.is_only_a_processor) {
    gpu.tuning.most_siblings = 1;
    gpu.tuning.most_resident_work = 0;
  }
  gpu.description = traits.name;
  gpu.subgroup = traits.subgroup;
  gpu.parameter_bytes = traits.parameter_bytes;
  gpu.units = std::max(traits.units, 1);
  gpu.has_f64 = traits.has_f64;
  gpu.has_wide_atomics = traits.has_wide_atomics;
  return gpu;
}

}  // namespace

bool names_gpu(std::string_view name) {
  return std::ranges::count(kFamilies, name.substr(0, name.find_first_of(":@")), &Family::name) > 0;
}

int dlpack_code_of(const Gpu& gpu) {
  return family_with(&Family::dialect, gpu.dialect).dlpack_code;
}

int ordinal_in(std::string_view name) {
  const size_t at = name.find('@');
  if (at == std::string_view::npos) return 0;
  int ordinal = -1;
  const auto [end, error] = std::from_chars(name.begin() + at + 1, name.end(), ordinal);
  if (error != std::errc() || end != name.end() || ordinal < 0)
    fail<InputError>("in the target {}, \"@\" must be followed by a device's number", quote(name));
  return ordinal;
}

runtime::Needs needs_of(const Gpu& gpu) {
  return {gpu.architecture.c_str(), gpu.subgroup, target::kGroupThreads,
          gpu.shared_bytes,         gpu.has_f64,  gpu.has_wide_atomics};
}

Gpu gpu_named(const std::string& name) {
  const int ordinal = ordinal_in(name);
  const std::string_view kind = std::string_view(name).substr(0, name.find('@'));
  Gpu gpu;
  if (kind.find(':') != std::string_view::npos) {
    gpu = target::find_gpu(kind);
  } else {
    const Family& family = family_with(&Family::name, kind);
    runtime::Traits traits{};
    if (!runtime::describe_device(family.api, ordinal, traits))
      fail<DeviceError>("{} cannot run here: {}", name, runtime::last_fault());
    gpu = describe(family, traits);
  }
  gpu.name = name;
  return gpu;
}

std::string why_unsuited(const Gpu& gpu) {
  return runtime::can_run(api_of(gpu), ordinal_in(gpu.name), needs_of(gpu)) ? ""
                                                                            : runtime::last_fault();
}

std::string why_cannot_run(const Gpu& gpu) {
  if (std::string reason = why_unsuited(gpu); !reason.empty()) return reason;
  return runtime::has_compiler(api_of(gpu)) ? "" : runtime::last_fault();
}

std::string binary_kind_of(const target::Target& target) {
  runtime::Traits traits{};
  const bool is_here = target.gpu && runtime::describe_device(api_of(*target.gpu),
                                                              ordinal_in(target.gpu->name), traits);
  return is_here ? traits.binary_kind : "";
}

runtime::Device& device_for(const Gpu& gpu) {
  if (const std::string reason = why_unsuited(gpu); !reason.empty())
    fail<DeviceError>("{} cannot run here: {}", gpu.name, reason);
  runtime::Device* device = runtime::open_device(api_of(gpu), ordinal_in(gpu.name));
  if (device == nullptr) throw_fault();
  return *device;
}

runtime::Device& device_at(Location location) {
  if (location.kind == Location::Kind::Host)
    fail<InputError>("the array is on the host, not on a device");
  runtime::Device* device =
      runtime::open_device(family_with(&Family::memory, location.kind).api, location.device);
  if (device == nullptr) throw_fault();
  return *device;
}

Location location_of(const Gpu& gpu) {
  const Location::Kind kind = family_with(&Family::dialect, gpu.dialect).memory;
  return {kind, kind == Location::Kind::Host ? 0 : ordinal_in(gpu.name)};
}

Location location_of(const target::Target& target) {
  return target.gpu ? location_of(*target.gpu) : Location();
}

std::string target_name(Location location) {
  if (location.kind == Location::Kind::Host) return "cpu";
  return fmt::format("{}@{}", family_with(&Family::memory, location.kind).name, location.device);
}

std::vector<TargetInfo> gpu_targets() {
  std::vector<TargetInfo> targets;
  const auto add = [&](const Gpu& gpu) {
    const std::string reason = why_cannot_run(gpu);
    targets.push_back({gpu.name, gpu.description, true, reason.empty(), reason});
  };
  for (const Family& family : kFamilies) {
    const std::string name(family.name);
    const int count = runtime::count_devices(family.api);
    if (count == 0)
      targets.push_back({name, "The first device", false, false, runtime::last_fault()});
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      const std::string numbered = ordinal == 0 ? name : fmt::format("{}@{}", name, ordinal);
      try {
        add(gpu_named(numbered));
      } catch (const DeviceError& error) {
        targets.push_back({numbered, "A device", false, false, error.what()});
      }
    }
    for (const Gpu& gpu : target::all_gpus()) {
      if (gpu.dialect != family.dialect) continue;
      if (count > 0) {
        add(gpu);
      } else {
        targets.push_back({gpu.name, gpu.description, true, false, "there is no device"});
      }
    }
  }
  return targets;
}

void throw_fault() { throw DeviceError(runtime::last_fault()); }

}  // namespace driver

int count_devices(Location::Kind kind) {
  if (kind == Location::Kind::Host) return 1;
  return runtime::count_devices(driver::family_with(&driver::Family::memory, kind).api);
}

void add_package_folder(const std::string& folder) { runtime::add_package_folder(folder.c_str()); }

}  // namespace plait
