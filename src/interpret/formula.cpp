// A formula becomes a nest of loops, one for each axis, holding a step for each subexpression.
//
// The innermost loop takes a row of its axis's values at once, so a step is a tight typed loop and
// its overhead is shared by the row. Each step sits in the innermost loop whose axis it depends on,
// and one that depends on none runs as soon as it is made. A reduction is a step that runs a nest
// of its own.
#include "interpret/formula.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "interpret/read.hpp"
#include "interpret/row_axis.hpp"
#include "interpret/rows.hpp"
#include "interpret/term.hpp"
#include "ir/fold.hpp"
#include "ir/traverse.hpp"
#include "plait/interrupt.hpp"

namespace plait::interpret {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using Step = std::function<void()>;
using Terms = std::vector<Term>;

struct Loop {
  int64_t extent;
  int64_t index = 0;
  Row row;  ///< Of capacity 1 in a loop that takes one value at a time.
  std::vector<Step> steps;
};

void run(std::span<Loop* const> nest) {
  Loop& loop = *nest.front();
  for (loop.index = 0; loop.index < loop.extent; loop.index += loop.row.capacity) {
    Interruptible::poll();
    loop.row.length = std::min(loop.row.capacity, loop.extent - loop.index);
    for (const Step& step : loop.steps) step();
    if (nest.size() > 1) run(nest.subspan(1));
  }
}

void copy(const Term& to, const Term& from) {
  std::memcpy(to.data, from.data, to.count() * size_of(to.dtype));
}

bool is_float_sum(Expr reduce) {
  return reduce.type().is_float() && ir::reduction_of(reduce).simple_op() == Op::Add;
}

[[noreturn]] void fail_check(Expr checked, int64_t found, int64_t limit) {
  const std::string& message = checked.context()->checks().at(checked.immediate());
  throw InputError(ir::describe_failure(message, found, limit));
}

/// Owns the loops and values of one formula, at addresses that steps may keep.
struct Storage {
  std::deque<Loop> loops;
  std::deque<std::vector<std::byte>> values;
};

/// Makes the steps for the expressions under one set of axes: a tensor's, or a reduction's.
class Scope {
 public:
  Scope(const Environment& environment, Storage& storage)
      : environment_(environment), storage_(storage) {}

  /// Adds a loop for each axis, and returns them. That of `row_axis`, if any, comes last.
  std::vector<Loop*> open(Exprs axes, Expr row_axis) {
    std::ranges::stable_partition(axes, [&](Expr axis) { return axis != row_axis; });
    return mapped(axes, [&](Expr axis) {
      const int64_t extent = value_of(ir::extent_of(axis), environment_);
      const Row row{.capacity = axis == row_axis ? std::min(extent, kLongestRow) : 1};
      Loop& loop = storage_.loops.emplace_back(Loop{.extent = extent, .row = row});
      loops_.push_back(&loop);
      Term term{.dtype = DType::I64, .depth = depth(), .data = &loop.index};
      if (axis == row_axis) {
        term.row = &loop.row;
        term.slope = 1;
      }
      terms_.insert_or_assign(axis, term);
      return &loop;
    });
  }

  Term term_of(Expr root) {
    // Operands first, but leaving the inside of a reduction to its own scope.
    for (Exprs pending{root}; !pending.empty();) {
      const Expr e = pending.back();
      const size_t waiting = pending.size();
      if (!terms_.contains(e) && e.op() != Op::Reduce) {
        append(pending, filtered(e.args(), [&](Expr arg) { return !terms_.contains(arg); }));
      }
      if (pending.size() > waiting) continue;
      if (!terms_.contains(e)) terms_.emplace(e, make(e));
      pending.pop_back();
    }
    return terms_.at(root);
  }

  /// `term`, with a value in each lane of `row` if that is not null.
  Term spread(const Term& term, const Row* row) {
    if (row == nullptr || term.has_lanes()) return term;
    const Term result = allocate(term.dtype, term.depth, row);
    if (term.slope) {
      add_step(term.depth, [term, result, slope = *term.slope] {
        for (int64_t lane = 0; lane < result.count(); ++lane) {
          result.at<int64_t>(lane) = term.at<int64_t>() + lane * slope;
        }
      });
    } else {
      add_step(term.depth, [term, result, repeat = load_function(term.dtype)] {
        repeat(result.data, term.data, 0, result.row->capacity);
      });
    }
    return result;
  }

  void add_step(int depth, Step step) {
    if (depth == 0) {
      step();
    } else {
      loops_[depth - 1]->steps.push_back(std::move(step));
    }
  }

  int depth() const { return static_cast<int>(loops_.size()); }

 private:
  Term allocate(DType dtype, int depth, const Row* row) {
    const int64_t bytes = size_of(dtype) * (row == nullptr ? 1 : row->capacity);
    return {dtype, depth, row, std::nullopt, storage_.values.emplace_back(bytes).data()};
  }

  /// Room for a value that is computed from `operands`.
  Term allocate(DType dtype, const Terms& operands) {
    int depth = 0;
    const Row* row = nullptr;
    for (const Term& operand : operands) {
      depth = std::max(depth, operand.depth);
      if (operand.row != nullptr) row = operand.row;
    }
    return allocate(dtype, depth, row);
  }

  Terms terms_of(const Exprs& exprs) {
    return mapped(exprs, [&](Expr e) { return term_of(e); });
  }

  Term make(Expr e) {
    if (e.op() == Op::Reduce) return make_reduce(e);
    const Terms args = mapped(e.args(), [&](Expr arg) { return terms_.at(arg); });
    switch (e.op()) {
      case Op::Literal: return make_literal(e);
      case Op::Var: return make_symbol(e);
      case Op::Read: return make_read(e, args);
      case Op::Checked: return make_checked(e, args);
      case Op::Guarded:
        return make_elementwise(row_function(Op::Select, e.dtype()), e.dtype(), args);
      case Op::Cast: return make_cast(args[0], e.dtype());
      case Op::Bitcast: {
        Term same_bits = spread(args[0], args[0].row);
        same_bits.dtype = e.dtype();
        return same_bits;
      }
      case Op::Add:
      case Op::Mul:
        return std::accumulate(args.begin() + 1, args.end(), args[0],
                               [&](Term a, Term b) { return make_sum_or_product(e, a, b); });
      default:
        ensure(!args.empty(), "a graph cannot contain {} here", ir::info(e.op()).name);
        return make_elementwise(row_function(e.op(), args.back().dtype), e.dtype(), args);
    }
  }

  Term make_literal(Expr e) {
    const Term result = allocate(e.dtype(), {});
    const uint64_t bits = ir::stored_bits(e);
    std::memcpy(result.data, &bits, size_of(e.dtype()));
    return result;
  }

  Term make_symbol(Expr e) {
    const auto bound = environment_.symbols.find(e);
    ensure(bound != environment_.symbols.end(), "nothing gives {} a value", quote(e.name()));
    return make_literal(bound->second);
  }

  Term make_elementwise(RowFunction function, DType dtype, const Terms& args) {
    const Term result = allocate(dtype, args);
    Operands operands{};
    for (size_t i = 0; i < args.size(); ++i) operands.at(i) = spread(args[i], result.row).data;
    add_step(result.depth, [=] { function(result.data, operands, result.count()); });
    return result;
  }

  /// Narrow types convert to and from one wider type each, which holds all their values.
  Term make_cast(const Term& x, DType to) {
    if (x.dtype == to) return x;
    DType next = to;
    if (is_narrow(x.dtype)) {
      next = carrier_of(x.dtype);
    } else if (is_narrow(to)) {
      const DType source = is_float(x.dtype) || is_float(to) ? DType::F64 : DType::I64;
      if (x.dtype != source) next = source;
    }
    return make_cast(make_elementwise(cast_function(x.dtype, next), next, {x}), to);
  }

  /// An index that is linear along the row stays so: only its first lane is computed.
  Term make_sum_or_product(Expr e, Term a, Term b) {
    const RowFunction function = row_function(e.op(), e.dtype());
    if (!a.slope) std::swap(a, b);
    const bool is_linear =
        e.type().is_index() && a.slope && !b.has_lanes() && (e.op() == Op::Add || b.depth == 0);
    if (!is_linear) return make_elementwise(function, e.dtype(), {a, b});

    const auto first_lane = [](const Term& t) { return Term{t.dtype, t.depth, {}, {}, t.data}; };
    Term result = make_elementwise(function, e.dtype(), {first_lane(a), first_lane(b)});
    result.row = a.row;
    result.slope = e.op() == Op::Add ? *a.slope + b.slope.value_or(0) : *a.slope * b.at<int64_t>();
    return result;
  }

  Term make_read(Expr e, const Terms& args) {
    const ir::Tensor tensor = ir::tensor_of(e);
    const Term result = allocate(e.dtype(), args);
    add_step(result.depth, Reader(tensor, environment_.arrays.at(tensor), result, args[0],
                                  spread(args[1], args[1].row), {args.begin() + 2, args.end()}));
    return result;
  }

  Term make_checked(Expr e, const Terms& args) {
    const Term result = allocate(e.dtype(), args);
    const Term indices = spread(args[0], result.row);
    const Term extents = spread(args[1], result.row);
    add_step(result.depth, [=] {
      copy(result, indices);
      for (int64_t lane = 0; lane < result.count(); ++lane) {
        const int64_t index = indices.at<int64_t>(lane);
        const int64_t extent = extents.at<int64_t>(lane);
        if (index < 0 || index >= extent) fail_check(e, index, extent);
      }
    });
    return result;
  }

  Term make_reduce(Expr e) {
    const ir::Reduction reduction = ir::reduction_of(e);
    const auto is_empty = [&](Expr axis) {
      return value_of(ir::extent_of(axis), environment_) <= 0;
    };
    // None of its steps may run then, not even those that depend on none of its axes.
    if (std::ranges::any_of(reduction.axes, is_empty)) {
      return term_of(reduction.identity[reduction.result]);
    }

    const Exprs free = ir::free_vars(e);
    const Term result = allocate(e.dtype(), terms_of(free));
    Scope inner(environment_, storage_);
    inner.loops_.assign(loops_.begin(), loops_.begin() + result.depth);
    for (const Expr var : free) inner.terms_.emplace(var, terms_.at(var));
    add_step(result.depth,
             is_float_sum(e) ? inner.sum(e, reduction, result) : inner.fold(reduction, result));
    return result;
  }

  /// Adds in double precision. A sum that is not already part of a row takes one of its own axes.
  Step sum(Expr e, const ir::Reduction& reduction, const Term& result) {
    const Term totals = allocate(DType::F64, result.depth, result.row);
    const Term zeros = spread(term_of(reduction.identity[0]), result.row);
    const bool into_one = result.row == nullptr;
    const Expr row_axis = into_one ? best_row_axis(e, reduction.axes, environment_) : Expr();
    const std::vector<Loop*> nest = open(reduction.axes, row_axis);
    const Term values =
        spread(term_of(reduction.values[0]), into_one ? &nest.back()->row : result.row);
    add_step(depth(), [totals, values, add = sum_function(result.dtype, into_one)] {
      add(&totals.at<double>(), values.data, values.count());
    });
    return [=, widen = cast_function(result.dtype, DType::F64),
            narrow = cast_function(DType::F64, result.dtype)] {
      widen(totals.data, {zeros.data}, result.count());
      run(nest);
      narrow(result.data, {totals.data}, result.count());
    };
  }

  /// Applies the combiner to one tuple after another.
  Step fold(const ir::Reduction& reduction, const Term& result) {
    const auto in_row = [&](const Exprs& exprs) {
      return mapped(exprs, [&](Expr e) { return spread(term_of(e), result.row); });
    };
    const Terms identity = in_row(reduction.identity);
    const std::vector<Loop*> nest = open(reduction.axes, Expr());
    const auto like = [&](const Term& term) { return allocate(term.dtype, depth(), result.row); };
    const Terms state = mapped(identity, like);
    const Terms left = mapped(identity, like);
    const Terms right = in_row(reduction.values);

    const auto copy_all = [](const Terms& to, const Terms& from) {
      for (size_t i = 0; i < to.size(); ++i) copy(to[i], from[i]);
    };
    add_step(depth(), [=] { copy_all(left, state); });
    for (const Expr e : ir::subexpressions(reduction.combiner)) {
      if (e.op() != Op::Operand) continue;
      Term operand = (e.immediate() % 2 == 0 ? left : right).at(e.immediate() / 2);
      operand.depth = depth();
      terms_.emplace(e, operand);
    }
    add_step(depth(), [=, combined = in_row(reduction.combiner)] { copy_all(state, combined); });
    return [=, answer = state[reduction.result]] {
      copy_all(state, identity);
      run(nest);
      copy(result, answer);
    };
  }

  const Environment& environment_;
  Storage& storage_;
  std::vector<Loop*> loops_;  ///< Those around this scope's steps, outermost first.
  std::unordered_map<Expr, Term> terms_;
};

/// One of the tensor's axes; or none, if it is better for its sums to take rows along their own.
Expr row_axis_of(ir::Tensor tensor, const Environment& environment) {
  Exprs candidates;
  for (const Expr reduce : filtered(ir::find_all(tensor.body(), Op::Reduce), is_float_sum)) {
    append(candidates, ir::reduction_of(reduce).axes);
  }
  append(candidates, tensor.axes());
  const Expr best = best_row_axis(tensor.body(), candidates, environment);
  return contains(tensor.axes(), best) ? best : Expr();
}

}  // namespace

Array compute(ir::Tensor tensor, const Environment& environment) {
  Array array(tensor.dtype(),
              mapped(tensor.shape(), [&](Expr size) { return value_of(size, environment); }));
  if (array.count() == 0) return array;

  Storage storage;
  Scope scope(environment, storage);
  const Expr row_axis = row_axis_of(tensor, environment);
  const std::vector<Loop*> nest = scope.open(tensor.axes(), row_axis);
  const Term values =
      scope.spread(scope.term_of(tensor.body()), row_axis.defined() ? &nest.back()->row : nullptr);

  const Terms indices = mapped(tensor.axes(), [&](Expr axis) { return scope.term_of(axis); });
  scope.add_step(scope.depth(), [&, store = store_function(array.dtype()),
                                 element_bytes = size_of(array.dtype())] {
    int64_t position = 0;
    int64_t stride = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      position = position * array.shape()[axis] + indices[axis].at<int64_t>();
      stride = stride * array.shape()[axis] + indices[axis].slope.value_or(0);
    }
    store(array.data() + position * element_bytes, values.data, stride, values.count());
  });
  if (!nest.empty()) run(nest);
  return array;
}

int64_t value_of(Expr size, const Environment& environment) {
  if (const auto literal = size.integer()) return *literal;
  Storage storage;
  const Term term = Scope(environment, storage).term_of(size);
  return size.type().is_bool() ? term.at<uint8_t>() : term.at<int64_t>();
}

}  // namespace plait::interpret
