// Knowing whether memory still holds what it did. Linux answers for the pages that it can track,
// and the other bytes are hashed each time.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "convert.hpp"
#include "pages.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

constexpr size_t kLongToHash = 1 << 20;  // Worth letting other threads run meanwhile.

uint64_t digest_of(Span bytes) {
  const auto hash = [&] { return XXH3_64bits(reinterpret_cast<void*>(bytes.first), bytes.size()); };
  return bytes.size() < kLongToHash ? hash() : without_gil(hash);
}

class Watch {
 public:
  Watch(uintptr_t address, size_t size, bool is_pinned)
      : bytes_{address, address + size},
        pages_(is_pinned ? nullptr : TrackedPages::inside(bytes_)),
        ends_(pages_ ? digest_ends() : Digests()),
        digest_(digest_of(bytes_)) {}

  uint64_t digest() const { return digest_; }
  size_t hashed_size() const { return bytes_.size() - (pages_ ? pages_->span().size() : 0); }

  bool is_untouched() {
    if (!pages_) return digest_of(bytes_) == digest_;
    return !pages_->were_written() && digest_ends() == ends_;
  }

 private:
  using Digests = std::pair<uint64_t, uint64_t>;

  Digests digest_ends() const {
    const Span middle = pages_->span();
    return {digest_of({bytes_.first, middle.first}), digest_of({middle.end, bytes_.end})};
  }

  Span bytes_;
  std::unique_ptr<TrackedPages> pages_;
  Digests ends_;
  uint64_t digest_;
};

}  // namespace

void bind_watch(nb::module_& module) {
  nb::class_<Watch>(module, "Watch")
      .def(nb::init<uintptr_t, size_t, bool>())
      .def("digest", &Watch::digest)
      .def("hashed_size", &Watch::hashed_size)
      .def("is_untouched", &Watch::is_untouched);
}

}  // namespace plait::python
