#include "frontend/onnx/control.hpp"

#include <algorithm>
#include <optional>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/override.hpp"
#include "ir/operation.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {
namespace {

using Form = Datum::Form;

/// The most trips of a loop that can only be unrolled.
constexpr int64_t kMaxUnrolled = 1024;

/// How a value crosses the edge of a branch or a loop.
struct Layout {
  /// A value of this form. Of its tensors, only the number and the types matter.
  Datum example;
  /// For a sequence that crosses packed, the sizes that its tensors are sure to have in common.
  std::optional<Shape> packing;
};
using Layouts = std::vector<Layout>;

/// Thrown through a body that has to be imported again, as more is now known.
struct Again : std::exception {};

/// Settles the layouts of the values that one branch or loop carries.
class Carrier {
 public:
  explicit Carrier(ir::Context& context)
      : context_(context), marker_(context.local("marker", ir::kIndex)) {}

  /// Widens the layouts to suit these values too. Returns whether that changed any.
  bool admit(const Data& data) {
    if (!layouts_) {
      layouts_ = mapped(data, [&](const Datum& datum) {
        return Layout{datum, datum.sequence.is_packed()
                                 ? std::optional(visible(datum.sequence.common))
                                 : std::nullopt};
      });
      return false;
    }
    if (data.size() != layouts_->size()) {
      fail<ModelError>("the branches have {} and {} outputs, but must have as many",
                       layouts_->size(), data.size());
    }
    bool changed = false;
    for (size_t n = 0; n < data.size(); ++n) changed |= widen((*layouts_)[n], data[n], n);
    return changed;
  }

  Tensors flatten(const Data& data) const {
    Tensors tensors;
    for (size_t n = 0; n < data.size(); ++n) {
      const Layout& layout = layouts_.value()[n];
      if (data[n].form == Form::Tensor) {
        tensors.push_back(data[n].tensor);
      } else if (layout.packing) {
        ops::Sequence sequence = data[n].sequence;
        sequence.dtype = layout.example.sequence.dtype;
        sequence = ops::pack(context_, sequence, *layout.packing);
        append(tensors, Tensors{sequence.elements, sequence.shapes});
      } else {
        append(tensors, data[n].sequence.list);
      }
    }
    return tensors;
  }

  /// Takes the values from the front of `tensors`.
  Data unflatten(Tensors& tensors) const {
    auto next = tensors.begin();
    Data data = mapped(layouts_.value(), [&](const Layout& layout) {
      Datum datum = layout.example;
      if (datum.form == Form::Tensor) return Datum(*next++);
      if (layout.packing)
        datum.sequence = {datum.sequence.dtype, {}, *next++, *next++, *layout.packing};
      for (Tensor& member : datum.sequence.list) member = *next++;
      return datum;
    });
    tensors.erase(tensors.begin(), next);
    return data;
  }

 private:
  /// Without the sizes that are bound inside the body.
  Shape visible(Shape common) const {
    const auto is_inner = [&](Expr symbol) { return symbol.id() > marker_.id(); };
    for (Expr& size : common) {
      if (size.defined() && std::ranges::any_of(free_vars(size), is_inner)) size = {};
    }
    return common;
  }

  bool widen(Layout& layout, const Datum& datum, size_t position) const {
    if (datum.form != layout.example.form) {
      const std::string message =
          fmt::format("value {} is {} in one case and {} in another", position,
                      describe(layout.example.form), describe(datum.form));
      if (datum.form == Form::Absent || layout.example.form == Form::Absent)
        throw ir::RankVaries(message);
      throw ModelError(message);
    }
    if (datum.form != Form::Sequence) return false;
    ops::Sequence& example = layout.example.sequence;
    const ops::Sequence& sequence = datum.sequence;
    if (!layout.packing && !sequence.is_packed() && sequence.list.size() == example.list.size())
      return false;
    const std::optional<Shape> old = layout.packing ? layout.packing : common_sizes(example);
    const std::optional<Shape> fresh = common_sizes(sequence);
    if (!old) example.dtype = sequence.dtype;
    const Shape common = visible(old && fresh ? ops::common_sizes(*old, *fresh)
                                 : old        ? *old
                                              : fresh.value());
    return std::exchange(layout.packing, common) != common;
  }

  ir::Context& context_;
  Expr marker_;
  std::optional<Layouts> layouts_;
};

/// Calls the body with its iteration on record.
Step take_step(Environment& environment, const Repetition& loop, Expr iteration,
               const Data& state) {
  const Override<Exprs> iterations(environment.iterations,
                                   ops::joined(environment.iterations, {iteration}));
  Step step = loop.body(iteration, state);
  step.proceed = environment.trace(step.proceed);
  return step;
}

using Body = std::function<Step(Expr iteration, const Data& state)>;

/// One loop of the graph.
Repeated carry(ir::Context& context, Expr trips, const Data& initial, const Body& body) {
  Carrier carrier(context);
  carrier.admit(initial);
  const auto iterate = [&](Expr iteration, Tensors state) {
    const Step made = body(iteration, carrier.unflatten(state));
    if (carrier.admit(made.next)) throw Again();
    return ir::Iteration{carrier.flatten(made.next), made.slices, made.proceed};
  };
  while (true) {
    try {
      Tensors results = ir::loop(context, trips, carrier.flatten(initial), iterate);
      Data last = carrier.unflatten(results);
      return {std::move(last), results};
    } catch (const Again&) {
      continue;
    }
  }
}

/// Removes and returns the last values.
Data take_last(Data& data, size_t count) {
  const Data last(data.end() - static_cast<std::ptrdiff_t>(count), data.end());
  data.resize(data.size() - count);
  return last;
}

/// Thrown by a loop that cannot make room for all its slices, as it does not know how many there
/// will be.
struct MayStop : std::exception {};

/// The iterations from `first` on, without unrolling. What the body appends to a sequence is taken
/// as one more slice.
///
/// A loop's state is copied in each iteration, so slices that cannot go straight to their places
/// are gathered in rounds, and only a whole round is joined to those before it.
class RolledLoop {
 public:
  RolledLoop(Environment& environment, const Repetition& loop, int64_t first, Expr trips)
      : environment_(environment),
        context_(environment.context),
        loop_(loop),
        first_(first),
        trips_(trips) {}

  Repeated run(const Data& initial) {
    Data state = initial;
    for (const size_t n : loop_.appended) {
      empty_sequences_.emplace_back(ops::Sequence{initial[n].sequence.dtype});
      state[n] = Datum::absent();
    }
    auto [last, slices] = gather(state);
    const Data tails = take_last(slices, loop_.appended.size());
    for (size_t n = 0; n < tails.size(); ++n) {
      const size_t position = loop_.appended[n];
      last[position] =
          Datum(extend(environment_.sizes, initial[position].sequence, sequence_of(tails[n])));
    }
    return {last, mapped(slices, [&](const Datum& all) {
              return all.form == Form::Tensor ? all.tensor
                                              : stack(environment_.sizes, all.sequence, 0);
            })};
  }

 private:
  struct Gathered {
    Data last;
    Data slices;  ///< Each kind as a stack, or as a packed sequence.
  };

  static ops::Sequence sequence_of(const Datum& slices) {
    return slices.form == Form::Tensor ? ops::packed_slices(slices.tensor) : slices.sequence;
  }

  Gathered gather(const Data& initial) {
    try {
      try {
        return stacked(trips_, initial, [&](Expr iteration, const Data& state) {
          Step made = step(iteration, state);
          if (!made.proceed.is_true() && !made.slices.empty()) throw MayStop();
          return made;
        });
      } catch (const MayStop&) {
        // Each round is twice as long as the last.
        return in_rounds(initial, &RolledLoop::stacked,
                         [](Expr round) { return (kFirstRound << min(round, 48)) - kFirstRound; });
      }
    } catch (const ir::SliceVaries&) {
      // Copying within the rounds and between them balance if n trips make sqrt(n) rounds.
      return in_rounds(initial, &RolledLoop::listed,
                       [](Expr round) { return round * (round + kFirstRound); });
    }
  }

  Step step(Expr iteration, Data state) {
    for (size_t n = 0; n < loop_.appended.size(); ++n)
      state[loop_.appended[n]] = empty_sequences_[n];
    Step made = take_step(environment_, loop_, iteration + first_, state);
    for (const size_t n : loop_.appended)
      made.slices.push_back(std::exchange(made.next[n], Datum::absent()).sequence.list.at(0));
    no_slices_ = mapped(made.slices, [](Tensor x) { return Datum(ops::Sequence{x.dtype()}); });
    return made;
  }

  Gathered stacked(Expr trips, const Data& initial, const Body& body) const {
    const Repeated result = carry(context_, trips, initial, body);
    return {result.last, mapped(result.stacks, [](Tensor stack) { return Datum(stack); })};
  }

  /// For slices whose shapes differ: carries them along, in sequences that grow.
  Gathered listed(Expr trips, const Data& initial, const Body& body) const {
    return extending(trips, initial, [&](Expr iteration, const Data& state) {
      const Step made = body(iteration, state);
      const auto alone = [&](Tensor slice) {
        return Datum(pack(context_, ops::Sequence{slice.dtype(), {slice}}, ops::shape_of(slice)));
      };
      return std::pair(Gathered{made.next, mapped(made.slices, alone)}, made.proceed);
    });
  }

  /// A loop in which each iteration gives any number of slices, and says whether to go on.
  Gathered extending(
      Expr trips, Data initial,
      const std::function<std::pair<Gathered, Expr>(Expr, const Data&)>& body) const {
    const size_t kinds = no_slices_.size();
    append(initial, no_slices_);
    Data last = carry(context_, trips, initial, [&](Expr iteration, Data state) {
                  const Data earlier = take_last(state, kinds);
                  auto [made, proceed] = body(iteration, state);
                  for (size_t n = 0; n < kinds; ++n) {
                    made.last.emplace_back(extend(environment_.sizes, earlier[n].sequence,
                                                  sequence_of(made.slices[n])));
                  }
                  return Step{made.last, {}, proceed};
                }).last;
    const Data slices = take_last(last, kinds);
    return {last, slices};
  }

  /// `trips_before` takes a round's number, and gives the trips before it, both as i64s.
  Gathered in_rounds(const Data& initial, decltype(&RolledLoop::stacked) run_round,
                     Expr (*trips_before)(Expr)) {
    const auto start_of = [&](Expr round) {
      return cast(ir::kIndex, clamp(trips_before(cast(DType::I64, round)), 0, ir::kLargestSize));
    };
    const auto flag = [&](Expr value) { return Datum(ops::full(context_, {}, value)); };
    return extending(kMostRounds, initial, [&](Expr round, Data state) {
      const Expr start = start_of(round);
      const Expr end = start_of(round + 1);
      state.push_back(flag(ir::boolean(true)));
      Gathered made =
          (this->*run_round)(min(end, trips_) - start, state, [&](Expr iteration, Data inner) {
            inner.pop_back();
            Step taken = step(start + iteration, inner);
            taken.next.push_back(flag(taken.proceed));
            return taken;
          });
      const Expr proceed = take_last(made.last, 1)[0].tensor({}) & (end < trips_);
      return std::pair(made, proceed);
    });
  }

  static constexpr int64_t kFirstRound = 4;
  static constexpr int64_t kMostRounds = int64_t{1} << 24;

  Environment& environment_;
  ir::Context& context_;
  const Repetition& loop_;
  int64_t first_;
  Expr trips_;
  Data empty_sequences_;  ///< What the body appends to.
  Data no_slices_;        ///< An empty sequence for each kind of slice.
};

/// Imports one iteration after another. If it cannot tell whether the loop goes on, it either
/// `insists` on knowing, or leaves the rest to a rolled loop.
Repeated unroll(Environment& environment, const Repetition& loop, int64_t trips, bool insists) {
  Data state = loop.initial;
  std::vector<Tensors> parts;
  const auto add_parts = [&](const Tensors& more) {
    parts.resize(more.size());
    for (size_t n = 0; n < more.size(); ++n) parts[n].push_back(more[n]);
  };
  for (int64_t done = 0; done < trips;) {
    if (done == kMaxUnrolled) {
      fail<UnsupportedError>("the loop's structure changes as it goes, and it makes over {} trips",
                             kMaxUnrolled);
    }
    Step step = take_step(environment, loop, done, state);
    state = std::move(step.next);
    add_parts(mapped(step.slices, [](Tensor slice) { return ops::expand_dims(slice, {0}); }));
    if (++done == trips) break;
    if (insists) step.proceed = environment.assumptions.fix(step.proceed, "the condition");
    if (step.proceed.is_false()) break;
    if (step.proceed.is_true()) continue;
    const Expr rest = environment.sizes.read({select(step.proceed, trips - done, 0)})[0];
    Repeated tail = RolledLoop(environment, loop, done, rest).run(state);
    state = std::move(tail.last);
    // With no trips, a stack's other sizes may be unknown too.
    for (size_t n = 0; n < parts.size(); ++n) {
      const Tensor rolled = tail.stacks[n];
      tail.stacks[n] =
          ops::reshape(rolled, ops::replaced(ops::shape_of(parts[n][0]), 0, rolled.dim(0)));
    }
    add_parts(tail.stacks);
    break;
  }
  return {state, mapped(parts, [](const Tensors& stack) { return ops::concatenate(stack, 0); })};
}

}  // namespace

Data branch_on(Environment& environment, Expr condition, const std::function<Data()>& then,
               const std::function<Data()>& otherwise) {
  const Expr on_sizes =
      is_uniform(condition) ? condition : environment.sizes.read({select(condition, 1, 0)})[0] > 0;
  Carrier carrier(environment.context);
  const auto side = [&](const std::function<Data()>& body) {
    return [&] {
      const Data data = body();
      if (carrier.admit(data)) throw Again();
      return carrier.flatten(data);
    };
  };
  while (true) {
    try {
      Tensors results = ir::branch(environment.context, on_sizes, side(then), side(otherwise));
      return carrier.unflatten(results);
    } catch (const Again&) {
      continue;
    }
  }
}

Data choose(Environment& environment, Expr condition, const std::function<Data()>& then,
            const std::function<Data()>& otherwise) {
  Assumptions& assumptions = environment.assumptions;
  condition = environment.trace(condition);
  const auto take = [&](bool holds) { return holds ? then() : otherwise(); };
  if (condition.is_literal()) return take(condition.is_true());
  if (assumptions.ways.contains(condition)) return take(assumptions.ways.at(condition));
  try {
    return branch_on(environment, condition, then, otherwise);
  } catch (const ir::RankVaries&) {
    assumptions.fork_if_undecidable(condition);
    const std::string what = "the condition (as the branches' results differ in rank or form)";
    return take(assumptions.fix(condition, what).is_true());
  }
}

Repeated repeat(Environment& environment, const Repetition& loop) {
  const Expr trips = simplify(environment.sizes.read({loop.trips})[0]);
  const int64_t length = trips.integer().value_or(0);
  const auto unrolled_depth = std::ranges::count_if(environment.iterations, &Expr::is_literal);
  const bool is_short = length > 0 && length <= (unrolled_depth < 2 ? loop.short_length : 1);
  std::string what = "the number of trips";
  try {
    return is_short ? unroll(environment, loop, length, false)
                    : RolledLoop(environment, loop, 0, trips).run(loop.initial);
  } catch (const ir::RankVaries&) {
    what += " (as a value changes its rank or form)";
  } catch (const NeedsCall&) {
    // It may be the iteration that decides the body's structure.
    if (is_short || length == 0 || length > kMaxUnrolled) throw;
  } catch (const Undecidable&) {
    if (is_short || length == 0 || length > kMaxUnrolled) throw;
  }
  const int64_t fixed = environment.assumptions.fix(loop.trips, what).bits();
  if (fixed > 0) return unroll(environment, loop, fixed, true);
  // The body is imported only for the shapes of its slices.
  Repetition idle = loop;
  idle.appended.clear();
  idle.body = [&](Expr iteration, const Data&) {
    return Step{{}, loop.body(iteration, loop.initial).slices};
  };
  return {loop.initial, RolledLoop(environment, idle, 0, 0).run({}).stacks};
}

}  // namespace plait::onnx
