#include "interpret/rows.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/dispatch.hpp"
#include "base/error.hpp"
#include "base/narrow.hpp"
#include "ir/fold.hpp"

namespace plait::interpret {
namespace {

using ir::Op;

/// The loop around a function of scalars, whose parameters give the types of the operands.
template <class Result, class... Args, class F>
RowFunction loop(F /*function*/) {
  return [](void* result, const Operands& operands, int64_t count) {
    [&]<size_t... kPosition>(std::index_sequence<kPosition...>) {
      [&](Result* __restrict out, const Args*... in) {
        for (int64_t i = 0, end = count; i < end; ++i) out[i] = static_cast<Result>(F{}(in[i]...));
      }(static_cast<Result*>(result), static_cast<const Args*>(operands[kPosition])...);
    }(std::index_sequence_for<Args...>{});
  };
}

template <class T, class F>
RowFunction unary(F function) {
  return loop<T, T>(function);
}

template <class T, class F>
RowFunction binary(F function) {
  return loop<T, T, T>(function);
}

template <std::floating_point T>
RowFunction arithmetic(Op op) {
  switch (op) {
    case Op::Add: return binary<T>([](T a, T b) { return a + b; });
    case Op::Sub: return binary<T>([](T a, T b) { return a - b; });
    case Op::Mul: return binary<T>([](T a, T b) { return a * b; });
    case Op::Div: return binary<T>([](T a, T b) { return a / b; });
    case Op::Rem: return binary<T>([](T a, T b) { return std::fmod(a, b); });
    case Op::Min: return binary<T>([](T a, T b) { return std::isnan(a) || a < b ? a : b; });
    case Op::Max: return binary<T>([](T a, T b) { return std::isnan(a) || a > b ? a : b; });
    case Op::Pow: return binary<T>([](T a, T b) { return std::pow(a, b); });
    case Op::Fma: return loop<T, T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::Neg: return unary<T>([](T x) { return -x; });
    case Op::Abs: return unary<T>([](T x) { return std::abs(x); });
    case Op::Sqrt: return unary<T>([](T x) { return std::sqrt(x); });
    case Op::Exp: return unary<T>([](T x) { return std::exp(x); });
    case Op::Log: return unary<T>([](T x) { return std::log(x); });
    case Op::Tanh: return unary<T>([](T x) { return std::tanh(x); });
    case Op::Erf: return unary<T>([](T x) { return std::erf(x); });
    case Op::Sin: return unary<T>([](T x) { return std::sin(x); });
    case Op::Cos: return unary<T>([](T x) { return std::cos(x); });
    case Op::Floor: return unary<T>([](T x) { return std::floor(x); });
    case Op::Ceil: return unary<T>([](T x) { return std::ceil(x); });
    case Op::Round: return unary<T>([](T x) { return std::nearbyint(x); });
    default: return nullptr;
  }
}

/// Arithmetic on these wraps, and is still right when it is cut down to a narrower type.
template <std::integral T>
uint64_t bits(T x) {
  return static_cast<uint64_t>(x);
}

template <std::integral T>
T quotient(T a, T b) {
  if (b == 0) return 0;
  return static_cast<T>(std::cmp_equal(b, -1) ? -bits(a) : bits(a / b));
}

template <std::integral T>
T remainder(T a, T b) {
  return b == 0 || std::cmp_equal(b, -1) ? 0 : static_cast<T>(a % b);
}

/// Whether rounding a / b towards zero rounds it up.
template <std::integral T>
bool rounds_up(T a, T b) {
  return remainder(a, b) != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
}

template <std::integral T>
RowFunction arithmetic(Op op) {
  constexpr uint64_t kWidth = 8 * sizeof(T);
  switch (op) {
    case Op::Add: return binary<T>([](T a, T b) { return bits(a) + bits(b); });
    case Op::Sub: return binary<T>([](T a, T b) { return bits(a) - bits(b); });
    case Op::Mul: return binary<T>([](T a, T b) { return bits(a) * bits(b); });
    case Op::Div: return binary<T>([](T a, T b) { return quotient(a, b); });
    case Op::Rem: return binary<T>([](T a, T b) { return remainder(a, b); });
    case Op::FloorDiv: return binary<T>([](T a, T b) { return quotient(a, b) - rounds_up(a, b); });
    case Op::FloorMod:
      return binary<T>([](T a, T b) { return remainder(a, b) + (rounds_up(a, b) ? b : 0); });
    case Op::Min: return binary<T>([](T a, T b) { return a < b ? a : b; });
    case Op::Max: return binary<T>([](T a, T b) { return a > b ? a : b; });
    case Op::Fma:
      return loop<T, T, T, T>([](T a, T b, T c) { return bits(a) * bits(b) + bits(c); });
    case Op::Neg: return unary<T>([](T x) { return -bits(x); });
    case Op::Abs: return unary<T>([](T x) { return std::cmp_less(x, 0) ? -bits(x) : bits(x); });
    case Op::And: return binary<T>([](T a, T b) { return a & b; });
    case Op::Or: return binary<T>([](T a, T b) { return a | b; });
    case Op::Xor: return binary<T>([](T a, T b) { return a ^ b; });
    case Op::Not: return unary<T>([](T x) { return ~x; });
    case Op::Shl: return binary<T>([](T x, T n) { return bits(n) < kWidth ? bits(x) << n : 0; });
    case Op::Shr:
      return binary<T>([](T x, T n) { return bits(n) < kWidth ? x >> n : x >> (kWidth - 1) >> 1; });
    default: return nullptr;
  }
}

template <class T>
RowFunction elementwise(Op op) {
  switch (op) {
    case Op::Eq: return loop<uint8_t, T, T>([](T a, T b) { return a == b; });
    case Op::Lt: return loop<uint8_t, T, T>([](T a, T b) { return a < b; });
    case Op::Le: return loop<uint8_t, T, T>([](T a, T b) { return a <= b; });
    case Op::Select: return loop<T, uint8_t, T, T>([](bool c, T a, T b) { return c ? a : b; });
    default: return arithmetic<T>(op);
  }
}

template <class To, class From>
To converted(From x) {
  if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

template <DType kType, class Code, class Carrier>
RowFunction narrow_cast(DType from) {
  if (from == kType) return loop<Carrier, Code>([](Code x) { return decode(kType, x); });
  if constexpr (std::floating_point<Carrier>) {
    return loop<Code, double>([](double x) { return encode(kType, x); });
  } else {
    if (from == DType::I64)
      return loop<Code, int64_t>([](int64_t x) { return bits(x) % (1U << bit_width(kType)); });
    return loop<Code, double>([](double x) { return ir::stored_bits(ir::cast(kType, x)); });
  }
}

RowFunction narrow_cast(DType from, DType to) {
  using enum DType;
  switch (is_narrow(from) ? from : to) {
    case F16: return narrow_cast<F16, uint16_t, float>(from);
    case BF16: return narrow_cast<BF16, uint16_t, float>(from);
    case F8E4M3FN: return narrow_cast<F8E4M3FN, uint8_t, float>(from);
    case F8E4M3FNUZ: return narrow_cast<F8E4M3FNUZ, uint8_t, float>(from);
    case F8E5M2: return narrow_cast<F8E5M2, uint8_t, float>(from);
    case F8E5M2FNUZ: return narrow_cast<F8E5M2FNUZ, uint8_t, float>(from);
    case F8E8M0: return narrow_cast<F8E8M0, uint8_t, float>(from);
    case F4E2M1: return narrow_cast<F4E2M1, uint8_t, float>(from);
    case I4: return narrow_cast<I4, uint8_t, int8_t>(from);
    case U4: return narrow_cast<U4, uint8_t, uint8_t>(from);
    case I2: return narrow_cast<I2, uint8_t, int8_t>(from);
    case U2: return narrow_cast<U2, uint8_t, uint8_t>(from);
    default: return nullptr;
  }
}

template <class T, bool kIsBool = false>
void load(void* row, const void* elements, int64_t stride, int64_t count) {
  const auto element = [elements](int64_t position) {
    T value;
    std::memcpy(&value, static_cast<const std::byte*>(elements) + position * int64_t{sizeof(T)},
                sizeof(T));
    return kIsBool ? static_cast<T>(value != 0) : value;
  };
  T* __restrict const out = static_cast<T*>(row);
  if (stride == 0) {
    std::fill_n(out, count, element(0));
  } else if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = element(i);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = element(i * stride);
  }
}

template <class T>
void store(void* elements, const void* row, int64_t stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(elements)[i * stride] = static_cast<const T*>(row)[i];
  }
}

template <class T>
void add_each(double* totals, const void* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) totals[i] += static_cast<const T*>(row)[i];
}

template <class T>
void add_all(double* total, const void* row, int64_t count) {
  const T* values = static_cast<const T*>(row);
  using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  *total = double(std::transform_reduce(values, values + count, Wider(*total), std::plus<>(),
                                        [](T x) -> Wider { return x; }));
}

}  // namespace

RowFunction row_function(Op op, DType dtype) {
  if (op == Op::Not && dtype == DType::Bool) return unary<uint8_t>([](bool x) { return !x; });
  const RowFunction function =
      with_storage_type(dtype, [op]<class T>(T) { return elementwise<T>(op); });
  ensure(function != nullptr && (op == Op::Select || !is_narrow(dtype)),
         "a graph cannot apply {} to {}", ir::info(op).name, name_of(dtype));
  return function;
}

RowFunction cast_function(DType from, DType to) {
  if (is_narrow(from) || is_narrow(to)) return narrow_cast(from, to);
  return with_storage_type(from, [to]<class From>(From) {
    if (to == DType::Bool) return loop<uint8_t, From>([](From x) { return x != 0; });
    return with_storage_type(
        to, []<class To>(To) { return loop<To, From>([](From x) { return converted<To>(x); }); });
  });
}

LoadFunction load_function(DType dtype) {
  if (dtype == DType::Bool) return load<uint8_t, true>;
  return with_storage_type(dtype, []<class T>(T) -> LoadFunction { return load<T>; });
}

StoreFunction store_function(DType dtype) {
  return with_storage_type(dtype, []<class T>(T) -> StoreFunction { return store<T>; });
}

SumFunction sum_function(DType dtype, bool into_one) {
  if (dtype == DType::F32) return into_one ? add_all<float> : add_each<float>;
  return into_one ? add_all<double> : add_each<double>;
}

}  // namespace plait::interpret
