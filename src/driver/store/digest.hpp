// Checksums that name contents. They are part of the stored form, and never change.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/array.hpp"

namespace plait {
class OpenFile;
}

namespace plait::driver {

/// XXH3's 128 bits, which tell accidents apart but are no defence against a forger.
using Digest = std::array<uint64_t, 2>;

Digest digest_of(std::string_view bytes);

enum class Pages : uint8_t { Keep, Release };
/// Of the arrays' bytes and their number. Large ones are shared among threads, in blocks.
Digest digest_of(std::span<const Array> arrays, Pages pages = Pages::Keep);
/// Likewise of each by itself, all at once.
std::vector<Digest> digests_of(std::span<const Array> arrays, Pages pages = Pages::Keep);
/// The same as of arrays with these ranges of the file, which are given as ends by their starts.
Digest digest_of(const OpenFile& file, const std::map<size_t, size_t>& ranges);

/// 32 hexadecimal digits.
std::string hex(const Digest& digest);

inline std::string_view bytes_of(const Array& array) {
  return {reinterpret_cast<const char*>(array.data()), array.bytes()};
}

inline Array array_of(std::string_view bytes, std::shared_ptr<const void> owner = nullptr) {
  return {DType::U8, {std::ssize(bytes)}, const_cast<char*>(bytes.data()), std::move(owner)};
}

}  // namespace plait::driver
