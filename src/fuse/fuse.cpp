// Every tensor starts as a kernel of its own. A kernel then joins the first one that reads it, if
// the index equations allow that and the cost model says that it pays. Anchors gather their nearest
// neighbours first, since a choice once made stands.
#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "fuse/bounds.hpp"
#include "fuse/kernel.hpp"
#include "fuse/pricing.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// These bound a kernel's code, and so the time to compile it.
constexpr size_t kMostStages = 24;
constexpr int kMostContractions = 3;

/// Where fusing is nearly always right, the model's error is not allowed to talk us out of it.
constexpr double kBenefitOfDoubt = 1.15;

struct Group {
  std::vector<Stage> stages;
  std::vector<Variant> variants;
  Price price{};
  int contractions = 0;

  Tensor root() const { return stages.back().tensor; }
};

class Fuser {
 public:
  Fuser(const Graph& graph, const target::Cpu& cpu) : cpu_(cpu), pricer_(cpu) {
    for (const Output& output : graph.outputs) outputs_.insert(output.tensor);
    const Tensors tensors = graph.tensors();
    for (Tensor tensor : tensors) {
      for (Tensor operand : tensor.operands()) readers_[operand].push_back(tensor);
      home_[tensor] = tensor.id();
    }
    for (Tensor tensor : tensors) {
      if (tensor.kind() == TensorKind::Compute) groups_[tensor.id()] = *make_group({{tensor}});
      const Operation* operation = operation_of(tensor);
      if (operation != nullptr && tensor == operation->results[0])
        operations_[tensor.id()] = operation;
    }
  }

  std::vector<Kernel> run() {
    // Contractions take their epilogues, then their packed operands.
    merge_where(
        kBackwards, [&](const Group& from, const Group&) { return has_epilogue(from.root()); },
        kBenefitOfDoubt);
    merge_where(
        kBackwards, [&](const Group& from, const Group&) { return is_panels(from.root()); },
        kBenefitOfDoubt);
    // Reductions and maps take each other: softmax, normalisations.
    merge_where(kBackwards, [](const Group& from, const Group& into) {
      return from.contractions + into.contractions == 0;
    });
    // Those join a contraction on either side; and then contractions chain, depth first.
    merge_where(kForwards, [](const Group& from, const Group& into) {
      return from.contractions == 0 || into.contractions == 0;
    });
    merge_where(kForwards, [](const Group&, const Group&) { return true; });

    std::map<int, std::vector<Kernel>> by_id;
    for (const auto& [id, group] : groups_) by_id[id] = {kernel_of(group)};
    for (const auto& [id, operation] : operations_) by_id[id] = kernels_of(*operation);
    std::vector<Kernel> kernels;
    for (const auto& [id, some] : by_id) append(kernels, some);
    return kernels;
  }

 private:
  enum Direction : uint8_t { kForwards, kBackwards };

  static Kernel kernel_of(const Group& group) { return {group.stages, group.variants}; }

  std::vector<Kernel> kernels_of(const Operation& operation) {
    Kernel kernel{.operands = operation.operands};
    for (Tensor result : operation.results)
      kernel.stages.push_back({result, std::vector<Span>(result.rank()), true});
    for (const Graph& body : operation.bodies) kernel.bodies.push_back(fuse(body, cpu_));
    if (operation.as<Scatter>() == nullptr || may_overwrite_base(operation)) return {kernel};

    Tensor& base = kernel.operands[0];
    base = define(base.context(), base.shape(), [&](const Exprs& i) { return base(i); });
    base.label().origins = operation.results[0].label().origins;
    outputs_.insert(base);
    return {kernel_of(*make_group({{base}})), kernel};
  }

  bool may_overwrite_base(const Operation& scatter) {
    const Tensor base = scatter.operands[0];
    const Operation* producer = operation_of(base);
    const bool is_ours =
        producer != nullptr ? !producer->is_control() : base.kind() == TensorKind::Compute;
    return is_ours && !outputs_.contains(base) && readers_[base].size() == 1 &&
           std::ranges::count(scatter.operands, base) == 1;
  }

  bool has_epilogue(Tensor tensor) {
    return as_contraction(tensor, cpu_) && std::ranges::none_of(readers_[tensor], is_reduction);
  }

  bool is_panels(Tensor tensor) {
    return std::ranges::any_of(readers_[tensor], [&](Tensor reader) {
      const auto c = as_contraction(reader, cpu_);
      return c && tensor_of(c->b) == tensor;
    });
  }

  template <class Eligible>
  void merge_where(Direction direction, Eligible eligible, double allowance = 1) {
    std::vector<int> ids = mapped(groups_, [](const auto& entry) { return entry.first; });
    if (direction == kBackwards) std::ranges::reverse(ids);
    for (int id : ids) {
      const Group& from = groups_.at(id);
      const std::vector<Tensor>& readers = readers_[from.root()];
      if (readers.empty()) continue;
      const int first_reader =
          std::ranges::min(mapped(readers, [&](Tensor reader) { return home_.at(reader); }));
      if (groups_.contains(first_reader) && eligible(from, groups_.at(first_reader)))
        try_merge(id, first_reader, allowance);
    }
  }

  void try_merge(int from_id, int into_id, double allowance) {
    const Group& from = groups_.at(from_id);
    Group& into = groups_.at(into_id);
    if (from.stages.size() + into.stages.size() > kMostStages) return;
    if (from.contractions + into.contractions > kMostContractions) return;

    std::vector<Stage> stages = from.stages;
    append(stages, into.stages);
    std::ranges::sort(stages, {}, [](const Stage& stage) { return stage.tensor.id(); });
    std::optional<Group> merged = make_group(std::move(stages));
    if (!merged || relative_cost(*merged, from, into) >= allowance) return;

    for (const Stage& stage : from.stages) home_[stage.tensor] = into_id;
    into = std::move(*merged);
    groups_.erase(from_id);
  }

  /// The geometric mean over the scales, unless one of them would lose much more than that.
  static double relative_cost(const Group& merged, const Group& a, const Group& b) {
    constexpr double kBearableLoss = 1.1;
    double product = 1;
    double worst = 0;
    for (size_t scale = 0; scale < merged.price.size(); ++scale) {
      const double ratio = merged.price[scale] / (a.price[scale] + b.price[scale]);
      product *= ratio;
      worst = std::max(worst, ratio);
    }
    return std::max(std::pow(product, 1.0 / double(merged.price.size())), worst / kBearableLoss);
  }

  /// Nothing if the stages cannot share a kernel. Kernels run in the order of their roots.
  std::optional<Group> make_group(std::vector<Stage> stages) {
    Group group{.stages = std::move(stages)};
    for (Stage& stage : group.stages) {
      stage.is_result = outputs_.contains(stage.tensor);
      for (Tensor reader : readers_[stage.tensor]) {
        if (std::ranges::find(group.stages, reader, &Stage::tensor) != group.stages.end()) continue;
        if (home_.at(reader) < group.root().id()) return std::nullopt;
        stage.is_result = true;
      }
      group.contractions += as_contraction(stage.tensor, cpu_) ? 1 : 0;
    }
    infer_spans(group.stages, cpu_);
    const auto cuts = allowed_cuts(group.stages, cpu_);
    if (!cuts) return std::nullopt;
    Pricer::Choice choice = pricer_.choose(group.stages, *cuts);
    group.variants = std::move(choice.variants);
    group.price = choice.price;
    return group;
  }

  const target::Cpu& cpu_;
  Pricer pricer_;
  std::unordered_set<Tensor> outputs_;
  std::unordered_map<Tensor, std::vector<Tensor>> readers_;
  /// Groups go by the id of their root.
  std::map<int, Group> groups_;
  std::map<int, const Operation*> operations_;
  std::unordered_map<Tensor, int> home_;
};

}  // namespace

Plan fuse(const Graph& graph, const target::Cpu& cpu) { return {graph, Fuser(graph, cpu).run()}; }

}  // namespace plait::fuse
