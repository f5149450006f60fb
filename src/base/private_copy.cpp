#include "base/private_copy.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <functional>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "plait/interrupt.hpp"

namespace plait {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kMostBytesInMemory = int64_t{1} << 20;
/// So much of an original is resident at a time.
constexpr int64_t kStepBytes = int64_t{8} << 20;

/// Like `pwrite`, it takes some of the bytes and says how many.
using Sink = std::function<ssize_t(const std::byte* bytes, size_t count, int64_t offset)>;

int64_t room_for(const Array& part) { return round_up(part.count(), kAlignment); }

bool pour(const std::vector<Array>& parts, const Sink& sink) {
  int64_t start = 0;
  for (const Array& part : parts) {
    for (int64_t done = 0; done < part.count();) {
      Interruptible::poll();
      std::byte* const next = part.data() + done;
      const ssize_t count = sink(next, std::min(part.count() - done, kStepBytes), start + done);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      release_pages({DType::U8, {count}, next, part.owner()});
      done += count;
    }
    start += room_for(part);
  }
  return true;
}

std::optional<MappedFile> copy_to_file(const std::vector<Array>& parts, int64_t total) {
  // Past this limit the system would end the process, rather than fail the write.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(total) > limit.rlim_cur)
    return std::nullopt;
  std::error_code ignored;
  const Descriptor file(open(std::filesystem::temp_directory_path(ignored).c_str(),
                             O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  const auto to_file = [&](const std::byte* bytes, size_t count, int64_t offset) {
    return pwrite(file.number(), bytes, count, offset);
  };
  return pour(parts, to_file) ? file.map(total) : std::nullopt;
}

std::optional<MappedFile> copy_to_memory(const std::vector<Array>& parts, int64_t total) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    fail<ModelError>("cannot copy the model: {}", std::generic_category().message(errno));
  const Descriptor outlet(ends[0]);
  const Descriptor inlet(ends[1]);
  const Array memory(DType::U8, {total});
  const auto through_pipe = [&](const std::byte* bytes, size_t count, int64_t offset) {
    const ssize_t taken = write(inlet.number(), bytes, count);
    return taken > 0 ? read(outlet.number(), memory.data() + offset, taken) : taken;
  };
  if (!pour(parts, through_pipe)) return std::nullopt;
  return MappedFile{{reinterpret_cast<const char*>(memory.data()), memory.bytes()}, memory.owner()};
}

}  // namespace

std::optional<std::vector<Array>> private_copy(const std::vector<Array>& parts) {
  int64_t total = 0;
  for (const Array& part : parts) total += room_for(part);
  std::optional<MappedFile> whole;
  if (total > kMostBytesInMemory) whole = copy_to_file(parts, total);
  if (!whole) whole = copy_to_memory(parts, total);
  if (!whole) return std::nullopt;

  char* next = const_cast<char*>(whole->bytes.data());
  return mapped(parts, [&](const Array& part) {
    return Array(DType::U8, part.shape(), std::exchange(next, next + room_for(part)), whole->owner);
  });
}

}  // namespace plait
