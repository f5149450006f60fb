#include "schedule/trainium/footprint.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::tile {

using namespace ir;

namespace {

/// Tiles are placed at multiples of this.
constexpr int64_t kAlignment = 32;

bool is_call(Expr e, std::string_view name) { return e.op() == Op::Call && e.name() == name; }

Exprs all_parts(const Stmt& stmt) {
  Exprs uses = uses_of(stmt);
  for (const Block* inner : blocks_of(stmt))
    walk(*inner, [&](const Stmt& nested) { append(uses, uses_of(nested)); });
  return subexpressions(uses);
}

/// Tiles and lists are counted apart, so that the second sum has few cases to be the maximum of.
class Meter {
 public:
  explicit Meter(const Block& block) { measure(block, {}); }

  Expr peak(const Block& block, bool of_lists) const {
    const std::vector<Exprs> parts = mapped(block, all_parts);
    std::vector<Moment> moments(block.size());
    for (const Stmt& stmt : block) {
      const Expr var = definition_of(stmt);
      if (var.defined() && bytes_.contains(var) && loops_around_.contains(var) == of_lists)
        occupy(var, block, parts, moments);
    }
    Expr most = 0;
    for (size_t n = 0; n < block.size(); ++n) {
      Expr inner = 0;
      for (const Block* nested : blocks_of(block[n])) inner = max(inner, peak(*nested, of_lists));
      most = max(most, moments[n].steady + max(moments[n].growing, moments[n].shrinking) + inner);
    }
    return most;
  }

 private:
  /// A loop may fill one list at the rate at which it finishes with another.
  struct Moment {
    Expr steady = 0;
    Expr growing = 0;
    Expr shrinking = 0;
  };

  void measure(const Block& block, const Exprs& counts) {
    for (const Stmt& stmt : block) {
      const auto* let = std::get_if<Let>(&stmt);
      const auto* effect = std::get_if<Evaluate>(&stmt);
      if (let != nullptr && is_call(let->value, "sbuf")) {
        const int64_t width = range_of(let->value.arg(1)).high;
        bytes_[let->var] = round_up(width * size_of(let->var.dtype()), kAlignment);
      } else if (let != nullptr && is_call(let->value, "list")) {
        loops_around_[let->var] = counts.size();
      } else if (effect != nullptr && is_call(effect->call, "push")) {
        const Expr list = effect->call.arg(0);
        Expr tile = effect->call.arg(1);
        if (is_call(tile, "item")) tile = tile.arg(0);
        item_bytes_[list] = item_bytes_.contains(tile) ? item_bytes_.at(tile) : bytes_.at(tile);
        bytes_[list] =
            item_bytes_[list] * product(std::span(counts).subspan(loops_around_.at(list)));
      }
      Exprs inner = counts;
      if (const auto* loop = std::get_if<For>(&stmt)) inner.push_back(loop->end);
      for (const Block* nested : blocks_of(stmt)) measure(*nested, inner);
    }
  }

  void occupy(Expr var, const Block& block, const std::vector<Exprs>& parts,
              std::vector<Moment>& moments) const {
    std::vector<size_t> uses;
    for (size_t n = 0; n < block.size(); ++n) {
      if (contains(parts[n], var)) uses.push_back(n);
    }
    if (uses.empty()) return;
    const auto goes_through_once = [&](size_t n) {
      const auto* loop = std::get_if<For>(&block[n]);
      return loop != nullptr && std::ranges::all_of(parts[n], [&](Expr e) {
               return !is_call(e, "item") || e.arg(0) != var || e.arg(1) == loop->var;
             });
    };
    const bool is_list = loops_around_.contains(var);
    for (size_t n = uses.front(); n <= uses.back(); ++n) {
      Expr& sum = is_list && n == uses.front()                          ? moments[n].growing
                  : is_list && n == uses.back() && goes_through_once(n) ? moments[n].shrinking
                                                                        : moments[n].steady;
      sum = sum + bytes_.at(var);
    }
  }

  std::unordered_map<Expr, Expr> bytes_;
  std::unordered_map<Expr, Expr> item_bytes_;
  std::unordered_map<Expr, size_t> loops_around_;  ///< Of lists.
};

}  // namespace

Expr sbuf_footprint(const Block& block) {
  const Meter meter(block);
  return meter.peak(block, false) + meter.peak(block, true);
}

}  // namespace plait::schedule::tile
