// Choosing a cache tile: a walk downhill in the cost model, over a few balanced sizes per axis.
// Nothing is compiled or run.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/support.hpp"
#include "target/cpu/cost.hpp"

namespace plait::target {
namespace {

/// Descending, and each about two thirds or a half of the one before.
std::vector<int64_t> candidate_sizes(int64_t extent, const Cut& cut) {
  if (!cut.allowed) return {Tiling::kWhole};
  extent = std::max<int64_t>(extent, 1);
  std::vector<int64_t> sizes{cut.unbounded ? round_up(extent, cut.multiple) : Tiling::kWhole};
  for (int64_t tiles = 2; sizes.back() > cut.multiple && tiles < 2 * extent; tiles *= 2) {
    for (int64_t count : {tiles, tiles * 3 / 2}) {
      const int64_t size = round_up(ceil_div(extent, count), cut.multiple);
      if (size < std::min(sizes.back(), extent)) sizes.push_back(size);
    }
  }
  return sizes;
}

class Descent {
 public:
  Descent(const std::vector<Workload>& samples, const std::vector<Cut>& cuts, const Cpu& cpu)
      : estimates_(mapped(samples, [&](const Workload& one) { return estimator(one, cpu); })) {
    for (size_t axis = 0; axis < cuts.size(); ++axis) {
      int64_t longest = 0;
      for (const Workload& sample : samples) longest = std::max(longest, sample.extents[axis]);
      candidates_.push_back(candidate_sizes(longest, cuts[axis]));
    }
  }

  Tiling best() {
    const int rank = static_cast<int>(candidates_.size());
    for (int innermost = rank - 1; innermost >= std::min(rank - 1, 0); --innermost) {
      if (innermost < rank - 1 && candidates_[innermost].size() == 1) continue;
      tiling_.order.resize(rank);
      std::iota(tiling_.order.begin(), tiling_.order.end(), 0);
      if (rank > 0)
        std::rotate(tiling_.order.begin() + innermost, tiling_.order.begin() + innermost + 1,
                    tiling_.order.end());
      costs_.clear();
      for (double start : {0.0, 0.5, 1.0}) descend(start);
    }
    return best_;
  }

 private:
  using Choice = std::vector<int>;

  double cost(const Choice& choice) {
    tiling_.sizes.resize(choice.size());
    uint64_t hash = 0;
    for (size_t axis = 0; axis < choice.size(); ++axis) {
      if (choice[axis] < 0 || choice[axis] >= std::ssize(candidates_[axis])) return HUGE_VAL;
      tiling_.sizes[axis] = candidates_[axis][choice[axis]];
      hash = hash * 131 + choice[axis];
    }
    const auto [known, is_new] = costs_.try_emplace(hash, 0);
    double& total = known->second;
    if (!is_new) return total;
    for (const Estimate& estimate : estimates_) total += std::log(estimate(tiling_));
    if (total < best_cost_ - 1e-6) {
      best_cost_ = total;
      best_ = tiling_;
    }
    return total;
  }

  /// Any other size for one axis, or a trade of size between two.
  template <class Visit>
  void for_each_neighbour(const Choice& choice, Visit visit) const {
    Choice moved = choice;
    for (size_t axis = 0; axis < choice.size(); ++axis) {
      for (moved[axis] = 0; moved[axis] < std::ssize(candidates_[axis]); ++moved[axis])
        visit(moved);
      for (size_t other = 0; other < choice.size(); ++other) {
        for (int grown = 1; grown <= std::min(choice[axis], 2) && other != axis; ++grown) {
          moved[axis] = choice[axis] - grown;
          for (int shrunk = 1; shrunk <= 2; ++shrunk) {
            moved[other] = choice[other] + shrunk;
            visit(moved);
          }
          moved[other] = choice[other];
        }
      }
      moved[axis] = choice[axis];
    }
  }

  /// From candidates that far down each axis's list. The model has many shallow hollows, as tiles
  /// divide evenly or not.
  void descend(double start) {
    Choice choice = mapped(candidates_, [&](const auto& sizes) {
      return static_cast<int>(start * double(sizes.size() - 1));
    });
    double current = cost(choice);
    for (bool improved = true; improved;) {
      improved = false;
      for_each_neighbour(Choice(choice), [&](const Choice& neighbour) {
        const double candidate = cost(neighbour);
        if (candidate >= current - 1e-6) return;
        current = candidate;
        choice = neighbour;
        improved = true;
      });
    }
  }

  std::vector<Estimate> estimates_;
  std::vector<std::vector<int64_t>> candidates_;
  std::unordered_map<uint64_t, double> costs_;  ///< By a hash of the choice, in the present order.
  Tiling tiling_;
  Tiling best_;
  double best_cost_ = HUGE_VAL;
};

}  // namespace

Tiling choose_tiling(const std::vector<Workload>& samples, const std::vector<Cut>& cuts,
                     const Cpu& cpu) {
  return Descent(samples, cuts, cpu).best();
}

}  // namespace plait::target
