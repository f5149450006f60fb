// A loop whose body is too small to share among a CPU's threads, or a GPU's groups, runs inside one
// kernel, where its state stays in L1 and an iteration costs no launch.
#pragma once

#include <optional>

#include "ir/function.hpp"
#include "lower/runtime_calls.hpp"

namespace plait::lower {

enum class Worker : uint8_t { Thread, Group };

/// Host code with the same effect as a loop of the mixed function, whose memory has not been
/// planned; and with one Device region, of that number. Nothing if an iteration needs the host.
std::optional<ir::Block> in_one_kernel(const ir::For& loop, const RuntimeCalls& runtime, int region,
                                       Worker worker);

}  // namespace plait::lower
