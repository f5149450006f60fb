// Kernels grow from their results backwards. A tensor joins if all its readers are there, they
// agree on its place, and no tile would compute it afresh for each of many others.
#include "fuse/trainium/fuse.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "fuse/groups.hpp"
#include "fuse/trainium/formula.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// These bound a kernel's text, and the PSUM banks that it has live.
constexpr size_t kMostStages = 32;
constexpr int kMostProducts = 3;

/// The stages of one kernel, readers first, each with its formula over the kernel's axes.
class Placement {
 public:
  /// Where the stages read a tensor.
  struct Uses {
    Exprs reads;
    int products = 0;        ///< The most that lie between the result and one of those reads.
    bool is_folded = false;  ///< Whether a reduction that is no product lies below the last.
  };

  explicit Placement(Tensor root)
      : axes_(mapped(root.shape(), [&](Expr size) { return root.context().axis(size); })) {
    place(root, mapped(axes_, [](Expr axis) { return extent_of(axis) == Expr(1) ? 0 : axis; }), {});
  }

  const Exprs& axes() const { return axes_; }
  bool has_all(const Exprs& axes) const {
    return std::ranges::all_of(axes, [&](Expr axis) { return contains(axes_, axis); });
  }
  /// Those that are longer than 1, and that no index of `at` uses.
  Exprs axes_without(const Exprs& at) const {
    return filtered(axes_, [&](Expr axis) {
      const auto uses_it = [&](Expr index) { return depends_on(index, axis); };
      return extent_of(axis) != Expr(1) && std::ranges::none_of(at, uses_it);
    });
  }
  /// The axes along which its statistics stay the same.
  const Exprs& columns() const { return columns_; }
  const Tensors& stages() const { return stages_; }
  const Uses& uses_of(Tensor tensor) const { return uses_.at(tensor); }
  /// The formula that a tensor would have here, if it is read in one place.
  Expr body_of(Tensor tensor) const {
    return body_at(tensor, indices_of(uses_of(tensor).reads[0]));
  }
  void add(Tensor tensor) { place(tensor, indices_of(uses_of(tensor).reads[0]), uses_of(tensor)); }

  Expr value() const {
    std::unordered_map<Tensor, Expr> values;
    for (Tensor stage : std::views::reverse(stages_)) {
      values[stage] = rewrite(bodies_.at(stage), [&](Expr e) {
        return e.op() == Op::Read && values.contains(tensor_of(e)) ? values.at(tensor_of(e)) : e;
      });
    }
    return values.at(stages_[0]);
  }

 private:
  void place(Tensor tensor, const Exprs& at, Uses above) {
    const Expr body = bodies_[tensor] = body_at(tensor, at);
    stages_.push_back(tensor);
    if (is_reduction(tensor)) above.is_folded = !is_product(tensor.body());
    if (is_reduction(tensor) && above.is_folded && columns_.empty()) columns_ = axes_without(at);
    above.products += is_product(tensor.body()) ? 1 : 0;
    for (Expr read : reads_in(body)) {
      Uses& uses = uses_[tensor_of(read)];
      add_unique(uses.reads, read);
      uses.products = std::max(uses.products, above.products);
      uses.is_folded = uses.is_folded || above.is_folded;
    }
  }

  Expr body_at(Tensor tensor, const Exprs& at) const {
    Substitution places;
    for (int axis = 0; axis < tensor.rank(); ++axis) places[tensor.axes()[axis]] = at[axis];
    if (!is_reduction(tensor)) return substitute(tensor.body(), places);

    const Exprs own = reduction_of(tensor.body()).axes;
    Exprs taken = is_product(tensor.body()) ? axes_ : Exprs();
    for (Expr index : at) append(taken, axes_in(index));
    for (Expr read : reads_in(tensor.body())) {
      if (!uses_.contains(tensor_of(read))) continue;
      for (Expr known : uses_of(tensor_of(read)).reads) solve(read, known, own, taken, places);
    }
    for (Expr axis : own) places.try_emplace(axis, tensor.context().axis(extent_of(axis)));
    return substitute(tensor.body(), places);
  }

  /// Gives places to those of a reduction's own axes that make `read` the same as `known`.
  static void solve(Expr read, Expr known, const Exprs& own, Exprs& taken, Substitution& places) {
    Substitution trial = places;
    Exprs chosen = taken;
    for (size_t arg = 0; arg < read.args().size(); ++arg) {
      const Exprs unknown =
          filtered(axes_in(read.arg(arg)), [&](Expr a) { return contains(own, a); });
      for (Expr axis : unknown) {
        for (Expr place : axes_in(known.arg(arg))) {
          if (trial.contains(axis) || contains(chosen, place) ||
              extent_of(place) != extent_of(axis))
            continue;
          trial[axis] = place;
          chosen.push_back(place);
        }
      }
    }
    if (substitute(read, trial) != known) return;
    places = std::move(trial);
    taken = std::move(chosen);
  }

  Exprs axes_;
  Exprs columns_;
  Tensors stages_;
  std::unordered_map<Tensor, Expr> bodies_;
  std::unordered_map<Tensor, Uses> uses_;
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : tensors_(graph.tensors()), groups_(graph) {
    for (Tensor tensor : exposed_tensors(graph)) exposed_.insert(tensor);
    for (Tensor tensor : tensors_) {
      if (follows_reduction(tensor)) epilogues_.insert(tensor);
    }
  }

  std::vector<Kernel> run() {
    for (Tensor tensor : std::views::reverse(tensors_)) {
      if (tensor.kind() == TensorKind::Compute) place(tensor);
    }
    return groups_.kernels([&](Stages stages) { return kernel_of(std::move(stages)); },
                           fuse_for_trainium);
  }

 private:
  Kernel kernel_of(Stages stages) const {
    const Tensor root = stages.back().tensor;
    if (needs_host(root)) return {std::move(stages), std::make_shared<HostWork>(why_on_host(root))};
    const Placement& placement = placements_.at(root.id());
    return {std::move(stages), std::make_shared<Formula>(placement.axes(), placement.value())};
  }

  /// Whether it is a map that costs nothing where a reduction leaves its result.
  bool follows_reduction(Tensor tensor) const {
    if (tensor.kind() != TensorKind::Compute || is_reduction(tensor)) return false;
    return std::ranges::any_of(tensor.operands(), [&](Tensor operand) {
      return (is_reduction(operand) || epilogues_.contains(operand)) &&
             groups_.readers(operand).size() == 1 &&
             product(operand.shape()) == product(tensor.shape());
    });
  }

  /// Adds the tensor to its readers' kernel, or else starts one.
  void place(Tensor tensor) {
    std::vector<int> homes;
    for (Tensor reader : groups_.readers(tensor)) add_unique(homes, groups_.home_of(reader));
    const char* objection = objection_to_joining(tensor, homes);
    if (objection == nullptr) {
      placements_.at(homes[0]).add(tensor);
      return groups_.merge({tensor.id(), homes[0]});
    }
    for (int home : homes) {
      if (groups_.contains(home)) groups_.refuse({tensor.id(), home}, objection);
    }
    if (!needs_host(tensor)) placements_.emplace(tensor.id(), Placement(tensor));
  }

  const char* objection_to_joining(Tensor tensor, const std::vector<int>& homes) const {
    if (exposed_.contains(tensor) || homes.size() != 1)
      return "a kernel has one result, and what the first one makes is needed elsewhere too";
    if (needs_host(tensor) || !placements_.contains(homes[0]))
      return "the host computes one of them";
    const Placement& kernel = placements_.at(homes[0]);
    if (kernel.stages().size() >= kMostStages) return "the second has as many stages as it may";
    if (!suits(tensor, kernel)) return "no one set of tiles serves both without repeating work";
    return nullptr;
  }

  bool suits(Tensor tensor, const Placement& kernel) const {
    const auto& [reads, products, is_folded] = kernel.uses_of(tensor);
    if (reads.size() != 1 || !guard_of(reads[0]).is_true() || is_subscript(tensor)) return false;
    // Through a window, each element would be computed several times.
    const Exprs at = indices_of(reads[0]);
    Exprs axes;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      const Exprs own = axes_in(at[dim]);
      const bool are_digits = volume(own) == tensor.dim(dim) && kernel.has_all(own);
      const bool is_simple =
          is_reduction(tensor) ? own.empty() || own[0] == at[dim] : own.size() <= 1;
      if (!is_affine(at[dim]) || !(is_simple || are_digits)) return false;
      append(axes, own);
    }
    if (!is_reduction(tensor)) return products == 0 || is_folded || !epilogues_.contains(tensor);

    if (products > 1) return false;
    if (is_product(tensor.body())) {
      const auto count = std::ranges::count_if(
          kernel.stages(), [](Tensor stage) { return is_product(stage.body()); });
      if (count >= kMostProducts || (products == 1 && !is_folded)) return false;
    }
    const Expr body = kernel.body_of(tensor);
    const Exprs across = kernel.axes_without(at);
    if (is_product(tensor.body()))
      return products == 1 ? across.size() <= 1
                           : across.empty() || across == Exprs{kernel.axes().back()};

    // A statistic is a column of a tile, so all must agree on which axes are the rows.
    if (!kernel.has_all(axes)) return false;
    if (across.empty()) return true;
    if (!kernel.columns().empty() && kernel.columns() != across) return false;
    if (products == 1) return across.size() == 1 && !depends_on_any(body, across);
    const auto is_folded_over = [&](Expr axis) { return depends_on(body, axis); };
    return across == Exprs{kernel.axes().back()} || std::ranges::all_of(across, is_folded_over);
  }

  /// Whether a look-up takes its rows from the tensor.
  bool is_subscript(Tensor tensor) const {
    return std::ranges::any_of(groups_.readers(tensor), [&](Tensor reader) {
      return std::ranges::any_of(reads_in(reader.body()), [&](Expr read) {
        const Expr row = row_of_look_up(read);
        return row.defined() && tensor_of(row) == tensor;
      });
    });
  }

  Tensors tensors_;
  Groups groups_;
  std::unordered_set<Tensor> exposed_;
  std::unordered_set<Tensor> epilogues_;
  /// By group, for those on the chip.
  std::unordered_map<int, Placement> placements_;
};

}  // namespace

Plan fuse_for_trainium(const Graph& graph) { return {graph, Fuser(graph).run()}; }

}  // namespace plait::fuse
