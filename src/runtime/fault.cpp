#include "runtime/fault.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace plait::runtime {
namespace {

/// Room for the first errors of a compiler's log.
thread_local char reason[4096];

}  // namespace

bool fault(const char* format, ...) {
  char text[sizeof(reason)];  // An argument may be the reason before this one.
  va_list args;
  va_start(args, format);
  std::vsnprintf(text, sizeof(text), format, args);
  va_end(args);
  std::memcpy(reason, text, sizeof(reason));
  return false;
}

const char* last_fault() { return reason; }

}  // namespace plait::runtime
