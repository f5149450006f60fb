// The bookkeeping of fusion, whatever the target. Every formula starts as a group of its own.
// Groups go by the id of their last tensor, and their kernels run in that order.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "fuse/kernel.hpp"

namespace plait::fuse {

using Stages = std::vector<Stage>;

class Groups {
 public:
  explicit Groups(const ir::Graph& graph);

  /// Ascending.
  std::vector<int> ids() const;
  bool contains(int id) const { return groups_.contains(id); }
  int home_of(ir::Tensor tensor) const { return home_.at(tensor); }
  const ir::Tensors& tensors(int id) const { return groups_.at(id); }
  const ir::Tensors& readers(ir::Tensor tensor) const { return readers_.at(tensor); }

  /// The earliest other group that reads one of `tensors`, unless an operation does so before it.
  std::optional<int> first_reader(const ir::Tensors& tensors) const;
  /// The stages that these groups would have as one. Nothing if another kernel
  /// would then run before what it reads.
  std::optional<Stages> joined(const std::vector<int>& ids) const;
  static constexpr const char* kReadBetween =
      "a third kernel, which has to run between them, reads what the first one makes";
  void merge(const std::vector<int>& ids);
  /// Records why these groups stay apart, for Kernel::refusals. The last word stands.
  void refuse(const std::vector<int>& ids, const std::string& reason);

  /// In launch order, with those of operations among them.
  std::vector<Kernel> kernels(const std::function<Kernel(Stages)>& kernel_of,
                              const std::function<Plan(const ir::Graph&)>& plan_of) const;

 private:
  bool may_overwrite_base(const ir::Operation& scatter) const;
  std::string why_apart(ir::Tensor operand, const Kernel& reader) const;

  std::unordered_set<ir::Tensor> outputs_;
  std::unordered_map<ir::Tensor, ir::Tensors> readers_;
  std::unordered_map<ir::Tensor, int> home_;
  std::map<int, ir::Tensors> groups_;
  std::map<int, const ir::Operation*> operations_;
  /// By the ids of a tensor and of its reader; with a count of the refusals before it.
  std::map<std::pair<int, int>, std::pair<int, std::string>> refusals_;
  int refused_ = 0;
};

}  // namespace plait::fuse
