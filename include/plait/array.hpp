// Element types, and dense arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "plait/export.hpp"

namespace plait {

/// The numbers are ONNX's, and compiled programs store them.
enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  // The narrow types. Those of less than a byte take a whole one in an Array, as in ml_dtypes.
  F16 = 10,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
};

/// Every element type.
PLAIT_API std::span<const DType> all_dtypes();
/// The short name: "f32", "i64", "bool".
PLAIT_API std::string_view name_of(DType dtype);
/// Bytes per element. A bool takes one, and is true when that is not zero.
PLAIT_API int size_of(DType dtype);
PLAIT_API bool is_float(DType dtype);
/// True for the signed integers only.
PLAIT_API bool is_signed(DType dtype);
/// True for the signed and unsigned integers, but not for bool.
PLAIT_API bool is_integer(DType dtype);

/// Where an array's elements are.
struct Location {
  enum class Kind : uint8_t { Host, Cuda, Hip };
  Kind kind = Kind::Host;
  int device = 0;

  bool operator==(const Location&) const = default;
};

/// A row-major array. Copies share their elements.
class PLAIT_API Array {
 public:
  Array() = default;
  /// Allocates zeroed elements.
  Array(DType dtype, std::vector<int64_t> shape);
  /// Refers to existing elements, which `owner` (if any) keeps alive. They need not be aligned,
  /// unless they are reached through `elements()`.
  Array(DType dtype, std::vector<int64_t> shape, void* data, std::shared_ptr<const void> owner,
        Location location = {});

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  /// On a device, this is the device's address, and nothing below reads elements there.
  std::byte* data() const { return data_; }
  Location location() const { return location_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  int64_t count() const;
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype_); }

  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data_), bytes() / sizeof(T)};
  }

  /// The element at a row-major position, converted. Slow, but right for any type and alignment.
  double real_at(int64_t position) const;
  /// Likewise. A u64 above the largest i64 keeps its bits.
  int64_t integer_at(int64_t position) const;

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_{0};
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  Location location_;
};

}  // namespace plait
