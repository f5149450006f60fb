// From an element type to the C++ type that stores it.
#pragma once

#include <cstdint>

#include "base/error.hpp"
#include "plait/array.hpp"

namespace plait {

/// Calls `f` with a zero of the C++ type that stores `dtype`; for bool, that is uint8_t. For a
/// narrow type, it is the unsigned integer that holds its code: see narrow.hpp.
template <class F>
decltype(auto) with_storage_type(DType dtype, F&& f) {
  switch (dtype) {
    case DType::F32: return f(float{});
    case DType::F64: return f(double{});
    case DType::I8: return f(int8_t{});
    case DType::I16: return f(int16_t{});
    case DType::I32: return f(int32_t{});
    case DType::I64: return f(int64_t{});
    case DType::F8E4M3FN:
    case DType::F8E4M3FNUZ:
    case DType::F8E5M2:
    case DType::F8E5M2FNUZ:
    case DType::F8E8M0:
    case DType::F4E2M1:
    case DType::I4:
    case DType::U4:
    case DType::I2:
    case DType::U2:
    case DType::Bool:
    case DType::U8: return f(uint8_t{});
    case DType::F16:
    case DType::BF16:
    case DType::U16: return f(uint16_t{});
    case DType::U32: return f(uint32_t{});
    case DType::U64: return f(uint64_t{});
  }
  fail<InputError>("{} is not an element type", static_cast<int>(dtype));
}

}  // namespace plait
