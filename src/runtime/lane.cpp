#include "runtime/lane.hpp"

using namespace plait::runtime;

namespace {

constexpr int64_t kClearStatus[4] = {};
/// A long loop waits now and then, so that it neither fills memory nor runs on after a failure.
constexpr int64_t kMostLaunchesAhead = 4096;

bool require(plait_call& call, bool succeeded) {
  if (!succeeded) call.status = PLAIT_DEVICE_FAILED;
  return succeeded;
}

}  // namespace

plait_lane::~plait_lane() {
  if (queue_ != nullptr) device_.close_queue(queue_);
  device_.pool().give_back(status_);
}

bool plait_lane::begin(plait_call& call) {
  call.lane = this;
  if (queue_ == nullptr) queue_ = device_.open_queue();
  if (!require(call, queue_ != nullptr)) return false;
  if (status_.memory == nullptr) status_ = device_.pool().take(sizeof(kClearStatus));
  if (!require(call, status_.memory != nullptr)) return false;
  if (!status_is_clear_)
    status_is_clear_ = device_.write(queue_, status_.memory, kClearStatus, sizeof(kClearStatus));
  return require(call, status_is_clear_);
}

void* plait_lane::upload(plait_call& call, const void* from, int64_t bytes) {
  void* to = reserve(call, bytes);
  if (to != nullptr && bytes > 0)
    require(call, uploads_.push({to, from, bytes}) && device_.write(queue_, to, from, bytes));
  return to;
}

void* plait_lane::reserve(plait_call& call, int64_t bytes) {
  if (call.status != PLAIT_OK) return nullptr;
  if (void* memory = arena_.reserve(bytes)) return memory;
  // A size that is out of all proportion may come of a check that has failed unseen.
  synchronize(call);
  if (call.status == PLAIT_OK) call.status = PLAIT_DEVICE_FAILED;
  return nullptr;
}

void plait_lane::launch(plait_call& call, int64_t launch, const int64_t* args, int64_t groups,
                        int64_t reach) {
  if (groups > 0) {
    const Kernel& kernel = code_.kernel_of(launch);
    Function* function = code_.function_of(launch, reach);
    if (!require(call, function != nullptr &&
                           batch_.add(kernel, function, groups, args, status_.memory))) {
      return;
    }
    may_have_failed_ |= kernel.checks;
  }
  if (call.after_launch != nullptr || call.seconds != nullptr) {
    run_now(call, launch, args);
  } else if (++launches_ahead_ == kMostLaunchesAhead) {
    synchronize(call);
  }
}

void plait_lane::run_now(plait_call& call, int64_t launch, const int64_t* args) {
  if (call.seconds != nullptr && batch_.size() > 0) {
    double seconds = 0;
    if (!require(call, device_.time(queue_, batch_.dispatches().front(), seconds))) return;
    call.seconds[launch] += seconds;
    batch_.clear();
  }
  synchronize(call);
  if (call.status == PLAIT_OK && call.after_launch != nullptr)
    call.after_launch(call.user, launch, args);
}

void plait_lane::copy(plait_call& call, void* to, const void* from, int64_t bytes) {
  if (call.status != PLAIT_OK || bytes == 0) return;
  require(call, launch_all(device_, queue_, batch_.dispatches()) &&
                    device_.copy(queue_, to, from, bytes));
  batch_.clear();
}

int64_t plait_lane::read(plait_call& call, const int64_t* element) {
  if (call.status != PLAIT_OK) return 0;
  // No kernel writes to an input, so one that came from the host is read there, with no wait.
  for (const auto& [to, from, bytes] : uploads_) {
    const uint64_t offset = reinterpret_cast<uint64_t>(element) - reinterpret_cast<uint64_t>(to);
    if (offset >= static_cast<uint64_t>(bytes)) continue;
    std::memcpy(&element_copy_, static_cast<const char*>(from) + offset, sizeof(element_copy_));
    return element_copy_;
  }
  const Transfer wanted{&element_copy_, element, sizeof(element_copy_)};
  synchronize(call, {&wanted, 1});
  return call.status == PLAIT_OK ? element_copy_ : 0;
}

void plait_lane::await_checks(plait_call& call) {
  if (call.status == PLAIT_OK && may_have_failed_) synchronize(call);
}

void plait_lane::download(plait_call& call, void* to, const void* from, int64_t bytes) {
  if (bytes > 0) require(call, downloads_.push({to, from, bytes}));
}

void plait_lane::synchronize(plait_call& call, std::span<const Transfer> wanted) {
  const auto fetch = [&](const Transfer& one) {
    return device_.read(queue_, one.to, one.from, one.bytes);
  };
  const bool finished =
      submitter_.submit(queue_, batch_) && std::ranges::all_of(wanted, fetch) &&
      (!may_have_failed_ || fetch({status_copy_, status_.memory, sizeof(status_copy_)})) &&
      device_.finish(queue_);
  batch_.clear();
  launches_ahead_ = 0;
  if (!require(call, finished) || !may_have_failed_) return;
  may_have_failed_ = false;
  if (status_copy_[0] == 0) return;
  status_is_clear_ = false;
  call.status = PLAIT_CHECK_FAILED;
  call.check = status_copy_[1];
  call.found = status_copy_[2];
  call.limit = status_copy_[3];
}

void plait_lane::end(plait_call& call) {
  if (call.status == PLAIT_DEVICE_FAILED) return;
  if (call.status != PLAIT_OK) downloads_.clear();
  synchronize(call, downloads_);
  if (call.status == PLAIT_DEVICE_FAILED) return;
  arena_.reset();
  uploads_.clear();
  downloads_.clear();
}
