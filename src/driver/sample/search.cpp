#include "driver/sample/search.hpp"

#include <map>
#include <set>

#include "base/support.hpp"
#include "driver/sample/requirements.hpp"
#include "ir/traverse.hpp"

namespace plait::driver {
namespace {

using namespace ir;
using Unmet = Verdict::Unmet;

/// A few seconds.
constexpr int64_t kMostWork = int64_t{1} << 28;
constexpr int64_t kWorkOfSize = 256;
constexpr int64_t kLargestChoice = int64_t{1} << 22;
/// How far from its value a size is tried step by step, as for a multiple. The second is for where
/// only a whole trial can tell.
constexpr int64_t kReach = 1024;
constexpr int64_t kShortReach = 8;

/// Gives one value to some sizes, or to the elements of an input.
struct Move {
  Exprs sizes;
  Tensor input;
  int64_t from;
  int64_t to;

  /// An empty axis is the last resort.
  int64_t distance() const { return to == 0 && !sizes.empty() ? INT64_MAX : std::abs(to - from); }
};
using Moves = std::vector<Move>;

void add_moves(Moves& moves, Move move, std::set<int64_t> values, int64_t reach) {
  for (int64_t step = -reach; step <= reach; ++step) values.insert(move.from + step);
  for (int64_t power = 1; power <= kLargestChoice; power *= 2) values.insert(power);
  values.insert(0);
  for (const int64_t value : values) {
    move.to = value;
    if (0 <= value && value <= kLargestChoice) moves.push_back(move);
  }
}

class Search {
 public:
  Search(const Graph& graph, const Exprs& open, Choices& choices)
      : graph_(graph), open_(open), choices_(choices), requirements_(graph) {
    for (const Expr size : open) {
      if (simplify(size) != size) derived_.emplace_back(size, simplify(size));
    }
  }

  bool run() {
    choices_ = after({});
    verdict_ = requirements_.judge(choices_);
    while (verdict_.unmet != Unmet::Nothing && has_time()) {
      if (take_one(moves_for_condition(), verdict_.condition)) continue;
      if (verdict_.unmet == Unmet::Wish) {
        requirements_.waive(verdict_.condition);
        verdict_ = requirements_.judge(choices_);
      } else if (!take_one(all_moves(), Expr())) {
        break;
      }
    }
    return verdict_.unmet != Unmet::Need;
  }

 private:
  bool has_time() const { return work_ + requirements_.work() < kMostWork; }

  /// The shortest that does better. A trial is spent only on those after which `screen` holds.
  bool take_one(Moves moves, Expr screen) {
    std::ranges::stable_sort(moves, {}, &Move::distance);
    for (const Move& move : moves) {
      if (!has_time()) break;
      if (screen.defined() && value_after(move, screen) == 0) continue;
      Choices changed = after(move);
      const Verdict verdict = requirements_.judge(changed);
      if (!verdict.is_better_than(verdict_)) continue;
      choices_ = std::move(changed);
      verdict_ = verdict;
      return true;
    }
    return false;
  }

  Choices after(const Move& move) {
    work_ += kWorkOfSize * (1 + std::ssize(open_));
    Choices changed = choices_;
    if (move.input.defined()) changed.fills[move.input] = move.to;
    for (const Expr size : move.sizes) changed.known.symbols[size] = move.to;
    for (const auto& [size, formula] : derived_)
      changed.known.symbols[size] =
          std::max<int64_t>(interpret::value_of(formula, changed.known), 0);
    return changed;
  }

  int64_t value_after(const Move& move, Expr size) {
    return interpret::value_of(size, after(move).known);
  }

  /// The open sizes that decide these, each alone. Before that come any that are equal now, moved
  /// together, so that a square image stays square.
  Moves movable(const Exprs& sizes) const {
    Exprs free;
    for (const Expr size : sizes) {
      for (const Expr symbol : free_vars(contains(open_, size) ? simplify(size) : size)) {
        if (contains(open_, symbol)) add_unique(free, symbol);
      }
    }
    std::map<int64_t, Exprs> by_value;
    for (const Expr size : free) by_value[choices_.known.symbols.at(size)].push_back(size);
    Moves moves;
    for (const auto& [value, equals] : by_value) {
      if (equals.size() > 1) moves.push_back({equals, {}, value});
    }
    for (const Expr size : free) moves.push_back({{size}, {}, choices_.known.symbols.at(size)});
    return moves;
  }

  /// None unless the unmet condition is on the inputs' sizes alone.
  Moves moves_for_condition() {
    const Expr condition = verdict_.condition;
    const auto is_on_entry = [&](Expr symbol) { return choices_.known.symbols.contains(symbol); };
    if (!condition.defined() || !std::ranges::all_of(free_vars(condition), is_on_entry)) return {};
    Moves moves;
    for (const Move& move : movable(free_vars(condition))) {
      std::set<int64_t> values;
      for (const Op op : {Op::Eq, Op::Lt, Op::Le}) {
        for (const Expr comparison : find_all(condition, op)) {
          if (!comparison.arg(0).type().is_index()) continue;
          const int64_t root = crossing(move, comparison.arg(0), comparison.arg(1));
          values.insert({root - 1, root, root + 1});
        }
      }
      add_moves(moves, move, std::move(values), kReach);
    }
    return moves;
  }

  /// The least value for the move at which two sizes are ordered otherwise than at 1, if their
  /// difference is monotonic.
  int64_t crossing(Move move, Expr a, Expr b) {
    const auto order_at = [&](int64_t value) {
      move.to = value;
      return value_after(move, a) <=> value_after(move, b);
    };
    const auto first = order_at(1);
    int64_t high = 2;
    while (high < kLargestChoice && order_at(high) == first) high *= 2;
    for (int64_t low = high / 2; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (order_at(middle) == first ? low : high) = middle;
    }
    return high;
  }

  /// Of any open size or integer input. The likely values are the other sizes, and their sums and
  /// differences.
  Moves all_moves() const {
    std::set<int64_t> sizes{0};
    for (const auto& [symbol, size] : choices_.known.symbols) sizes.insert(size);
    std::set<int64_t> values;
    for (const int64_t a : sizes) {
      for (const int64_t b : sizes) values.insert({a + b, a - b});
    }
    Moves moves;
    for (const Tensor input : graph_.inputs) {
      if (is_float(input.dtype()) || choices_.known.arrays.contains(input)) continue;
      const bool is_random = !choices_.fills.contains(input);
      const int64_t now =
          is_random ? 0 : interpret::value_of(choices_.fills.at(input), choices_.known);
      add_moves(moves, {{}, input, now}, values, kShortReach);
    }
    for (const Move& move : movable(open_)) add_moves(moves, move, values, kShortReach);
    return moves;
  }

  const Graph& graph_;
  const Exprs& open_;
  Choices& choices_;
  Requirements requirements_;
  /// The open sizes that facts equate with formulas of others.
  std::vector<std::pair<Expr, Expr>> derived_;
  Verdict verdict_;
  int64_t work_ = 0;
};

}  // namespace

bool mend(const Graph& graph, const Exprs& open, Choices& choices) {
  return Search(graph, open, choices).run();
}

}  // namespace plait::driver
