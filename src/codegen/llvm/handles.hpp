// Ownership and errors for LLVM's C API, which compiles far faster than its C++ headers.
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"

namespace plait::codegen {

template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const { Dispose(handle); }
};

template <class Handle, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Dispose>>;

using OwnedBuffer = Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer>;

/// Copies and frees a string that LLVM allocated. Null is the empty string.
inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owner(message);
  return message != nullptr ? message : "";
}

inline std::string take_error(LLVMErrorRef error) {
  return Owned<char*, LLVMDisposeErrorMessage>(LLVMGetErrorMessage(error)).get();
}

inline void ensure_success(LLVMErrorRef error, std::string_view action) {
  if (error != nullptr) ensure(false, "LLVM cannot {}: {}", action, take_error(error));
}

}  // namespace plait::codegen
