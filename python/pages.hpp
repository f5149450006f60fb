// Asking Linux whether pages of this process have been written to, by whatever pointer or call.
#pragma once

#include <cstdint>
#include <memory>

namespace plait::python {

struct Span {
  uintptr_t first = 0;
  uintptr_t end = 0;

  size_t size() const { return end - first; }
  bool overlaps(Span other) const { return first < other.end && other.first < end; }
};

/// Several may cover the same pages. All of them are for the thread that holds the GIL.
class TrackedPages {
 public:
  /// The whole pages in the span, or null if their bytes could change without Linux telling.
  /// What a file lends privately becomes the process's own, at the same address.
  static std::unique_ptr<TrackedPages> inside(Span bytes);

  explicit TrackedPages(Span pages);
  TrackedPages(const TrackedPages&) = delete;
  ~TrackedPages();

  Span span() const { return pages_; }
  /// Also true if they have been unmapped, or if the process has been forked off since.
  bool were_written();

 private:
  Span pages_;
  bool were_written_ = false;
};

}  // namespace plait::python
