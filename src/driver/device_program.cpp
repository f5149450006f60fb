#include "driver/device_program.hpp"

#include <atomic>
#include <future>

#include "base/deep_stack.hpp"
#include "base/support.hpp"
#include "driver/buffers.hpp"
#include "driver/device.hpp"
#include "driver/device_arrays.hpp"

namespace plait::driver {
namespace {

/// A vendor's compiler takes as long to start as to compile a few kernels.
constexpr int64_t kKernelsBuiltTogether = 6;
constexpr size_t kMostIdleLanes = 16;

}  // namespace

DeviceProgram::DeviceProgram(DeviceKernels kernels, const Array& weights,
                             const ProgressCallback& progress)
    : source_(std::move(kernels)),
      device_(device_for(source_.gpu)),
      location_(location_of(source_.gpu)),
      kernels_(mapped(source_.sources.kernels,
                      [](const codegen::KernelSource& kernel) {
                        return runtime::Kernel{kernel.name.c_str(), kernel.text.c_str(),
                                               kernel.pointers,     kernel.scalars,
                                               kernel.threads,      kernel.dynamic_shared_bytes,
                                               kernel.checks,       kernel.starts_early};
                      })),
      options_(mapped(source_.options, [](const std::string& option) { return option.c_str(); })),
      code_(std::make_unique<runtime::DeviceCode>(
          device_, runtime::KernelSet{source_.sources.prelude.c_str(), kernels_, options_,
                                      source_.source_of_launch})) {
  build(progress);
  place_weights(weights);
}

void DeviceProgram::build(const ProgressCallback& progress) {
  const auto total = static_cast<int>(kernels_.size());
  const int threads = device_.traits().builds_in_parallel ? plait_available_threads() : 1;
  const auto step =
      static_cast<int>(device_.traits().builds_in_parallel
                           ? std::clamp<int64_t>(ceil_div(total, threads), 2, kKernelsBuiltTogether)
                           : std::max(total, 1));
  std::atomic<int> next = 0;
  std::atomic<int> done = 0;
  const auto work = [&](bool reports) {
    try {
      for (int first = next.fetch_add(step); first < total; first = next.fetch_add(step)) {
        if (reports) progress({"compiling kernels", done, total});
        const int count = std::min(step, total - first);
        if (!code_->build(first, count)) throw_fault();
        done += count;
      }
    } catch (...) {
      next = total;  // The other threads stop too.
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (int n = 1; n < std::min<int64_t>(threads, ceil_div(total, step)); ++n)
    others.push_back(std::async(run_on_deep_stack, [&] { work(/*reports=*/false); }));
  work(/*reports=*/progress != nullptr);
  for (std::future<void>& other : others) other.get();
}

std::vector<std::pair<int64_t, int64_t>> DeviceProgram::weight_spans() const {
  if (source_.is_apart) return source_.weight_spans;
  return {{0, weight_bytes_}};
}

Array DeviceProgram::download_weights() const {
  Array blob = fresh_pages(weight_bytes_);
  auto memory = weights_.begin();
  for (const auto& [offset, bytes] : weight_spans())
    download(device_, blob.data() + offset, *memory++, bytes);
  return blob;
}

void DeviceProgram::place_weights(const Array& blob) {
  weight_bytes_ = static_cast<int64_t>(blob.bytes());
  for (const auto& [offset, bytes] : weight_spans()) {
    void* memory = device_.pool().allocate(bytes);
    if (memory == nullptr) throw_fault();
    weight_owners_.emplace_back(memory, [&device = device_](void* own) { device.release(own); });
    weights_.push_back(memory);
    upload(device_, memory, blob.data() + offset, bytes);
  }
}

DeviceProgram::Run::Run(const DeviceProgram& program, plait_call& call, bool keeps_outputs)
    : program_(program), call_(call), keeps_outputs_(keeps_outputs) {
  if (const std::lock_guard lock(program.mutex_); !program.idle_lanes_.empty()) {
    lane_ = std::move(program.idle_lanes_.back());
    program.idle_lanes_.pop_back();
  }
  if (!lane_) lane_ = std::make_unique<plait_lane>(*program.code_, program.source_.is_apart);
  call.weights = program.source_.is_apart ? program.weights_.data() : program.weights_.front();
  lane_->begin(call);
}

DeviceProgram::Run::~Run() {
  if (!is_finished_) return;
  const std::lock_guard lock(program_.mutex_);
  if (program_.idle_lanes_.size() < kMostIdleLanes)
    program_.idle_lanes_.push_back(std::move(lane_));
}

const void* DeviceProgram::Run::input(const Array& array) {
  const auto bytes = static_cast<int64_t>(array.bytes());
  if (array.location().kind == Location::Kind::Host)
    return lane_->upload(call_, array.data(), bytes);
  if (reinterpret_cast<uintptr_t>(array.data()) % target::kWidestAccess == 0) return array.data();
  void* aligned = lane_->reserve(call_, bytes);
  lane_->copy(call_, aligned, array.data(), bytes);
  return aligned;
}

Array DeviceProgram::Run::new_output(DType dtype, std::vector<int64_t> shape) const {
  if (!keeps_outputs_) return output_array(dtype, std::move(shape));
  return device_array(program_.device_, program_.location_, dtype, std::move(shape));
}

void* DeviceProgram::Run::output(const Array& array) {
  if (array.location().kind != Location::Kind::Host) return array.data();
  const auto bytes = static_cast<int64_t>(array.bytes());
  void* memory = lane_->reserve(call_, bytes);
  if (memory != nullptr) lane_->download(call_, array.data(), memory, bytes);
  return memory;
}

void DeviceProgram::Run::finish() {
  lane_->end(call_);
  if (call_.status == PLAIT_DEVICE_FAILED) throw_fault();
  is_finished_ = true;
}

}  // namespace plait::driver
