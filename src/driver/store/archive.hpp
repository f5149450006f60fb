// The stored form: values written one after another, and read back in the same order.
//
//   header   the magic, the version, and the place, size and digest of the records
//   blobs    the arrays' elements, aligned so that they can be used where they lie
//   records  all else. For an array: its type and shape, and its blob's place and digest.
//
// A number takes 8 bytes, little-endian. A string, a vector or a map starts with its length, an
// optional with a flag, and a variant with its index. A struct is what `fields_of` gives for it.
#pragma once

#include <bit>
#include <map>
#include <optional>
#include <tuple>
#include <variant>
#include <vector>

#include "driver/store/digest.hpp"

namespace plait::driver {

/// For the `fields_of` that fields.hpp defines.
struct Stored {};

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept Tuple = requires { std::tuple_size<T>::value; };
template <class T>
concept Struct = requires(T& value) { fields_of(Stored(), value); };

/// Bytes at an offset of a file. What lies between pieces is zero.
struct Piece {
  int64_t offset;
  Array bytes;

  int64_t end() const { return offset + static_cast<int64_t>(bytes.bytes()); }
};

/// An array with its digest, which the archive neither computes nor checks.
struct Blob {
  Array array;
  Digest digest;
};

/// Unless the condition holds, throws the ModelError for a program that is damaged.
void require_whole(bool condition);

class Writer {
 public:
  template <class... Values>
  Writer& operator()(const Values&... values) {
    (put(values), ...);
    return *this;
  }

  /// Of all that has been written.
  Digest digest() const { return digest_of(records_); }
  /// In ascending order. They share the arrays' elements.
  std::vector<Piece> pieces() const;
  /// The pieces, joined.
  Array bytes() const;

 private:
  void put_word(uint64_t word);
  void put(std::string_view text);
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(const Array& array) { put(Blob{array, digest_of({&array, 1})}); }
  void put(const Blob& blob);

  template <Number T>
  void put(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      put_word(std::bit_cast<uint64_t>(static_cast<double>(number)));
    } else {
      put_word(static_cast<uint64_t>(number));
    }
  }
  template <Tuple T>
  void put(const T& parts) {
    std::apply(*this, parts);
  }
  template <Struct T>
  void put(const T& value) {
    put(fields_of(Stored(), const_cast<T&>(value)));
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class Key, class T>
  void put(const std::map<Key, T>& entries) {
    put(entries.size());
    for (const auto& entry : entries) put(entry);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class A, class B>
  void put(const std::variant<A, B>& value) {
    put(value.index());
    std::visit([this](const auto& held) { put(held); }, value);
  }

  std::string records_;
  std::vector<Piece> blobs_;
};

/// What is damaged, cut short or of a later version is a ModelError. An array is checked when it is
/// read, and shares the memory of `bytes` unless that is misaligned.
class Reader {
 public:
  explicit Reader(Array bytes);

  uint64_t version() const { return version_; }

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  uint64_t get_word();
  size_t get_length();
  void get(std::string& text);
  void get(Array& array);
  void get(Blob& blob);

  template <Number T>
  void get(T& number) {
    if constexpr (std::is_floating_point_v<T>) {
      number = static_cast<T>(std::bit_cast<double>(get_word()));
    } else {
      number = static_cast<T>(get_word());
    }
  }
  template <Tuple T>
  void get(T& parts) {
    std::apply(*this, parts);
  }
  template <Struct T>
  void get(T& value) {
    std::apply(*this, fields_of(Stored(), value));
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.resize(get_length());
    for (T& item : items) get(item);
  }
  template <class Key, class T>
  void get(std::map<Key, T>& entries) {
    for (size_t left = get_length(); left > 0; --left) entries.insert(read<std::pair<Key, T>>());
  }
  template <class T>
  void get(std::optional<T>& value) {
    value = read<bool>() ? std::optional(read<T>()) : std::nullopt;
  }
  template <class A, class B>
  void get(std::variant<A, B>& value) {
    using Either = std::variant<A, B>;
    value = get_word() == 0 ? Either(read<A>()) : Either(read<B>());
  }

  Array bytes_;
  uint64_t version_ = 0;
  std::string_view records_;  ///< Those that are left.
};

}  // namespace plait::driver
