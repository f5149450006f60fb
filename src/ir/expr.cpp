// Literals, the table of operations, and the expressions that need no algebra.
#include "ir/expr.hpp"

#include <array>
#include <limits>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "ir/algebra.hpp"
#include "ir/fold.hpp"
#include "ir/intern.hpp"

namespace plait::ir {
namespace {

constexpr int kCall = 10;
constexpr auto kOps = std::to_array<OpInfo>({
    {"literal", "", kCall, 0, false}, {"var", "", kCall, 0, false},
    {"operand", "", kCall, 0, false}, {"add", "+", 7, 1, true},
    {"sub", "-", 7, 1, false},        {"mul", "*", 8, 1, true},
    {"div", "/", 8, 6, false},        {"rem", "%", 8, 20, false},
    {"floordiv", "/", 8, 6, false},   {"floormod", "%", 8, 6, false},
    {"min", "", kCall, 1, true},      {"max", "", kCall, 1, true},
    {"pow", "", kCall, 60, false},    {"fma", "", kCall, 1, false},
    {"neg", "", kCall, 1, false},     {"abs", "", kCall, 1, false},
    {"and", "&", 4, 1, true},         {"or", "|", 2, 1, true},
    {"xor", "^", 3, 1, true},         {"not", "", kCall, 1, false},
    {"shl", "<<", 6, 1, false},       {"shr", ">>", 6, 1, false},
    {"eq", "==", 5, 1, true},         {"lt", "<", 5, 1, false},
    {"le", "<=", 5, 1, false},        {"select", "", kCall, 1, false},
    {"cast", "", kCall, 1, false},    {"bitcast", "", kCall, 0, false},
    {"sqrt", "", kCall, 8, false},    {"exp", "", kCall, 14, false},
    {"log", "", kCall, 20, false},    {"tanh", "", kCall, 20, false},
    {"erf", "", kCall, 20, false},    {"sin", "", kCall, 30, false},
    {"cos", "", kCall, 30, false},    {"floor", "", kCall, 1, false},
    {"ceil", "", kCall, 1, false},    {"round", "", kCall, 1, false},
    {"read", "", kCall, 1, false},    {"reduce", "", kCall, 1, false},
    {"guarded", "", kCall, 0, false}, {"checked", "", kCall, 4, false},
    {"lane", "", kCall, 0, false},    {"worker", "", kCall, 0, false},
    {"load", "", kCall, 1, false},    {"address", "", kCall, 0, false},
    {"shuffle", "", kCall, 1, false}, {"call", "", kCall, 20, false},
});
static_assert(kOps.size() == static_cast<size_t>(Op::Call) + 1);

/// All the literals of one type share a node, which belongs to no context.
const Expr::Node* literal_node(Type type) {
  constexpr size_t kIndexSlot = 0;  // No element type has this number.
  static const auto* const nodes = [] {
    auto* made = new std::array<Expr::Node, 32>;
    (*made)[kIndexSlot].type = kIndex;
    for (DType dtype : all_dtypes()) (*made)[static_cast<size_t>(dtype)].type = dtype;
    return made;
  }();
  return &(*nodes)[type.is_index() ? kIndexSlot : static_cast<size_t>(type.element)];
}

Expr extreme(DType dtype, bool high) {
  if (dtype == DType::Bool) return boolean(high);
  if (is_float(dtype))
    return literal(dtype, (high ? 1 : -1) * std::numeric_limits<double>::infinity());
  const uint64_t most = ~uint64_t{0} >> (64 - bit_width(dtype) + (is_signed(dtype) ? 1 : 0));
  const uint64_t least = is_signed(dtype) ? ~most : 0;
  return literal_from_bits(dtype, static_cast<int64_t>(high ? most : least));
}

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }

Expr Expr::index_literal(int64_t value) { return {literal_node(kIndex), value}; }

Expr Expr::real_literal(double value) {
  return {literal_node(DType::F64), std::bit_cast<int64_t>(value)};
}

double Expr::real() const {
  if (type().is_float()) return std::bit_cast<double>(bits_);
  if (dtype() == DType::U64) return static_cast<double>(static_cast<uint64_t>(bits_));
  return static_cast<double>(bits_);
}

std::optional<int64_t> Expr::integer() const {
  if (!is_literal() || type().is_float()) return std::nullopt;
  return bits_;
}

bool precedes(Expr a, Expr b) { return a.id() != b.id() ? a.id() < b.id() : a.bits() < b.bits(); }

Expr literal_from_bits(Type type, int64_t bits) { return {literal_node(type), bits}; }

Expr boolean(bool value) { return literal_from_bits(DType::Bool, value ? 1 : 0); }

Expr literal(Type type, Expr value) {
  ensure(value.is_literal(), "literal() needs a literal");
  return fold_literal(type.scalar(), value);
}

Expr literal_at(const Array& array, int64_t position) {
  if (is_float(array.dtype())) return literal(array.dtype(), array.real_at(position));
  return literal_from_bits(array.dtype(), array.integer_at(position));
}

Expr lowest(DType dtype) { return extreme(dtype, false); }
Expr highest(DType dtype) { return extreme(dtype, true); }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (Expr factor : factors) result = result * factor;
  return result;
}

Expr checked(Expr index, Expr extent, int check) {
  ensure(index.type().is_index() && extent.type().is_index(), "checked() takes indices");
  if (proves(index >= 0) && proves(index < extent)) return index;
  if (index.is_literal() && extent.is_literal()) {
    // Certain to fail, but there is no context here to hold a node that says so.
    fail<ModelError>("index {} is out of range for an axis of size {}", index.bits(),
                     extent.bits());
  }
  const Type type = kIndex.with_lanes(std::max(index.type().lanes, extent.type().lanes));
  return intern({.op = Op::Checked, .type = type, .args = {index, extent}, .immediate = check});
}

Expr load(Expr pointer, Expr index) { return load(pointer, index, boolean(true), 0); }

Expr load(Expr pointer, Expr index, Expr guard, Expr fill) {
  ensure(pointer.type().is_pointer() && index.type().is_index() && guard.type().is_bool(),
         "a load takes a pointer, an index and a condition");
  if (guard.is_true()) fill = 0;
  fill = cast(pointer.dtype(), fill);
  if (guard.is_false()) return fill;
  const Exprs args{pointer, index, guard, fill};
  return intern({.op = Op::Load, .type = widened(pointer.dtype(), args), .args = args});
}

Expr address(Expr pointer, Expr index) {
  ensure(pointer.type().is_pointer() && index.type() == kIndex, "bad operands for an address");
  if (index == Expr(0)) return pointer;
  return intern({.op = Op::Address, .type = pointer.type(), .args = {pointer, index}});
}

Expr shuffle(Expr a, Expr b, const std::vector<int>& positions) {
  ensure(a.type() == b.type(), "a shuffle takes two vectors of one type");
  if (a == b && !a.type().is_vector()) return a;
  Exprs args{a, b};
  args.insert(args.end(), positions.begin(), positions.end());
  const Type type = a.type().with_lanes(static_cast<int>(positions.size()));
  return intern({.op = Op::Shuffle, .type = type, .args = std::move(args)});
}

Expr call(Context& context, Type result, std::string name, Exprs args) {
  return context.intern(
      {.op = Op::Call, .type = result, .args = std::move(args), .name = std::move(name)});
}

}  // namespace plait::ir
