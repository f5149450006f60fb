// From the name of a target to a device that is present, and to the compiler's description of it.
//
// A name is `cuda`, `hip` or `opencl`; then `:ARCHITECTURE`, if it is not to be the device's own;
// and then `@N`, if the device is not the first.
#pragma once

#include <string>
#include <vector>

#include "plait/plait.hpp"
#include "runtime/needs.hpp"
#include "target/target.hpp"

namespace plait::driver {

/// Whether the name starts with a family's.
bool names_gpu(std::string_view name);
/// Without an architecture, a missing device is a DeviceError.
target::Gpu gpu_named(const std::string& name);

/// The N of a name, or 0.
int ordinal_in(std::string_view name);
/// PLAIT_CUDA, PLAIT_HIP or PLAIT_OPENCL.
int dlpack_code_of(const target::Gpu& gpu);
/// It refers to `gpu`.
runtime::Needs needs_of(const target::Gpu& gpu);

/// Empty if the device that `gpu` is named for is present, and has all that `gpu` describes.
std::string why_unsuited(const target::Gpu& gpu);
/// Likewise, and the vendor's compiler is installed.
std::string why_cannot_run(const target::Gpu& gpu);
/// Its Traits::binary_kind; empty if the target has no GPU here.
std::string binary_kind_of(const target::Target& target);
/// That device, or a DeviceError with the reason.
runtime::Device& device_for(const target::Gpu& gpu);
runtime::Device& device_at(Location location);
/// Where arrays on that device are. OpenCL's cannot be passed in or out, so for it this is the
/// host.
Location location_of(const target::Gpu& gpu);
Location location_of(const target::Target& target);
/// "cuda@1"
std::string target_name(Location location);

/// Each device that is present, or why there is none, and every named architecture.
std::vector<TargetInfo> gpu_targets();

/// Throws the runtime's last fault as a DeviceError.
[[noreturn]] void throw_fault();

}  // namespace plait::driver
