#include "runtime/model/run.hpp"

#include <cinttypes>
#include <optional>
#include <utility>

#include "runtime/clock.hpp"
#include "runtime/model/calls.hpp"
#include "runtime/model/outputs.hpp"
#include "runtime/pool.hpp"

namespace plait::runtime {
namespace {

/// A run of one variant.
class Attempt {
 public:
  Attempt(Tables<Interface> interface, Variant& variant, const Workspace& workspace,
          const Request& request, Reply& reply)
      : variant_(variant),
        workspace_(workspace),
        request_(request),
        reply_(reply),
        outputs_(interface, variant, request, workspace.shelf, call_) {}

  /// One of plait.h's results. PLAIT_NOT_COMPILED means that a guard has failed.
  int32_t run();

 private:
  bool start_profile();
  void after_launch(int64_t launch, const int64_t* args);
  const void* address_of(const plait_tensor& tensor);
  void enter(plait_argument* arguments);
  void run_on_cpu(plait_argument* arguments);
  void run_on_gpu(plait_argument* arguments);
  int32_t failure() const;

  Variant& variant_;
  const Workspace& workspace_;
  const Request& request_;
  Reply& reply_;

  plait_call call_{};
  Outputs outputs_;
  Randomness randomness_;
  double* launch_seconds_ = nullptr;  ///< A GPU's own times.
  double last_time_ = 0;
  int64_t last_launch_ = -1;
  int64_t tally_[2] = {};
  std::optional<Rehearsal> rehearsal_;
};

bool Attempt::start_profile() {
  plait_arena& shelf = *workspace_.shelf.host;
  reply_.seconds = take<double>(shelf, variant_.code->kernels);
  reply_.counts = take<KernelCounts>(shelf, variant_.code->kernels);
  launch_seconds_ = take<double>(shelf, variant_.code->kernel_of_launch.count);
  last_time_ = now();
  return reply_.seconds != nullptr && reply_.counts != nullptr && launch_seconds_ != nullptr;
}

void Attempt::after_launch(int64_t launch, const int64_t* args) {
  if (request_.after_launch != nullptr) request_.after_launch(request_.user, launch, args);
  if (!request_.profiles) return;
  const int32_t kernel = variant_.code[&Code::kernel_of_launch][launch];
  const double time = now() - (rehearsal_ ? 1e-9 * double(rehearsal_->saved_nanoseconds) : 0);
  reply_.seconds[kernel] += call_.lane != nullptr ? std::exchange(launch_seconds_[launch], 0)
                                                  : time - std::exchange(last_time_, time);
  KernelCounts& counts = reply_.counts[kernel];
  for (int n : {0, 1}) counts.tally[n] += std::exchange(tally_[n], 0);
  // One run of a kernel may be several launches, in ascending order.
  const bool goes_on = last_launch_ >= 0 && last_launch_ < launch &&
                       variant_.code[&Code::kernel_of_launch][last_launch_] == kernel;
  counts.runs += goes_on ? 0 : 1;
  last_launch_ = launch;
}

const void* Attempt::address_of(const plait_tensor& tensor) {
  plait_lane* const lane = call_.lane;
  char* const data = data_of(tensor);
  if (lane == nullptr) return data;
  if (is_on_host(tensor)) return lane->upload(call_, data, bytes_of(tensor));
  if (reinterpret_cast<uintptr_t>(data) % kDeviceAlignment == 0) return data;
  void* aligned = lane->reserve(call_, bytes_of(tensor));
  lane->copy(call_, aligned, data, bytes_of(tensor));
  return aligned;
}

void Attempt::enter(plait_argument* arguments) {
  static int64_t two[] = {2};
  const plait_tensor random{&randomness_, {PLAIT_CPU, 0}, 1, {PLAIT_INT, 64, 1}, two};
  const auto sources = variant_.binding[&Binding::sources];
  for (size_t n = 0; n < sources.size(); ++n) {
    const auto [parameter, element, axis] = sources[n];
    if (parameter < 0) {
      randomness_ = {__atomic_fetch_add(&request_.randomness->runs, 1, __ATOMIC_RELAXED),
                     __atomic_load_n(&request_.randomness->salt, __ATOMIC_RELAXED)};
    }
    const plait_tensor& tensor =
        parameter < 0 ? random : request_.inputs[parameter].tensors[element];
    arguments[n] = {address_of(tensor), tensor.shape, tensor.ndim,
                    variant_.code[&Code::inputs][n].element_type};
  }
  call_.inputs = arguments;
  if (call_.status == PLAIT_OK) variant_.entry()(&call_);
  if (call_.status == PLAIT_OK) outputs_.deliver();
}

void Attempt::run_on_cpu(plait_argument* arguments) {
  call_.pool = workspace_.pool;
  call_.arena = workspace_.temporaries;
  if (request_.profiles) {
    call_.tally = tally_;
    if (thread_count(call_.pool) > plait_available_threads()) rehearsal_.emplace();
    last_time_ = now();
  }
  enter(arguments);
  plait_arena_reset(call_.arena);
}

void Attempt::run_on_gpu(plait_argument* arguments) {
  plait_lane* const lane = variant_.take_lane();
  if (lane == nullptr) {
    call_.status = PLAIT_OUT_OF_MEMORY;
    return;
  }
  call_.seconds = launch_seconds_;
  lane->begin(call_);
  enter(arguments);
  lane->end(call_);
  if (call_.status != PLAIT_DEVICE_FAILED) return variant_.keep_lane(lane);
  // Destroying it may record further faults.
  char* const reason = strdup(last_fault());
  destroy(lane);
  if (reason != nullptr) fault("%s", reason);
  std::free(reason);
}

int32_t Attempt::failure() const {
  if (call_.status == PLAIT_DEVICE_FAILED) return PLAIT_BAD_DEVICE;
  if (call_.status == PLAIT_CANCELLED) {
    fault("the run was stopped");
    return PLAIT_STOPPED;
  }
  // A failed check comes first, since it may be why an output was too large.
  if (call_.status == PLAIT_CHECK_FAILED) {
    describe_check(variant_.code, call_);
    if (std::ranges::count(variant_.binding[&Binding::guards], call_.check) > 0)
      return PLAIT_NOT_COMPILED;
    if (!outputs_.has_written()) return PLAIT_BAD_INPUT;
    fault("%s; the arrays for the outputs may be partly written", last_fault());
    return PLAIT_PARTLY_WRITTEN;
  }
  if (outputs_.refusal() != PLAIT_SUCCESS) return outputs_.refusal();
  fault("out of memory");
  if (call_.found > 0) fault("out of memory: %" PRId64 " bytes were needed", call_.found);
  return PLAIT_NO_MEMORY;
}

int32_t Attempt::run() {
  auto* const arguments = take<plait_argument>(*workspace_.shelf.host, variant_.code->inputs.count);
  if (arguments == nullptr || !outputs_.prepare() || (request_.profiles && !start_profile()))
    return failure();

  call_.weights = variant_.weights().data();
  call_.user = this;
  call_.allocate_output = [](void* self, int64_t output, const int64_t* shape, int64_t rank) {
    return static_cast<Attempt*>(self)->outputs_.obtain(output, {shape, shape + rank});
  };
  if (request_.destinations != nullptr) {
    call_.expect_output = [](void* self, int64_t output, const int64_t* shape, int64_t rank) {
      return static_cast<Attempt*>(self)->outputs_.expect(output, {shape, shape + rank}) ? 1 : 0;
    };
  }
  if (request_.profiles || request_.after_launch != nullptr) {
    call_.after_launch = [](void* self, int64_t launch, const int64_t* args) {
      static_cast<Attempt*>(self)->after_launch(launch, args);
    };
  }
  if (variant_.device() != nullptr) {
    run_on_gpu(arguments);
  } else {
    run_on_cpu(arguments);
  }
  return call_.status == PLAIT_OK && outputs_.gather(reply_.outputs) ? PLAIT_SUCCESS : failure();
}

}  // namespace

int32_t run(Tables<Interface> interface, std::span<Variant* const> variants,
            const Workspace& workspace, const Request& request, Reply& reply) {
  if (!are_valid(interface, request.inputs) || !are_within_reach(interface, request.inputs) ||
      (request.destinations != nullptr && !are_usable(interface, request.destinations))) {
    return PLAIT_BAD_INPUT;
  }
  // The reason that is given is that of the variant which came nearest to serving.
  int64_t most_terms_kept = -1;
  for (reply.variant = 0; reply.variant < std::ssize(variants); ++reply.variant) {
    Variant& variant = *variants[reply.variant];
    if (!variant.can_run(interface.text(interface->target))) return PLAIT_BAD_DEVICE;
    if (const auto* term = broken_term(variant.binding, request.inputs, variant.device())) {
      const int64_t kept = term - variant.binding[&Binding::terms].data();
      if (kept > most_terms_kept) fault("it assumes that %s", variant.binding.text(term->text));
      most_terms_kept = std::max(most_terms_kept, kept);
      continue;
    }
    const int32_t result = Attempt(interface, variant, workspace, request, reply).run();
    if (result != PLAIT_NOT_COMPILED) return result;
    most_terms_kept = INT64_MAX;
  }
  return PLAIT_NOT_COMPILED;
}

}  // namespace plait::runtime
