#include "runtime/guard_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace plait::runtime {

bool wants_guard_pages() {
  enum : int { kUnknown, kNo, kYes };
  static int answer = kUnknown;  // A dynamic initialiser would need the C++ library.
  int known = __atomic_load_n(&answer, __ATOMIC_RELAXED);
  if (known == kUnknown) {
    const char* setting = std::getenv("PLAIT_GUARD_PAGES");
    known = setting != nullptr && *setting != '\0' && *setting != '0' ? kYes : kNo;
    __atomic_store_n(&answer, known, __ATOMIC_RELAXED);
  }
  return known == kYes;
}

int64_t size_with_guards(int64_t bytes) {
  const int64_t page = getpagesize();
  return ((bytes + page - 1) / page + 3) * page;
}

void* place_between_guards(void* pages, int64_t bytes) {
  const int64_t page = getpagesize();
  char* const before = static_cast<char*>(pages) + page;
  char* const after = static_cast<char*>(pages) + size_with_guards(bytes) - page;
  std::memset(before + page, 0xff, after - (before + page));
  if (mprotect(before, page, PROT_NONE) != 0 || mprotect(after, page, PROT_NONE) != 0)
    return nullptr;
  return after - bytes;
}

}  // namespace plait::runtime
