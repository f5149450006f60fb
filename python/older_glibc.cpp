// LLVM calls arc4random, the one function in the wheel that glibc 2.35 (Ubuntu 22.04) lacks. This
// definition is linked in its place, and is not exported.
#include <sys/random.h>

#include <cerrno>
#include <cstdint>

extern "C" uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) {
  }
  return bits;
}
