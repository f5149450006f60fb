// From an element type to the C++ type that stores it.
#pragma once

#include <cstdint>

#include "base/error.hpp"
#include "plait/array.hpp"

namespace plait {

/// Calls `f` with a zero of the C++ type that stores `dtype`; for bool, that is uint8_t.
template <class F>
decltype(auto) with_storage_type(DType dtype, F&& f) {
  switch (dtype) {
    case DType::F32: return f(float{});
    case DType::F64: return f(double{});
    case DType::I8: return f(int8_t{});
    case DType::I16: return f(int16_t{});
    case DType::I32: return f(int32_t{});
    case DType::I64: return f(int64_t{});
    case DType::Bool:
    case DType::U8: return f(uint8_t{});
    case DType::U16: return f(uint16_t{});
    case DType::U32: return f(uint32_t{});
    case DType::U64: return f(uint64_t{});
    default: break;
  }
  fail<InputError>("{} is not an element type", static_cast<int>(dtype));
}

}  // namespace plait
