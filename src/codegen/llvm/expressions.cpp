#include "codegen/llvm/expressions.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "codegen/llvm/dot.hpp"
#include "codegen/llvm/look_up.hpp"
#include "codegen/llvm/masks.hpp"
#include "codegen/llvm/operations.hpp"
#include "ir/algebra.hpp"
#include "ir/context.hpp"
#include "ir/dot.hpp"
#include "ir/fold.hpp"
#include "ir/look_up.hpp"
#include "ir/masks.hpp"

namespace plait::codegen {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

/// A vector index as `stride * lane + offset`, if both of those can be scalars.
std::optional<ir::Linear> linear_in_lane(Expr index) {
  if (!index.type().is_vector()) return ir::Linear{.stride = 0, .offset = index};
  if (index.is_literal() || !index.type().is_index()) return std::nullopt;
  const auto linear = ir::linear_in(index, index.context()->lane(index.type().lanes));
  if (!linear || linear->stride.type().is_vector() || linear->offset.type().is_vector()) {
    return std::nullopt;
  }
  return linear;
}

/// Whether it is one of the calls that math functions leave for their rare arguments.
bool calls_library(Expr e) {
  return e.type().is_float() && (e.op() == Op::Sin || e.op() == Op::Cos || e.op() == Op::Rem);
}

/// If all the lanes of one register's load are in one short row, the term that says where.
Expr position_in_row(Expr load, const target::Cpu& cpu) {
  if (!load.arg(2).is_true() || load.type().lanes != cpu.lanes(DType::I32)) return {};
  const Expr index = load.arg(1);
  const ir::Exprs vectors = filtered(index.op() == Op::Add ? index.args() : ir::Exprs{index},
                                     [](Expr term) { return term.type().is_vector(); });
  return vectors.size() == 1 && is_in_row(vectors[0]) ? vectors[0] : Expr();
}

}  // namespace

void Expressions::define(Expr var, Value value) {
  variables_[var] = {.value = value, .is_mutable = false};
}

void Expressions::define_mutable(Expr var, Value value) {
  variables_[var] = {.value = builder_.stack_slot(LLVMTypeOf(value)), .is_mutable = true};
  assign(var, value);
}

void Expressions::assign(Expr var, Value value) {
  ensure(variable(var).is_mutable, "{} is assigned to, but is not mutable", quote(var.name()));
  LLVMBuildStore(builder_, value, variable(var).value);
}

const Expressions::Variable& Expressions::variable(Expr var) const {
  const auto found = variables_.find(var);
  if (found == variables_.end()) ensure(false, "{} is used, but not defined", quote(var.name()));
  return found->second;
}

Value Expressions::value(Expr e) {
  if (e.is_literal()) return literal(e);
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  Value result = evaluate(e);
  known_.emplace(e, result);
  return result;
}

Values Expressions::values(const ir::Exprs& exprs) {
  return mapped(exprs, [&](Expr e) { return value(e); });
}

Access Expressions::access(Expr pointer, Expr index, Expr guard, int lanes) {
  Access access = {.type = Type(pointer.dtype()).with_lanes(lanes), .pointer = value(pointer)};
  if (const auto linear = linear_in_lane(index)) {
    access.index = value(linear->offset);
    access.stride = value(linear->stride);
  } else {
    access.index = value(index);
  }
  if (!guard.is_true()) access.guard = value(guard);
  return access;
}

Value Expressions::evaluate(Expr e) {
  const Type type = e.type();
  switch (e.op()) {
    case Op::Var: {
      const auto [held, is_mutable] = variable(e);
      return is_mutable ? LLVMBuildLoad2(builder_, builder_.type(type), held, "") : held;
    }
    case Op::Lane: return builder_.ramp(type, 1);
    case Op::Worker:
      ensure(caller_.worker_index != nullptr, "only a kernel has a worker index");
      return caller_.worker_index;
    case Op::Add:
    case Op::Mul: return type.is_index() ? polynomial(e) : operation(e);
    case Op::FloorDiv:
    case Op::FloorMod: {
      if (const int64_t divisor = e.arg(1).integer().value_or(0);
          divisor > 0 && std::has_single_bit(static_cast<uint64_t>(divisor))) {
        return divide_by_power_of_two(builder_, e.op(), type, value(e.arg(0), type.lanes), divisor);
      }
      if (!is_natural(e.arg(0)) || !is_natural(e.arg(1))) return operation(e);
      Value a = value(e.arg(0), type.lanes);
      return divide_naturals(builder_, e.op(), type, a, value(e.arg(1), type.lanes));
    }
    case Op::Eq:
    case Op::Lt:
    case Op::Le:
      return type.is_vector() && e.arg(0).type().is_index() ? index_comparison(e) : operation(e);
    case Op::Select: {
      Value condition = value(e.arg(0));
      if (calls_library(e.arg(1))) {
        const Values operands =
            mapped(e.arg(1).args(), [&](Expr arg) { return value(arg, type.lanes); });
        Value usual = value(e.arg(2), type.lanes);
        const auto rare = [&] {
          Value called = elementwise(builder_, e.arg(1).op(), type, operands);
          return builder_.select(condition, called, usual);
        };
        return builder_.only_if(any_lane(builder_, condition), rare, usual);
      }
      Value a = value(e.arg(1), type.lanes);
      return builder_.select(condition, a, value(e.arg(2), type.lanes));
    }
    case Op::Cast: return convert(builder_, value(e.arg(0)), e.arg(0).type(), type);
    case Op::Bitcast: {
      Value bits = to_stored(builder_, value(e.arg(0)), e.arg(0).type());
      bits = LLVMBuildBitCast(builder_, bits, builder_.stored_type(type), "");
      return from_stored(builder_, bits, type);
    }
    case Op::Checked: return checked(e);
    case Op::Load: {
      if (const Expr position = position_in_row(e, builder_.cpu()); position.defined()) {
        Access row = access(e.arg(0), e.arg(1) - position, e.arg(2), type.lanes);
        row.stride = builder_.index(1);
        return look_up(builder_, row, static_cast<int>(position.arg(1).bits()), value(position));
      }
      const Access source = access(e.arg(0), e.arg(1), e.arg(2), type.lanes);
      return load(builder_, source, value(e.arg(3), type.lanes));
    }
    case Op::Address: {
      const Values args = values(e.args());
      return element_address(builder_, e.dtype(), args[0], args[1]);
    }
    case Op::Shuffle: return shuffle(e);
    case Op::Call: {
      const Values args = values(e.args());
      if (is_in_row(e)) return args[0];
      if (e.name() == ir::kAddDots) return add_dots(builder_, e, args);
      if (e.name() == ir::kAddProduct) return add_product(builder_, e, args);
      if (e.name() == ir::kCountLanes) return count_lanes(builder_, args[0]);
      if (e.name() == ir::kListLanes) return list_lanes(builder_, args[0], args[1], args[2]);
      return builder_.call(e.name(), builder_.type(type), args);
    }
    case Op::Operand:
    case Op::Guarded:
    case Op::Read:
    case Op::Reduce:
      fail<InternalError>("internal error: a {} reached code generation", ir::info(e.op()).name);
    default: return operation(e);
  }
}

Value Expressions::literal(Expr e) {
  const Type type = e.type();
  if (type.is_pointer()) return LLVMConstIntToPtr(builder_.index(e.bits()), builder_.type(type));
  if (is_narrow(type.element))
    return builder_.integer(type, static_cast<int64_t>(ir::stored_bits(e)));
  return type.is_float() ? builder_.real(type, e.real()) : builder_.integer(type, e.bits());
}

Value Expressions::operation(Expr e) {
  const int lanes = e.type().lanes;
  const Values operands = mapped(e.args(), [&](Expr arg) { return value(arg, lanes); });
  return elementwise(builder_, e.op(), e.arg(0).type().with_lanes(lanes), operands);
}

/// An Add or a Mul of indices. Terms keep their order, outer variables first, so that a partial
/// result can leave a loop. A sum's literal comes last, where it folds into an address and leaves
/// the rest for neighbouring accesses to share, and vectors come after scalars.
Value Expressions::polynomial(Expr e) {
  const auto rank = [&](Expr term) {
    if (term.type().is_vector()) return 2;
    return term.is_literal() && e.op() == Op::Add ? 1 : 0;
  };
  ir::Exprs terms = e.args();
  std::ranges::stable_sort(terms, {}, rank);
  Value result = value(terms.front());
  for (const Expr term : std::span(terms).subspan(1)) {
    const Values operands = {builder_.splat(result, term.type().lanes), value(term)};
    result = elementwise(builder_, e.op(), term.type(), operands);
  }
  return result;
}

/// Compares vectors of indices. The usual mask, `stride * lane < bound`, needs only 32-bit lanes
/// once the bound is clamped to just outside what the left side can reach.
Value Expressions::index_comparison(Expr e) {
  constexpr int64_t kLargestStride = 1 << 14;  // Times the most lanes, it is within 32 bits.
  const auto difference = linear_in_lane(e.arg(0) - e.arg(1));
  const auto stride = difference ? difference->stride.integer() : std::nullopt;
  if (!stride || *stride < -kLargestStride || *stride > kLargestStride) return operation(e);

  const int lanes = e.type().lanes;
  const int64_t reach = std::abs(*stride) * lanes + 1;
  Value bound = value(ir::clamp(-difference->offset, -reach, reach));
  bound = convert(builder_, bound, ir::kIndex, DType::I32);
  const Type narrow = Type(DType::I32).with_lanes(lanes);
  return elementwise(builder_, e.op(), narrow,
                     {builder_.ramp(narrow, *stride), builder_.splat(bound, lanes)});
}

Value Expressions::checked(Expr e) {
  ensure(caller_.worker != nullptr || caller_.call != nullptr,
         "a shared function cannot report a failed check");
  const int lanes = e.type().lanes;
  Value index = value(e.arg(0), lanes);
  Value extent = value(e.arg(1), lanes);
  Value is_outside = builder_.compare(LLVMIntUGE, index, extent);
  LLVMBasicBlockRef failed = builder_.new_block("failed");
  LLVMBasicBlockRef after = builder_.new_block("checked");
  builder_.expect(no_lane(builder_, is_outside), after, failed);

  builder_.enter(failed);
  const bool in_kernel = caller_.worker != nullptr;
  builder_.call(
      in_kernel ? "plait_rt_worker_fail" : "plait_rt_fail", builder_.void_type(),
      {in_kernel ? caller_.worker : caller_.call, builder_.index(e.immediate()),
       at_first_lane(builder_, is_outside, index), at_first_lane(builder_, is_outside, extent)});
  LLVMBuildBr(builder_, after);

  builder_.enter(after);
  return builder_.select(is_outside, builder_.integer(e.type(), 0), index);
}

Value Expressions::shuffle(Expr e) {
  Value a = value(e.arg(0));
  Value b = value(e.arg(1));
  const int split = lanes_of(a);
  const std::vector<int> positions = mapped(std::span(e.args()).subspan(2), [](Expr position) {
    return static_cast<int>(position.bits());
  });
  if (e.type().is_vector() && split > 1 && lanes_of(b) == split) {
    return builder_.shuffle(a, b, positions);
  }
  // LLVM shuffles only vectors of one length, and finds what shuffles it can in the rest.
  return builder_.each_lane(e.type(), [&](int i) {
    const int position = positions[i];
    return position < split ? builder_.lane(a, position) : builder_.lane(b, position - split);
  });
}

/// Ranges rest on the facts about sizes, which a host function has yet to check.
bool Expressions::is_natural(Expr index) const {
  return caller_.call == nullptr && ir::range_of(index).low >= 0;
}

}  // namespace plait::codegen
