// The instructions that kernels reach through asm statements and the vendors' builtins.
#pragma once

#include <cstddef>
#include <cstring>
#include <deque>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace plait::emulation {

/// The byte that memory holds until it is written. In every float, it makes a NaN.
inline constexpr int kPoison = 0xff;

struct PendingCopy {
  void* to;
  const void* from;
  size_t bytes;
  /// The rest are zeros.
  size_t read;
};

/// A thread's part of a wgmma that it has not yet waited for.
struct PendingProduct {
  std::vector<float*> sums;
  std::vector<double> addends;
  /// Gives `addends` again, unless shared memory has changed too soon.
  std::function<std::vector<double>()> compute;
};

/// What an instruction sees of one thread.
struct Lane {
  /// In the order in which the instruction's text has them.
  std::vector<void*> operands;
  std::span<std::byte> shared_memory;
  std::vector<PendingCopy> uncommitted;
  std::deque<std::vector<PendingCopy>> batches;
  unsigned thread = 0;
  std::vector<PendingProduct> uncommitted_products;
  std::deque<std::vector<PendingProduct>> product_batches;

  template <class T>
  T get(size_t operand, size_t element = 0) const {
    T value;
    std::memcpy(&value, static_cast<T*>(operands.at(operand)) + element, sizeof value);
    return value;
  }
  template <class T>
  void set(size_t operand, T value, size_t element = 0) const {
    std::memcpy(static_cast<T*>(operands.at(operand)) + element, &value, sizeof value);
  }
};

/// It is for one thread, or else for a whole subgroup at once. A fault is a std::runtime_error.
struct Instruction {
  std::string_view opcode;
  size_t operands;
  void (*alone)(Lane&) = nullptr;
  void (*together)(std::span<Lane>) = nullptr;
};

std::span<const Instruction> instructions();

}  // namespace plait::emulation
