// A .npz file is a zip archive with a member NAME.npy for each array. Members are stored without
// compression, and always with the ZIP64 fields, so that one layout serves every size.
#include <zlib.h>

#include <cctype>
#include <deque>

#include "cli/npy.hpp"
#include "cli/text.hpp"
#include "plait/output.hpp"

namespace plait::cli {
namespace {

constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kFirstOf1980 = 1 << 5 | 1;
constexpr uint64_t kInZip64Field = UINT64_MAX;

/// Little-endian fields, one after another.
struct Record {
  std::string bytes;

  Record& field(int width, uint64_t value) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
    return *this;
  }
  Record& u16(uint64_t value) { return field(2, value); }
  Record& u32(uint64_t value) { return field(4, value); }
  Record& u64(uint64_t value) { return field(8, value); }
  Record& text(std::string_view more) {
    bytes += more;
    return *this;
  }
};

struct Member {
  std::string name;
  uint64_t crc;
  uint64_t size;
  uint64_t offset;
};

/// The fields that a member's two headers share, up to the length of its name.
std::string description(const Member& member) {
  Record record;
  record.u16(kZip64Version).u16(kUtf8Names).u16(/*stored*/ 0).u16(/*time*/ 0).u16(kFirstOf1980);
  return record.u32(member.crc).u32(kInZip64Field).u32(kInZip64Field).u16(member.name.size()).bytes;
}

std::string local_header(const Member& member) {
  std::string zip64 = Record().u16(1).u16(16).u64(member.size).u64(member.size).bytes;
  Record record;
  record.text("PK\3\4").text(description(member)).u16(zip64.size());
  return record.text(member.name).text(zip64).bytes;
}

std::string directory_entry(const Member& member) {
  std::string zip64 =
      Record().u16(1).u16(24).u64(member.size).u64(member.size).u64(member.offset).bytes;
  Record record;
  record.text("PK\1\2").u16(kZip64Version).text(description(member)).u16(zip64.size());
  record.u16(/*comment*/ 0).u16(/*disk*/ 0).u16(/*attributes*/ 0).u32(0).u32(kInZip64Field);
  return record.text(member.name).text(zip64).bytes;
}

/// The ZIP64 end record, its locator, and the classic end record that defers to them.
std::string directory_end(uint64_t members, uint64_t offset, uint64_t size) {
  Record record;
  record.text("PK\6\6").u64(/*bytes to follow*/ 44).u16(kZip64Version).u16(kZip64Version);
  record.u64(/*disks*/ 0).u64(members).u64(members).u64(size).u64(offset);
  record.text("PK\6\7").u32(/*disk*/ 0).u64(offset + size).u32(/*disks*/ 1);
  record.text("PK\5\6").u32(/*disks*/ 0).u16(kInZip64Field).u16(kInZip64Field);
  return record.u32(kInZip64Field).u32(kInZip64Field).u16(/*comment*/ 0).bytes;
}

/// The name itself, unless NumPy could not read it back (a NUL, bytes that are not UTF-8), or it
/// might lead an unzipping tool out of its folder. Then it is percent-encoded.
std::string key_for(const std::string& name) {
  if (quote(name).find("\\x") == std::string::npos && name.find("../") == std::string::npos) {
    return name;
  }
  std::string key;
  for (unsigned char byte : name) {
    key += std::isalnum(byte) != 0 ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  note(fmt::format("saving {} as {}", quote(name), quote(key)));
  return key;
}

uint64_t crc_after(uint64_t crc, std::string_view bytes) {
  if (bytes.empty()) return crc;  // Given a null pointer, zlib would start afresh.
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

void write_npz(const std::string& path, const NamedArrays& arrays) {
  std::deque<std::string> headers;
  std::vector<std::string_view> parts;
  uint64_t size = 0;
  std::string directory;
  for (const auto& [name, array] : arrays) {
    std::string header = npy_header(array);
    std::string_view elements(reinterpret_cast<const char*>(array.data()), array.bytes());
    Member member{.name = key_for(name) + ".npy",
                  .crc = crc_after(crc_after(0, header), elements),
                  .size = header.size() + elements.size(),
                  .offset = size};
    if (member.name.size() > UINT16_MAX) {
      throw InputError(fmt::format("cannot write {}: a name has {} bytes, and .npz allows {}",
                                   quote(path), member.name.size(), UINT16_MAX));
    }
    parts.push_back(headers.emplace_back(local_header(member) + header));
    parts.push_back(elements);
    size += headers.back().size() + elements.size();
    directory += directory_entry(member);
  }
  directory += directory_end(arrays.size(), size, directory.size());
  parts.push_back(directory);
  write_file(path, parts);
}

}  // namespace plait::cli
