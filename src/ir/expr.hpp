// The one expression type, for values, indices and sizes.
//
// Expressions are immutable and interned, so equal ones compare equal in constant time, and the
// functions that build them simplify as they go. A literal is held in the handle itself and belongs
// to no table; everything else belongs to the Context of its operands.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/array.hpp"

namespace plait::ir {

class Context;
struct TensorNode;

struct Type {
  enum class Role : uint8_t {
    Value,    ///< A tensor's element. Integers wrap.
    Index,    ///< A size or subscript: a 64-bit integer that never overflows, so algebra is exact.
    Pointer,  ///< The address of elements.
  };

  DType element = DType::I64;
  Role role = Role::Value;
  uint16_t lanes = 1;

  constexpr Type() = default;
  constexpr Type(DType element, Role role = Role::Value, int lanes = 1)  // NOLINT(*-explicit-*)
      : element(element), role(role), lanes(static_cast<uint16_t>(lanes)) {}

  bool is_index() const { return role == Role::Index; }
  bool is_pointer() const { return role == Role::Pointer; }
  bool is_float() const { return role == Role::Value && plait::is_float(element); }
  bool is_bool() const { return role == Role::Value && element == DType::Bool; }
  bool is_vector() const { return lanes > 1; }
  Type with_lanes(int count) const { return {element, role, count}; }
  Type scalar() const { return with_lanes(1); }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kIndex{DType::I64, Type::Role::Index};
constexpr Type pointer_to(DType element) { return {element, Type::Role::Pointer}; }

/// The operands of an elementwise operation share one scalar type (bar Select's condition). Where
/// some are vectors, the scalars among them are repeated across the lanes. No operation traps.
enum class Op : uint8_t {
  Literal,
  Var,      ///< A size symbol, an axis, or a variable of a function.
  Operand,  ///< In a reduction's combiner: a component of the left or the right tuple.

  Add,  ///< On indices, Add and Mul take two or more operands: a polynomial in normal form.
  Sub,  ///< Not on indices, where it is an Add.
  Mul,
  Div,       ///< Integers round towards zero, x / 0 is 0, and lowest / -1 wraps. Not on indices.
  Rem,       ///< With the dividend's sign (C's % and fmod). For integers, x % 0 is 0.
  FloorDiv,  ///< Indices only. Rounds down. Dividing by 0 gives 0, or any other index.
  FloorMod,  ///< Indices only. With the divisor's sign; likewise.
  Min,       ///< Min and Max return NaN if either operand is one.
  Max,
  Pow,  ///< Floats only, as C's pow.
  Fma,  ///< a * b + c, rounded once. Otherwise only a sum fuses, its term's last product.
  Neg,
  Abs,

  And,  ///< And, Or, Xor and Not are logical on bools and bitwise on integers.
  Or,
  Xor,
  Not,
  Shl,  ///< A count outside [0, width) shifts every bit out.
  Shr,  ///< Likewise; arithmetic on signed integers.

  Eq,  ///< Comparisons are false if either operand is NaN.
  Lt,
  Le,
  Select,   ///< (condition, a, b). Evaluates both sides, so it never protects a read.
  Cast,     ///< Floats to integers truncate and saturate, NaN to 0. Integers wrap. To bool: != 0.
  Bitcast,  ///< Between types of one width.

  Sqrt,  ///< These take floats only.
  Exp,
  Log,
  Tanh,
  Erf,
  Sin,
  Cos,
  Floor,
  Ceil,
  Round,  ///< Halves go to the even neighbour.

  // In graphs only.
  Read,    ///< (guard, fill, indices...) of a tensor: its element if the guard holds, else fill.
  Reduce,  ///< See Reduction.
  /// (test, fast, plain): a shortcut, and the formula that it stands for. See shortcut.hpp.
  Guarded,

  /// (index, extent): the index if it is in [0, extent). Otherwise 0, and the run fails with the
  /// check numbered `immediate()`.
  Checked,

  // In functions only.
  Lane,     ///< The vector of indices 0, 1, ..., lanes - 1.
  Worker,   ///< The index of the thread that runs this part of a kernel.
  Load,     ///< (pointer, index, guard, fill). Lanes whose guard is false touch no memory.
  Address,  ///< (pointer, index): the address of that element.
  Shuffle,  ///< (a, b, positions...): the lanes of a then b at literal positions; one is a scalar.
  Call,     ///< (arguments...) to `name()`: a function of the module or of the runtime.
};

struct OpInfo {
  std::string_view name;
  std::string_view symbol;  ///< Its infix spelling, if it has one.
  int precedence;           ///< Of that spelling; higher binds tighter.
  int cost;                 ///< Roughly, the vector instructions that it takes on floats.
  bool commutes;
};
const OpInfo& info(Op op);

class Expr {
 public:
  struct Node;

  /// No expression. Only `defined()` and `==` may be asked of it.
  Expr() = default;
  /// An index literal. Beside an operand of another type, it takes that type.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T value) : Expr(index_literal(static_cast<int64_t>(value))) {}  // NOLINT(*-explicit-*)
  /// An f64 literal. Beside an operand of another float type, it takes that type.
  template <std::same_as<double> T>
  Expr(T value) : Expr(real_literal(value)) {}  // NOLINT(*-explicit-*)
  /// For the IR's own use.
  Expr(const Node* node, int64_t bits) : node_(node), bits_(bits) {}

  bool defined() const { return node_ != nullptr; }
  /// Whether the two are the same expression. (`eq` builds a comparison.)
  bool operator==(const Expr&) const = default;

  Op op() const;
  Type type() const;
  DType dtype() const { return type().element; }
  const std::vector<Expr>& args() const;
  Expr arg(size_t position) const { return args()[position]; }
  /// The order of creation: operands come before their users. 0 for literals.
  int id() const;
  /// Null for literals.
  Context* context() const;
  const Node& node() const { return *node_; }
  /// Of a Var or a Call.
  const std::string& name() const;
  /// The number that an Operand, a Reduce or a Checked carries.
  int64_t immediate() const;

  bool is_literal() const { return op() == Op::Literal; }
  /// A literal's representation: an integer extended to 64 bits, or the bits of a double.
  int64_t bits() const { return bits_; }
  /// A literal's value, converted.
  double real() const;
  /// The value of an integer, index or bool literal; otherwise nothing.
  std::optional<int64_t> integer() const;
  bool is_true() const { return type().is_bool() && integer() == 1; }
  bool is_false() const { return type().is_bool() && integer() == 0; }

 private:
  static Expr index_literal(int64_t value);
  static Expr real_literal(double value);

  const Node* node_ = nullptr;
  int64_t bits_ = 0;
};

using Exprs = std::vector<Expr>;

/// Inclusive bounds. The two extreme integers stand for "unbounded".
struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

enum class VarKind : uint8_t {
  Symbol,  ///< A size, bound when the program is entered.
  Axis,    ///< Runs over [0, extent) in a tensor's definition or a reduction.
  Local,   ///< A parameter, loop counter or variable of a function.
};

struct Expr::Node {
  Op op = Op::Literal;
  Type type;
  Exprs args;
  int64_t immediate = 0;
  const TensorNode* tensor = nullptr;  ///< Of a Read.
  std::string name;

  VarKind var_kind = VarKind::Local;
  Expr begin, end;  ///< Where defined, a Var lies in [begin, end).

  int id = 0;
  Context* context = nullptr;
  bool varies = false;  ///< Whether it depends on anything but literals and size symbols.
  bool reads = false;   ///< Whether it contains a Read, a Load, a Checked or a Call.
  mutable Range range;  ///< Cached, as of `range_epoch` facts.
  mutable int range_epoch = -1;
};

inline Op Expr::op() const { return node_->op; }
inline Type Expr::type() const { return node_->type; }
inline const Exprs& Expr::args() const { return node_->args; }
inline int Expr::id() const { return node_->id; }
inline Context* Expr::context() const { return node_->context; }
inline const std::string& Expr::name() const { return node_->name; }
inline int64_t Expr::immediate() const { return node_->immediate; }

/// A total order that does not depend on addresses: literals first, then by creation.
bool precedes(Expr a, Expr b);

inline bool is_var(Expr e, VarKind kind) { return e.op() == Op::Var && e.node().var_kind == kind; }
/// Whether `e` is made of literals and size symbols alone.
inline bool is_uniform(Expr e) { return !e.node().varies; }
/// The number of values that an axis takes.
inline Expr extent_of(Expr axis) { return axis.node().end; }

// Literals.

Expr boolean(bool value);
/// `value`, converted to `type` as by Cast; but a narrow float is rounded only as an f32 is.
Expr literal(Type type, Expr value);
/// The inverse of `bits()`.
Expr literal_from_bits(Type type, int64_t bits);
/// The element of an array at a row-major position.
Expr literal_at(const Array& array, int64_t position);
/// The identities of Max and Min: the infinities, or an integer type's extremes.
Expr lowest(DType dtype);
Expr highest(DType dtype);

// Elementwise operations.

/// Any operation from Add to Round, other than Cast and Bitcast.
Expr apply(Op op, Exprs args);
/// Converts the elements, and keeps the number of lanes.
Expr cast(Type type, Expr value);
Expr bitcast(DType dtype, Expr value);

inline Expr operator+(Expr a, Expr b) { return apply(Op::Add, {a, b}); }
inline Expr operator-(Expr a, Expr b) { return apply(Op::Sub, {a, b}); }
inline Expr operator*(Expr a, Expr b) { return apply(Op::Mul, {a, b}); }
/// FloorDiv on indices, Div on values.
Expr operator/(Expr a, Expr b);
/// FloorMod on indices, Rem on values.
Expr operator%(Expr a, Expr b);
inline Expr operator-(Expr a) { return apply(Op::Neg, {a}); }
inline Expr operator&(Expr a, Expr b) { return apply(Op::And, {a, b}); }
inline Expr operator|(Expr a, Expr b) { return apply(Op::Or, {a, b}); }
inline Expr operator^(Expr a, Expr b) { return apply(Op::Xor, {a, b}); }
inline Expr operator!(Expr a) { return apply(Op::Not, {a}); }
inline Expr operator<<(Expr a, Expr b) { return apply(Op::Shl, {a, b}); }
inline Expr operator>>(Expr a, Expr b) { return apply(Op::Shr, {a, b}); }
inline Expr operator<(Expr a, Expr b) { return apply(Op::Lt, {a, b}); }
inline Expr operator<=(Expr a, Expr b) { return apply(Op::Le, {a, b}); }
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr eq(Expr a, Expr b) { return apply(Op::Eq, {a, b}); }
inline Expr ne(Expr a, Expr b) { return !eq(a, b); }
inline Expr min(Expr a, Expr b) { return apply(Op::Min, {a, b}); }
inline Expr max(Expr a, Expr b) { return apply(Op::Max, {a, b}); }
inline Expr clamp(Expr x, Expr low, Expr high) { return min(max(x, low), high); }
inline Expr select(Expr condition, Expr a, Expr b) { return apply(Op::Select, {condition, a, b}); }
inline Expr pow(Expr a, Expr b) { return apply(Op::Pow, {a, b}); }
inline Expr fma(Expr a, Expr b, Expr c) { return apply(Op::Fma, {a, b, c}); }
inline Expr abs(Expr x) { return apply(Op::Abs, {x}); }
inline Expr sqrt(Expr x) { return apply(Op::Sqrt, {x}); }
inline Expr exp(Expr x) { return apply(Op::Exp, {x}); }
inline Expr log(Expr x) { return apply(Op::Log, {x}); }
inline Expr tanh(Expr x) { return apply(Op::Tanh, {x}); }
inline Expr erf(Expr x) { return apply(Op::Erf, {x}); }
inline Expr sin(Expr x) { return apply(Op::Sin, {x}); }
inline Expr cos(Expr x) { return apply(Op::Cos, {x}); }
inline Expr floor(Expr x) { return apply(Op::Floor, {x}); }
inline Expr ceil(Expr x) { return apply(Op::Ceil, {x}); }
inline Expr round(Expr x) { return apply(Op::Round, {x}); }
inline Expr is_nan(Expr x) { return ne(x, x); }
/// On indices, for a positive `b`.
inline Expr ceil_div(Expr a, Expr b) { return (a + b - 1) / b; }
/// The product of indices; 1 if there are none.
Expr product(std::span<const Expr> factors);

/// See Op::Checked. `check` comes from Context::add_check. The caller sees to it that element 0
/// exists, and makes the result a tensor of its own, so that nothing evaluates it speculatively.
Expr checked(Expr index, Expr extent, int check);

// The expressions of functions.

Expr load(Expr pointer, Expr index);
Expr load(Expr pointer, Expr index, Expr guard, Expr fill);
Expr address(Expr pointer, Expr index);
Expr shuffle(Expr a, Expr b, const std::vector<int>& positions);
Expr call(Context& context, Type result, std::string name, Exprs args);

}  // namespace plait::ir

template <>
struct std::hash<plait::ir::Expr> {
  size_t operator()(const plait::ir::Expr& e) const {
    return (static_cast<size_t>(e.id()) + static_cast<size_t>(e.bits())) * 0x9e3779b97f4a7c15U;
  }
};
