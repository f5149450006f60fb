#include "driver/store/archive.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/buffers.hpp"

namespace plait::driver {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic{'\x89', 'p', 'l', 'a', 'i', 't', '\r', '\n'};
constexpr uint64_t kVersion = 2;
constexpr int64_t kAlignment = 64;
/// A blob of many huge pages starts on one, so that the system can map it with them.
constexpr int64_t kHugePage = int64_t{2} << 20;

struct Header {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t records_offset;
  uint64_t records_bytes;
  Digest records_digest;
};

Array copy_of(std::string_view bytes) {
  const auto owner = std::make_shared<const std::string>(bytes);
  return array_of(*owner, owner);
}

int64_t end_of(const std::vector<Piece>& blobs) {
  return blobs.empty() ? int64_t{sizeof(Header)} : blobs.back().end();
}

}  // namespace

void require_whole(bool condition) {
  if (!condition) fail<ModelError>("the stored program is damaged or cut short");
}

void Writer::put_word(uint64_t word) {
  records_.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

void Writer::put(std::string_view text) {
  put(text.size());
  records_ += text;
}

void Writer::put(const Blob& blob) {
  const Array& array = blob.array;
  const bool is_huge = array.bytes() >= 4 * kHugePage;
  const int64_t offset = round_up(end_of(blobs_), is_huge ? kHugePage : kAlignment);
  blobs_.push_back({offset, array});
  (*this)(array.dtype(), array.shape(), offset, blob.digest);
}

std::vector<Piece> Writer::pieces() const {
  const int64_t end = end_of(blobs_);
  const Header header{kMagic, kVersion, static_cast<uint64_t>(end), records_.size(), digest()};
  std::vector<Piece> all{{0, copy_of({reinterpret_cast<const char*>(&header), sizeof(header)})}};
  append(all, blobs_);
  all.push_back({end, copy_of(records_)});
  return all;
}

Array Writer::bytes() const {
  const std::vector<Piece> all = pieces();
  Array joined = fresh_pages(all.back().end());
  for (const auto& [offset, piece] : all)
    std::copy_n(piece.data(), piece.bytes(), joined.data() + offset);
  return joined;
}

Reader::Reader(Array bytes) : bytes_(std::move(bytes)) {
  const std::string_view all = bytes_of(bytes_);
  if (!all.starts_with({kMagic.data(), kMagic.size()}))
    fail<ModelError>("the data is not a stored program");
  require_whole(all.size() >= sizeof(Header));
  Header header{};
  std::memcpy(&header, all.data(), sizeof(header));
  version_ = header.version;
  if (version_ == 0 || version_ > kVersion) {
    fail<ModelError>("the stored program has version {}, and this plait reads up to {}; upgrade it",
                     header.version, kVersion);
  }
  require_whole(header.records_offset <= all.size());
  records_ = all.substr(header.records_offset);
  require_whole(records_.size() == header.records_bytes &&
                digest_of(records_) == header.records_digest);
}

uint64_t Reader::get_word() {
  uint64_t word = 0;
  require_whole(records_.size() >= sizeof(word));
  std::memcpy(&word, records_.data(), sizeof(word));
  records_.remove_prefix(sizeof(word));
  return word;
}

size_t Reader::get_length() {
  const uint64_t length = get_word();
  require_whole(length <= records_.size());
  return length;
}

void Reader::get(std::string& text) {
  const size_t length = get_length();
  text = records_.substr(0, length);
  records_.remove_prefix(length);
}

void Reader::get(Blob& blob) {
  const auto [dtype, shape, offset, digest] =
      read<std::tuple<DType, std::vector<int64_t>, uint64_t, Digest>>();
  require_whole(offset <= bytes_.bytes());
  blob = {{dtype, shape, bytes_.data() + offset, bytes_.owner()}, digest};
  require_whole(blob.array.bytes() <= bytes_.bytes() - offset);
}

void Reader::get(Array& array) {
  const auto blob = read<Blob>();
  array = blob.array;
  require_whole(digest_of({&array, 1}) == blob.digest);
  if (reinterpret_cast<uintptr_t>(array.data()) % kAlignment == 0) return;
  const Array aligned = fresh_pages(static_cast<int64_t>(array.bytes()));
  std::copy_n(array.data(), array.bytes(), aligned.data());
  array = {array.dtype(), array.shape(), aligned.data(), aligned.owner()};
}

}  // namespace plait::driver
