#include "plait/array.hpp"

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/dispatch.hpp"
#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"

namespace plait {
namespace {

template <class Result>
Result element_at(const Array& array, int64_t position) {
  return with_storage_type(array.dtype(), [&](auto value) {
    std::memcpy(&value, array.data() + position * sizeof(value), sizeof(value));
    if (is_narrow(array.dtype())) return static_cast<Result>(decode(array.dtype(), value));
    return array.dtype() == DType::Bool ? Result(value != 0) : static_cast<Result>(value);
  });
}

void check_shape(DType dtype, const std::vector<int64_t>& shape) {
  int64_t bytes = size_of(dtype);
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      fail<InputError>("an array cannot have the shape {}", shape_text(shape));
    }
  }
}

}  // namespace

std::span<const DType> all_dtypes() {
  using enum DType;
  static constexpr std::array kAll{
      Bool, I8,       I16,        I32,    I64,        U8,     U16,    U32, U64, F32, F64, F16,
      BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0, F4E2M1, I4,  U4,  I2,  U2};
  return kAll;
}

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::I8: return "i8";
    case DType::I16: return "i16";
    case DType::I32: return "i32";
    case DType::I64: return "i64";
    case DType::U8: return "u8";
    case DType::U16: return "u16";
    case DType::U32: return "u32";
    case DType::U64: return "u64";
    case DType::F32: return "f32";
    case DType::F64: return "f64";
    case DType::F16: return "f16";
    case DType::BF16: return "bf16";
    case DType::F8E4M3FN: return "f8e4m3fn";
    case DType::F8E4M3FNUZ: return "f8e4m3fnuz";
    case DType::F8E5M2: return "f8e5m2";
    case DType::F8E5M2FNUZ: return "f8e5m2fnuz";
    case DType::F8E8M0: return "f8e8m0";
    case DType::F4E2M1: return "f4e2m1";
    case DType::I4: return "i4";
    case DType::U4: return "u4";
    case DType::I2: return "i2";
    case DType::U2: return "u2";
  }
  return "unknown";
}

int size_of(DType dtype) {
  return with_storage_type(dtype, [](auto value) { return static_cast<int>(sizeof(value)); });
}

bool is_float(DType dtype) { return carrier_of(dtype) == DType::F32 || dtype == DType::F64; }

bool is_signed(DType dtype) {
  dtype = carrier_of(dtype);
  return dtype == DType::I8 || dtype == DType::I16 || dtype == DType::I32 || dtype == DType::I64;
}

bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }

Array::Array(DType dtype, std::vector<int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {
  check_shape(dtype_, shape_);
  void* memory = std::calloc(std::max<size_t>(bytes(), 1), 1);
  if (memory == nullptr) {
    fail<DeviceError>("out of memory for an array of {}{}", name_of(dtype_), shape_text(shape_));
  }
  owner_ = std::shared_ptr<void>(memory, std::free);
  data_ = static_cast<std::byte*>(memory);
}

Array::Array(DType dtype, std::vector<int64_t> shape, void* data, std::shared_ptr<const void> owner,
             Location location)
    : dtype_(dtype),
      shape_(std::move(shape)),
      data_(static_cast<std::byte*>(data)),
      owner_(std::move(owner)),
      location_(location) {
  check_shape(dtype_, shape_);
}

int64_t Array::count() const {
  int64_t count = 1;
  for (int64_t size : shape_) count *= size;
  return count;
}

double Array::real_at(int64_t position) const { return element_at<double>(*this, position); }

int64_t Array::integer_at(int64_t position) const { return element_at<int64_t>(*this, position); }

}  // namespace plait
