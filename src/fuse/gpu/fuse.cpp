// In a nest no element is computed twice, so joining two kernels always saves a launch and a trip
// through memory. They join whenever the equations have a solution that some schedule suits.
#include "fuse/gpu/fuse.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/support.hpp"
#include "fuse/gpu/attention.hpp"
#include "fuse/gpu/strands.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

bool has_check(Tensor tensor) { return !find_all(tensor.body(), Op::Checked).empty(); }

/// Those that its kernel reads from memory, or leaves there.
int64_t tensors_in_memory(const Stages& stages) {
  const Kernel kernel{stages};
  return std::ssize(kernel.reads()) + std::ranges::count(stages, true, &Stage::is_result);
}

/// What products must have in common to take the same tiles. Empty unless the stages are one.
std::optional<std::tuple<Expr, Expr, std::vector<DType>>> outline_of(const Stages& stages,
                                                                     const target::Gpu& gpu) {
  const auto strand = strand_of(stages, gpu);
  if (!strand || !strand->product) return std::nullopt;
  const Product& product = *strand->product;
  return std::tuple(
      volume(product.rows), volume(product.depth),
      std::vector{product.a.dtype(), narrow(product.a).dtype(), narrow(product.b).dtype()});
}

class Fuser {
 public:
  Fuser(const Graph& graph, const target::Gpu& gpu) : groups_(graph), gpu_(gpu) {}

  std::vector<Kernel> run() {
    if (!gpu_.policy.exact) {
      for (int id : groups_.ids()) gather_attention(id);
    }
    // Products take their epilogues before a later reduction can.
    merge_where([&](int id) { return std::ranges::any_of(groups_.tensors(id), is_tiled_product); });
    merge_where([](int) { return true; });

    for (int id : groups_.ids()) join_sibling(id);
    return groups_.kernels([&](const Stages& stages) { return kernel_of(stages); },
                           [&](const Graph& body) { return fuse_for_gpu(body, gpu_); });
  }

 private:
  Kernel kernel_of(const Stages& stages) const {
    const auto solved = [&](const Stages& own) {
      std::optional<Strand> strand = strand_of(own, gpu_);
      ensure(strand.has_value(), "the stages of {} share no loops", name_of(own.back().tensor));
      return std::move(*strand);
    };
    return {stages, std::make_shared<Strands>(mapped(unconnected(stages), solved))};
  }

  /// The parts, the weighted sum, the sum of the exponentials and whatever divides by it.
  void gather_attention(int id) {
    if (!groups_.contains(id) || groups_.tensors(id).size() != 1) return;
    const Tensor sum = groups_.tensors(id)[0];
    const auto attention = match_attention(sum);
    if (!attention) return;
    Tensors tensors = attention->parts;
    tensors.push_back(sum);
    for (Tensor total : groups_.readers(tensor_of(attention->power))) {
      if (!is_reduction(total) || total == sum) continue;
      tensors.push_back(total);
      append(tensors, groups_.readers(total));
    }
    std::vector<int> ids;
    for (Tensor tensor : tensors) add_unique(ids, groups_.home_of(tensor));
    if (std::ranges::all_of(ids, [&](int other) { return groups_.contains(other); }))
      try_merge(ids);
  }

  /// A group joins its first reader, and goes on from there when that one's turn comes.
  template <class Eligible>
  void merge_where(Eligible eligible) {
    for (int id : groups_.ids()) {
      if (!eligible(id)) continue;
      if (const auto reader = groups_.first_reader(groups_.tensors(id))) try_merge({id, *reader});
    }
  }

  /// Products of one operand, as Q, K and V are, share a launch and so fill more of the device.
  void join_sibling(int id) {
    const auto product = std::ranges::find_if(groups_.tensors(id), is_tiled_product);
    if (product == groups_.tensors(id).end()) return;
    for (Tensor operand : product->operands()) {
      for (Tensor reader : groups_.readers(operand)) {
        const std::vector ids{id, groups_.home_of(reader)};
        if (ids[1] > id && is_tiled_product(reader) && are_siblings(ids)) return groups_.merge(ids);
      }
    }
  }

  bool are_siblings(const std::vector<int>& ids) const {
    const auto stages = groups_.joined(ids);
    if (!stages || tensors_in_memory(*stages) > gpu_.tuning.most_tensors) return false;
    const std::vector<Stages> strands = unconnected(*stages);
    const auto count_in = [&](int id) { return unconnected(*groups_.joined({id})).size(); };
    if (std::ssize(strands) > gpu_.tuning.most_siblings ||
        strands.size() != count_in(ids[0]) + count_in(ids[1]))
      return false;
    const auto outlines = mapped(strands, [&](const Stages& own) { return outline_of(own, gpu_); });
    return outlines[0] && std::ranges::count(outlines, outlines[0]) == std::ssize(outlines);
  }

  void try_merge(const std::vector<int>& ids) {
    const auto stages = groups_.joined(ids);
    const char* objection = stages ? objection_to(*stages) : Groups::kReadBetween;
    if (objection != nullptr) return groups_.refuse(ids, objection);
    groups_.merge(ids);
  }

  /// Null if the stages can be one kernel.
  const char* objection_to(const Stages& stages) const {
    if (std::ssize(stages) > gpu_.tuning.most_stages)
      return "one kernel would have too many stages";
    if (tensors_in_memory(stages) > gpu_.tuning.most_tensors)
      return "one kernel would have too many parameters";
    if (std::ranges::any_of(stages, has_check, &Stage::tensor))
      return "an index that comes from data is checked in a kernel of its own";
    const auto nest = nest_of(stages);
    if (!nest) return "no one set of loops computes each element of both exactly once";
    return lack_of_schedule(*nest);
  }

  const char* lack_of_schedule(const Nest& nest) const {
    if (nest.is_attention) {
      if (nest.has_passes()) return "attention would need a second pass over its keys";
      const bool fits = match_products(nest.folds[0].reduction, nest.axes, gpu_).has_value();
      return fits ? nullptr : "attention's heads must have fixed sizes that fit in shared memory";
    }
    if (!nest.has_passes()) return nullptr;
    const auto is_tiled = [&](const Fold& fold) {
      return match_product(fold.reduction, nest.axes).has_value();
    };
    if (std::ranges::any_of(nest.folds, is_tiled))
      return "a tiled product cannot share a kernel with a second pass over its sum";
    const int64_t length = hinted(volume(nest.inner));
    if (length <= gpu_.tuning.short_row && volume(nest.inner).is_literal()) return nullptr;
    const bool fills_device =
        length <= gpu_.tuning.longest_lone_row || hinted(volume(nest.axes)) >= gpu_.units;
    if (!fills_device)
      return "a few long rows, each kept to one block, would leave the device idle";
    const bool is_dense = runs_along(nest.folds[0].reduction.values, nest.inner, nest.axes);
    return is_dense ? nullptr : "one kernel would pass twice over rows that are not contiguous";
  }

  Groups groups_;
  const target::Gpu& gpu_;
};

}  // namespace

Plan fuse_for_gpu(const Graph& graph, const target::Gpu& gpu) {
  return {graph, Fuser(graph, gpu).run()};
}

}  // namespace plait::fuse
