// Every tensor starts as a kernel of its own. A kernel then joins the first one that reads it, if
// the index equations allow that and the cost model says that it pays. Anchors gather their nearest
// neighbours first, since a choice once made stands.
#include "fuse/cpu/fuse.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/support.hpp"
#include "fuse/cpu/absorb.hpp"
#include "fuse/cpu/bounds.hpp"
#include "fuse/cpu/excess.hpp"
#include "fuse/cpu/likeness.hpp"
#include "fuse/cpu/pricing.hpp"
#include "fuse/groups.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// These bound a kernel's code, and so the time to compile it.
constexpr size_t kMostStages = 24;
constexpr int kMostContractions = 3;

/// A group's stages with their regions, and how it would run.
struct Priced {
  Stages stages;
  std::vector<SizeCase> cases;
  Price price{};
  int contractions = 0;

  Tensor root() const { return stages.back().tensor; }
};

/// Whether threads could not share an open batch of products. Prices stop short of showing that.
bool takes_whole_batch(const Stages& stages, Tensor product) {
  const auto c = as_packed(product);
  const Stage& stage = *std::ranges::find(stages, product, &Stage::tensor);
  return c && std::ranges::any_of(c->batch, [&](Expr axis) {
           return !extent_of(axis).is_literal() &&
                  stage.spans[position_of(product.axes(), axis)].is_whole();
         });
}

class Fuser {
 public:
  Fuser(const Graph& graph, const target::Cpu& cpu)
      : cpu_(cpu), pricer_(cpu), excess_(graph), groups_(graph) {
    for (int id : groups_.ids()) priced_[id] = *price(*groups_.joined({id}));
  }

  std::vector<Kernel> run() {
    // Contractions take their epilogues, then their packed operands.
    merge_where(kBackwards,
                [&](const Priced& from, const Priced&) { return has_epilogue(from.root()); });
    merge_where(kBackwards,
                [&](const Priced& from, const Priced&) { return is_panels(from.root()); });
    // Reductions and maps take each other: softmax, normalisations.
    merge_where(kBackwards, [](const Priced& from, const Priced& into) {
      return from.contractions + into.contractions == 0;
    });
    // Those join a contraction on either side; and then contractions chain, depth first.
    merge_where(kForwards, [](const Priced& from, const Priced& into) {
      return from.contractions == 0 || into.contractions == 0;
    });
    merge_where(kForwards, [](const Priced&, const Priced&) { return true; });
    merge_siblings();

    return groups_.kernels([&](const Stages& stages) { return kernel_of(stages); },
                           [&](const Graph& body) { return fuse_for_cpu(body, cpu_); });
  }

 private:
  enum Direction : uint8_t { kForwards, kBackwards };

  Kernel kernel_of(const Stages& stages) {
    const auto known = priced_.find(stages.back().tensor.id());
    const Priced group = known != priced_.end() ? known->second : *price(stages);
    return {group.stages, std::make_shared<Tilings>(group.cases)};
  }

  bool has_epilogue(Tensor tensor) {
    return as_packed(tensor) && std::ranges::none_of(groups_.readers(tensor), is_reduction);
  }

  bool is_panels(Tensor tensor) {
    return std::ranges::any_of(groups_.readers(tensor), [&](Tensor reader) {
      const auto c = as_packed(reader);
      return c && tensor_of(c->b) == tensor;
    });
  }

  template <class Eligible>
  void merge_where(Direction direction, Eligible eligible) {
    std::vector<int> ids = groups_.ids();
    if (direction == kBackwards) std::ranges::reverse(ids);
    for (int id : ids) {
      const auto reader = groups_.first_reader({priced_.at(id).root()});
      if (reader && eligible(priced_.at(id), priced_.at(*reader))) try_merge(id, *reader);
    }
  }

  /// Kernels of one shape that read the same tensor, as Q, K and V do, share tiles and a launch.
  void merge_siblings() {
    for (int id : groups_.ids()) {
      if (const auto sibling = next_sibling(id)) try_merge(id, *sibling);
    }
  }

  std::optional<int> next_sibling(int id) const {
    // Of more readers than this, only the next few are tried.
    constexpr ptrdiff_t kMostReaders = 8;
    const Priced& group = priced_.at(id);
    for (const Stage& stage : group.stages) {
      for (Tensor operand : stage.tensor.operands()) {
        const Tensors& readers = groups_.readers(operand);
        const auto own = std::ranges::lower_bound(readers, stage.tensor.id(), {}, &Tensor::id);
        const auto first = std::ssize(readers) > kMostReaders ? own : readers.begin();
        const auto count = std::min(readers.end() - first, kMostReaders);
        for (Tensor reader : std::span(first, count)) {
          const int other = groups_.home_of(reader);
          if (other > id && groups_.contains(other) &&
              priced_.at(other).root().shape() == group.root().shape()) {
            return other;
          }
        }
      }
    }
    return std::nullopt;
  }

  void try_merge(int from_id, int into_id) {
    const Priced& from = priced_.at(from_id);
    Priced& into = priced_.at(into_id);
    const auto refuse = [&](const std::string& why) { groups_.refuse({from_id, into_id}, why); };
    if (from.stages.size() + into.stages.size() > kMostStages)
      return refuse(fmt::format("one kernel would have more than {} stages", kMostStages));
    if (from.contractions + into.contractions > kMostContractions)
      return refuse(fmt::format("one kernel would have over {} contractions", kMostContractions));

    const std::optional<Stages> stages = groups_.joined({from_id, into_id});
    if (!stages) return refuse(Groups::kReadBetween);
    if (!keeps_strides(*stages))
      return refuse("a contraction would read across the padded rows of another");
    std::optional<Priced> merged = price(*stages);
    if (!merged)
      return refuse(
          "other kernels read a tensor that the tiles of one kernel would not write exactly once");
    if (takes_whole_batch(merged->stages, from.root()))
      return refuse("each tile would take a whole batch of products, however long that is");
    const double cost = relative_cost(*merged, from, into);
    if (cost >= 1 + worth_of_memory(from, *merged)) {
      return refuse(
          fmt::format("the cost model rates one kernel at {:.2f} times the cost of the two", cost));
    }

    groups_.merge({from_id, into_id});
    into = std::move(*merged);
    priced_.erase(from_id);
  }

  /// What to expect, if each scale is as likely as the next.
  static double relative_cost(const Priced& merged, const Priced& a, const Priced& b) {
    double sum = 0;
    for (size_t scale = 0; scale < merged.price.size(); ++scale)
      sum += merged.price[scale] / (a.price[scale] + b.price[scale]);
    return sum / double(merged.price.size());
  }

  /// As a share of the time: that the results of `apart` become temporaries in `merged`.
  double worth_of_memory(const Priced& apart, const Priced& merged) const {
    double most = 0;
    for (const Stage& stage : apart.stages) {
      if (stage.is_result &&
          !std::ranges::find(merged.stages, stage.tensor, &Stage::tensor)->is_result)
        most = std::max(most, excess_.of(stage.tensor));
    }
    return most * cpu_.cycles.excess_memory;
  }

  /// Nothing if the stages cannot share a kernel.
  std::optional<Priced> price(const Stages& stages) {
    const auto [known, is_new] = by_form_.try_emplace(likeness_.form_of(stages).key);
    if (is_new) known->second = price_afresh(stages);
    std::optional<Priced> group = known->second;
    for (size_t i = 0; group && i < stages.size(); ++i) group->stages[i].tensor = stages[i].tensor;
    return group;
  }

  std::optional<Priced> price_afresh(const Stages& stages) {
    Priced group{.stages = stages};
    for (const Stage& stage : group.stages) group.contractions += as_packed(stage.tensor) ? 1 : 0;
    infer_spans(group.stages);
    const auto cuts = allowed_cuts(group.stages);
    if (!cuts) return std::nullopt;
    Pricer::Choice choice = pricer_.choose(group.stages, *cuts);
    group.cases = std::move(choice.cases);
    group.price = choice.price;
    return group;
  }

  const target::Cpu& cpu_;
  Pricer pricer_;
  Excess excess_;
  Groups groups_;
  std::unordered_map<int, Priced> priced_;
  Likeness likeness_;
  std::map<std::vector<int>, std::optional<Priced>> by_form_;
};

}  // namespace

Plan fuse_for_cpu(const Graph& graph, const target::Cpu& cpu) {
  for (Tensor tensor : graph.tensors()) verify_packing(tensor);
  return absorb_operands({graph, Fuser(graph, cpu).run()});
}

}  // namespace plait::fuse
