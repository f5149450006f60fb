// What the user allows the compiler to do to results, whatever the machine.
#pragma once

#include <cstdint>

namespace plait::target {

/// What the operands of an f32 model's contractions are rounded to. Sums stay in f32.
enum class Precision : uint8_t { Full, Tf32, F16, BF16 };

struct Policy {
  /// Whether schedules must give the same bits on every run, which rules out atomic float sums.
  bool deterministic = true;
  /// Whether to leave out guarded shortcuts, and integer sums of dequantized codes.
  bool exact = false;
  Precision precision = Precision::Full;
};

}  // namespace plait::target
