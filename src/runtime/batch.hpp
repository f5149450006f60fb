// Launches are gathered, and go to the device when the host needs their results. So a batch that is
// like an earlier one can be replayed from a recording, whatever host code lay between its
// launches.
#pragma once

#include "runtime/device.hpp"

namespace plait::runtime {

class Batch {
 public:
  int64_t size() const { return dispatches_.size(); }
  /// `args` lacks the status.
  bool add(const Kernel& kernel, Function* function, int64_t groups, const int64_t* args,
           const void* status);
  /// Valid until the next change.
  std::span<const Dispatch> dispatches();
  /// A hash of all but its pointers.
  uint64_t shape() const { return shape_; }
  bool assign(Batch& other);
  /// Gives a launch the arguments of another of the same kernel.
  void amend(int64_t position, const Dispatch& like);
  void clear();

 private:
  List<Dispatch> dispatches_;
  List<int64_t> args_;
  uint64_t shape_ = 0;
};

/// Sends batches to one queue. The second time that it sees a shape, it makes a recording.
class Submitter {
 public:
  explicit Submitter(Device& device) : device_(device) {}
  ~Submitter();

  /// The queue must finish before the next call.
  bool submit(Queue* queue, Batch& batch);

 private:
  struct Recorded {
    Batch batch;
    Recording* recording = nullptr;
  };

  Recorded* find(Batch& batch);
  Recorded* record(Batch& batch);
  bool replay(Queue* queue, Recorded& recorded, Batch& batch);
  void drop(Recorded* recorded);

  Device& device_;
  List<uint64_t> seen_;       ///< The shapes of late that have no recording, oldest first.
  List<Recorded*> recorded_;  ///< The least recently used first.
};

/// Launches each by itself.
bool launch_all(Device& device, Queue* queue, std::span<const Dispatch> dispatches);

}  // namespace plait::runtime
