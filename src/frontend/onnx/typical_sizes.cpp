#include "frontend/onnx/typical_sizes.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"

namespace plait::onnx {
namespace {

using namespace ir;

// Costs are sampled from 1/64 of a hint to 4 times it, so these only have to be of the right order.
/// Of the positions in a tensor that the open sizes count: tokens, frames or pixels.
constexpr int64_t kOrdinaryCount = 64;
/// Of the elements of a graph's largest tensor.
constexpr int64_t kOrdinaryElements = int64_t{1} << 16;
constexpr int64_t kMostElements = int64_t{1} << 27;
constexpr int64_t kLargestGuess = int64_t{1} << 20;

class Guesses {
 public:
  Guesses(const Graph& graph, const Hints& given) {
    for (const Tensor input : graph.inputs) {
      for (const Expr size : input.shape()) {
        if (is_var(size, VarKind::Symbol) && !given.contains(size.name()))
          guesses_.emplace(size, hinted(size));
      }
    }
    for (const Tensor tensor : graph.tensors()) {
      if (const Expr count = simplify(product(tensor.shape())); !count.is_literal())
        volumes_.insert(count);
    }
  }

  bool are_none() const { return guesses_.empty(); }

  int64_t value(Expr size) const {
    return value_of(size, [&](Expr symbol) {
      return guesses_.contains(symbol) ? guesses_.at(symbol) : hinted(symbol);
    });
  }

  /// Doubles the guesses behind a size until it is that large, if it ever is. A guess of 1 is for a
  /// batch, and grows only if it `may_batch` and no other can.
  void raise(Expr size, int64_t least, bool may_batch) {
    if (value(size) >= least) return;
    const Exprs all = filtered(free_vars(size), [&](Expr e) { return guesses_.contains(e); });
    const Exprs lengths = filtered(all, [](Expr symbol) { return hinted(symbol) > 1; });
    const Exprs& growing = lengths.empty() && may_batch ? all : lengths;
    const auto before = guesses_;
    while (value(size) < least) {
      if (double_all(growing)) continue;
      guesses_ = before;
      return;
    }
  }

  Expr largest_volume() const {
    return volumes_.empty() ? Expr(0) : std::ranges::max(volumes_, {}, [&](Expr volume) {
      return std::pair(value(volume), volume.id());
    });
  }

  void add_to(Hints& hints) const {
    for (const auto& [symbol, guess] : guesses_) {
      if (guess != hinted(symbol)) hints[symbol.name()] = guess;
    }
  }

 private:
  bool double_all(const Exprs& symbols) {
    for (const Expr symbol : symbols) {
      int64_t& guess = guesses_.at(symbol);
      guess = 2 * std::max<int64_t>(guess, 1);
      if (guess > std::min(kLargestGuess, range_of(symbol).high)) return false;
    }
    return !symbols.empty() && value(largest_volume()) <= kMostElements;
  }

  std::unordered_map<Expr, int64_t> guesses_;
  std::unordered_set<Expr> volumes_;
};

/// The product of the sizes that are not fixed, for each tensor. Each comes once.
Exprs open_counts(const Tensors& tensors) {
  std::unordered_set<Expr> seen;
  Exprs counts;
  for (const Tensor tensor : tensors) {
    const Expr count = product(
        filtered(mapped(tensor.shape(), simplify), [](Expr size) { return !size.is_literal(); }));
    if (seen.insert(count).second) counts.push_back(count);
  }
  return counts;
}

std::optional<Product> heaviest_product(const Tensors& tensors, const Guesses& guesses) {
  std::optional<Product> heaviest;
  int64_t most = -1;
  for (const Tensor tensor : filtered(tensors, is_reduction)) {
    const std::optional<Product> found = as_product(tensor.body(), tensor.axes());
    const int64_t terms = found ? guesses.value(volume(loop_axes(tensor))) : -1;
    if (terms > most) heaviest = found;
    most = std::max(most, terms);
  }
  return heaviest;
}

}  // namespace

Hints typical_sizes(const Graph& graph, Hints given) {
  Guesses guesses(graph, given);
  if (guesses.are_none()) return given;
  const Tensors tensors = graph.tensors();
  for (const Expr count : open_counts(tensors)) guesses.raise(count, kOrdinaryCount, false);
  // What looks like a batch may be all the rows that a product has.
  if (const std::optional<Product> heaviest = heaviest_product(tensors, guesses)) {
    for (const Exprs& axes : {heaviest->rows, heaviest->columns, heaviest->depth})
      guesses.raise(simplify(volume(axes)), kOrdinaryCount, true);
  }
  guesses.raise(guesses.largest_volume(), kOrdinaryElements, true);
  guesses.add_to(given);
  return given;
}

}  // namespace plait::onnx
