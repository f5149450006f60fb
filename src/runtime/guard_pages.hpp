// Memory between pages that nothing may touch. Sanitizers do not see generated code, so this is how
// a test learns that a kernel has strayed outside an output or a temporary.
#pragma once

#include <cstdint>

namespace plait::runtime {

/// Whether PLAIT_GUARD_PAGES was set when this was first asked.
bool wants_guard_pages();

/// The size of the pages that `place_between_guards` needs for `bytes`.
int64_t size_with_guards(int64_t bytes);

/// Finds `bytes` within fresh pages of that size, up against a guard, and sets all their bits: as
/// floats they are NaN. The first page is left for the caller's own use. Null if the system
/// refuses.
void* place_between_guards(void* pages, int64_t bytes);

}  // namespace plait::runtime
