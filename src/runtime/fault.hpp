// How the device layer fails: a function returns false or null, and leaves the reason here.
#pragma once

namespace plait::runtime {

/// Records this thread's reason, as printf would write it, and returns false.
[[gnu::format(printf, 1, 2)]] bool fault(const char* format, ...);

/// The reason that this thread recorded last.
const char* last_fault();

}  // namespace plait::runtime
