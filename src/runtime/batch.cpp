#include "runtime/batch.hpp"

namespace plait::runtime {
namespace {

/// Replaying costs about as much as a few launches do.
constexpr int64_t kFewestRecorded = 4;
constexpr int64_t kMostRecordings = 32;
/// No more than there are recordings, so that a long cycle of shapes is not recorded over and over.
constexpr int64_t kMostSeen = kMostRecordings;

uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

bool same_args(const Dispatch& a, const Dispatch& b) {
  return std::equal(a.args, a.args + a.kernel->parameters(), b.args);
}

bool same_grid(const Dispatch& a, const Dispatch& b) {
  return a.function == b.function && a.groups == b.groups;
}

}  // namespace

bool Batch::add(const Kernel& kernel, Function* function, int64_t groups, const int64_t* args,
                const void* status) {
  shape_ = mixed(mixed(shape_, reinterpret_cast<uint64_t>(function)), groups);
  for (int n = 0; n < kernel.scalars; ++n) shape_ = mixed(shape_, args[kernel.pointers + n]);
  return args_.append({args, args + kernel.pointers + kernel.scalars}) &&
         args_.push(reinterpret_cast<int64_t>(status)) &&
         dispatches_.push({&kernel, function, groups});
}

std::span<const Dispatch> Batch::dispatches() {
  const int64_t* args = args_.begin();
  for (Dispatch& dispatch : dispatches_) {
    dispatch.args = args;
    args += dispatch.kernel->parameters();
  }
  return dispatches_;
}

bool Batch::assign(Batch& other) {
  clear();
  shape_ = other.shape_;
  return args_.append(other.args_) && dispatches_.append(other.dispatches_);
}

void Batch::amend(int64_t position, const Dispatch& like) {
  std::copy_n(like.args, like.kernel->parameters(),
              &args_[dispatches_[position].args - args_.begin()]);
}

void Batch::clear() {
  dispatches_.clear();
  args_.clear();
  shape_ = 0;
}

bool launch_all(Device& device, Queue* queue, std::span<const Dispatch> dispatches) {
  return std::ranges::all_of(dispatches,
                             [&](const Dispatch& one) { return device.launch(queue, one); });
}

Submitter::~Submitter() {
  for (Recorded* recorded : recorded_) drop(recorded);
}

bool Submitter::submit(Queue* queue, Batch& batch) {
  if (device_.records() && batch.size() >= kFewestRecorded) {
    Recorded* recorded = find(batch);
    if (recorded == nullptr) recorded = record(batch);
    if (recorded != nullptr) return replay(queue, *recorded, batch);
  }
  return launch_all(device_, queue, batch.dispatches());
}

Submitter::Recorded* Submitter::find(Batch& batch) {
  for (Recorded*& recorded : recorded_) {
    if (recorded->batch.shape() != batch.shape() ||
        !std::ranges::equal(recorded->batch.dispatches(), batch.dispatches(), same_grid)) {
      continue;
    }
    std::rotate(&recorded, &recorded + 1, recorded_.end());
    return recorded_.back();
  }
  return nullptr;
}

/// Null if the shape is new, or if it cannot be recorded: launching one by one will still do.
Submitter::Recorded* Submitter::record(Batch& batch) {
  const uint64_t* seen = std::ranges::find(seen_, batch.shape());
  if (seen == seen_.end()) {
    if (seen_.push(batch.shape()) && seen_.size() > kMostSeen) seen_.remove(0);
    return nullptr;
  }
  seen_.remove(seen - seen_.begin());
  if (recorded_.size() == kMostRecordings) drop(recorded_.remove(0));
  auto* recorded = create<Recorded>();
  if (recorded == nullptr) return nullptr;
  if (recorded->batch.assign(batch)) recorded->recording = device_.record(batch.dispatches());
  if (recorded->recording != nullptr && recorded_.push(recorded)) return recorded;
  drop(recorded);
  return nullptr;
}

bool Submitter::replay(Queue* queue, Recorded& recorded, Batch& batch) {
  const std::span<const Dispatch> before = recorded.batch.dispatches();
  const std::span<const Dispatch> now = batch.dispatches();
  for (int64_t n = 0; n < batch.size(); ++n) {
    if (same_args(before[n], now[n])) continue;
    if (!device_.amend(recorded.recording, n, now[n])) return false;
    recorded.batch.amend(n, now[n]);
  }
  return device_.replay(queue, recorded.recording);
}

void Submitter::drop(Recorded* recorded) {
  if (recorded->recording != nullptr) device_.discard(recorded->recording);
  destroy(recorded);
}

}  // namespace plait::runtime
