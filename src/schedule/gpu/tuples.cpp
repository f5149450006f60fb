#include "schedule/gpu/tuples.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/builtin.hpp"
#include "ir/product.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// The most partial results that a thread reads back after one barrier.
constexpr int kWidestRound = 16;

/// Every thread's tuples in shared memory. Neighbouring threads are in neighbouring banks.
class Board {
 public:
  Board(Writer& out, const Tuples& tuples) : out_(out), tuples_(tuples) {
    for (Expr identity : tuples.fold().identity)
      arrays_.push_back(out.shared("partial", identity.dtype(), tuples.count() * out.threads()));
  }

  /// The first barrier waits for those who are still reading what was posted before.
  void post() const {
    out_.barrier();
    out_.unrolled(tuples_.count(), [&](Expr position) {
      const Exprs tuple = tuples_.at(position);
      for (size_t i = 0; i < arrays_.size(); ++i)
        out_.store(arrays_[i], position * out_.threads() + out_.thread(), tuple[i]);
    });
    out_.barrier();
  }

  /// Sets `into[place]` to the fold of the tuples at `position` of the `count` threads that differ
  /// from this one only in the digit of that stride.
  void gather(const Tuples& into, Expr place, Expr position, int stride, int count) const {
    const Expr thread = out_.thread();
    const Expr first = position * out_.threads() + thread - thread / stride % count * stride;
    into.set(place, at(first));
    out_.unrolled(
        count - 1, [&](Expr other) { into.add(place, at(first + (other + 1) * stride)); }, "other");
  }

 private:
  Exprs at(Expr index) const {
    Exprs tuple;
    for (size_t i = 0; i < arrays_.size(); ++i)
      tuple.push_back(cast(tuples_.fold().identity[i].type(), load(arrays_[i], index)));
    return tuple;
  }

  Writer& out_;
  const Tuples& tuples_;
  Exprs arrays_;
};

}  // namespace

Tuples::Tuples(Writer& out, Reduction fold, int count, const char* name)
    : out_(&out), fold_(std::move(fold)), count_(count) {
  for (Expr identity : fold_.identity)
    arrays_.push_back(out.registers(name, identity.dtype(), count));
  out.unrolled(count, [&](Expr position) { set(position, fold_.identity); });
}

Exprs Tuples::at(Expr position) const {
  Exprs tuple;
  for (size_t i = 0; i < arrays_.size(); ++i)
    tuple.push_back(cast(fold_.identity[i].type(), load(arrays_[i], position)));
  return tuple;
}

void Tuples::set(Expr position, const Exprs& tuple) const {
  // A component may depend on the others' old values.
  const Exprs values =
      tuple.size() == 1 ? tuple : mapped(tuple, [&](Expr e) { return out_->let("next", e); });
  for (size_t i = 0; i < arrays_.size(); ++i) out_->store(arrays_[i], position, values[i]);
}

void Tuples::add(Expr position, const Exprs& tuple) const {
  if (tuple.size() == 1) {
    set(position, accumulated(fold_, at(position), tuple));
  } else {
    set(position,
        fold_.combine(at(position), mapped(tuple, [&](Expr e) { return out_->let("item", e); })));
  }
}

void fold_across(Writer& out, const Tuples& tuples, int team) {
  const int shuffled = std::min(team, out.gpu().subgroup);
  for (int mask = 1; mask < shuffled; mask *= 2) {
    out.unrolled(tuples.count(), [&](Expr position) {
      tuples.add(position, mapped(tuples.at(position), [&](Expr own) {
                   return cast(own.type(),
                               out.let("other", shuffle_xor(cast(own.dtype(), own), mask)));
                 }));
    });
  }
  if (shuffled == team) return;
  const Board board(out, tuples);
  for (int stride = shuffled; stride < team; stride *= kWidestRound) {
    board.post();
    out.unrolled(tuples.count(), [&](Expr position) {
      board.gather(tuples, position, position, stride, std::min(kWidestRound, team / stride));
    });
  }
}

Slice reduce_scatter(Writer& out, const Tuples& tuples, const Grid& grid, int axis) {
  ensure(axis >= 0 && axis < 3 && grid.stride(2) * grid.extents[2] == out.threads(),
         "a reduce-scatter needs an axis of a grid of all the group's threads");
  const int sharers = grid.extents[axis];
  if (sharers == 1) return {tuples, 0};
  const Board board(out, tuples);
  board.post();
  const auto share = static_cast<int>(ceil_div(tuples.count(), sharers));
  Slice slice{Tuples(out, tuples.fold(), share, "share"),
              grid.coordinate(out.thread(), axis) * share};
  out.unrolled(share, [&](Expr place) {
    out.when(slice.first + place < tuples.count(), [&] {
      board.gather(slice.tuples, place, slice.first + place, grid.stride(axis), sharers);
    });
  });
  return slice;
}

}  // namespace plait::schedule::gpu
