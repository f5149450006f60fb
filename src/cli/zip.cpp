#include "cli/zip.hpp"

#include <minizip/zip.h>

#include "cli/text.hpp"
#include "plait/output.hpp"

namespace plait::cli {
namespace {

/// What minizip takes for an open file. An exception may not pass through it, and so waits here.
struct Sink {
  const WriteAt& write;
  int64_t offset = 0;
  std::exception_ptr failure;
};

uLong write_to(void* opaque, void* /*file*/, const void* bytes, uLong count) {
  Sink& sink = *static_cast<Sink*>(opaque);
  try {
    sink.write(sink.offset, {static_cast<const char*>(bytes), count});
  } catch (...) {
    sink.failure = std::current_exception();
    return 0;
  }
  sink.offset += static_cast<int64_t>(count);
  return count;
}

zipFile open_archive(Sink& sink) {
  zlib_filefunc64_def functions{
      .zopen64_file = [](void* opaque, const void*, int) { return opaque; },
      .zwrite_file = write_to,
      .ztell64_file = [](void* opaque,
                         void*) { return ZPOS64_T(static_cast<Sink*>(opaque)->offset); },
      .zseek64_file =
          [](void* opaque, void*, ZPOS64_T from_the_start, int) {
            static_cast<Sink*>(opaque)->offset = static_cast<int64_t>(from_the_start);
            return 0L;
          },
      .zclose_file = [](void*, void*) { return 0; },
      .opaque = &sink};
  return zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
}

bool add_member(zipFile archive, const ZipMember& member) {
  constexpr uLong kUtf8Names = 1 << 11;
  constexpr size_t kMostAtOnce = 1 << 30;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  int status =
      zipOpenNewFileInZip4_64(archive, member.name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                              /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, kUtf8Names, /*zip64=*/1);
  for (const std::string_view part : member.parts) {
    for (size_t at = 0; at < part.size() && status == ZIP_OK; at += kMostAtOnce)
      status = zipWriteInFileInZip(archive, &part[at], std::min(kMostAtOnce, part.size() - at));
  }
  return status == ZIP_OK;
}

}  // namespace

void write_zip(const std::string& path, const std::vector<ZipMember>& members) {
  for (const ZipMember& member : members) {
    if (member.name.size() > UINT16_MAX) {
      throw InputError(fmt::format("cannot write {}: a name has {} bytes, and an archive allows {}",
                                   quote(path), member.name.size(), UINT16_MAX));
    }
  }
  fill_file(path, [&](const WriteAt& write) {
    Sink sink{write};
    zipFile archive = open_archive(sink);
    bool is_whole = true;
    for (const ZipMember& member : members) is_whole = is_whole && add_member(archive, member);
    is_whole &= zipClose(archive, nullptr) == ZIP_OK;
    if (sink.failure) std::rethrow_exception(sink.failure);
    if (!is_whole) throw std::bad_alloc();  // Nothing else can fail.
  });
}

}  // namespace plait::cli
