#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <memory>

#include "cli/text.hpp"
#include "cli/zip.hpp"
#include "plait/error.hpp"

namespace plait::cli {
namespace {

/// What minizip takes for an open file.
struct Cursor {
  std::string_view bytes;
  size_t offset = 0;
};

uLong read_from(void* opaque, void* /*file*/, void* to, uLong count) {
  Cursor& cursor = *static_cast<Cursor*>(opaque);
  const size_t copied = cursor.bytes.copy(static_cast<char*>(to), count, cursor.offset);
  cursor.offset += copied;
  return copied;
}

long seek(void* opaque, void* /*file*/, ZPOS64_T distance, int origin) {  // NOLINT(*-runtime-int)
  Cursor& cursor = *static_cast<Cursor*>(opaque);
  const size_t start = origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
                       : origin == ZLIB_FILEFUNC_SEEK_CUR ? cursor.offset
                                                          : cursor.bytes.size();
  if (distance > cursor.bytes.size() - start) return -1;
  cursor.offset = start + distance;
  return 0;
}

unzFile open_archive(Cursor& cursor) {
  zlib_filefunc64_def functions{
      .zopen64_file = [](void* opaque, const void*, int) { return opaque; },
      .zread_file = read_from,
      .ztell64_file = [](void* opaque,
                         void*) { return ZPOS64_T(static_cast<Cursor*>(opaque)->offset); },
      .zseek64_file = seek,
      .zclose_file = [](void*, void*) { return 0; },
      .zerror_file = [](void*, void*) { return 0; },
      .opaque = &cursor};
  return unzOpen2_64("", &functions);
}

/// It grows as bytes arrive, since the archive may claim any size.
std::string current_contents(unzFile archive, const std::string& name, size_t size) {
  std::string contents;
  std::array<char, 1 << 16> block;
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0 && (count = unzReadCurrentFile(archive, block.data(), block.size())) > 0)
    contents.append(block.data(), count);
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK || contents.size() != size) {
    throw InputError(
        fmt::format("its member {} is damaged, encrypted, or compressed otherwise than by deflate",
                    quote(name)));
  }
  return contents;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> parse_zip(std::string_view bytes) {
  if (bytes.starts_with("PK\5\6")) return {};  // minizip refuses an archive without members.
  Cursor cursor{bytes};
  const std::unique_ptr<void, int (*)(unzFile)> archive(open_archive(cursor), unzClose);
  std::vector<std::pair<std::string, std::string>> members;
  int status = archive ? unzGoToFirstFile(archive.get()) : UNZ_BADZIPFILE;
  while (status == UNZ_OK) {
    unz_file_info64 info{};
    std::string name(UINT16_MAX, '\0');
    status = unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(), nullptr, 0,
                                     nullptr, 0);
    if (status != UNZ_OK) break;
    name.resize(info.size_filename);
    members.emplace_back(name, current_contents(archive.get(), name, info.uncompressed_size));
    status = unzGoToNextFile(archive.get());
  }
  if (status != UNZ_END_OF_LIST_OF_FILE) throw InputError("it is cut short or damaged");
  return members;
}

}  // namespace plait::cli
