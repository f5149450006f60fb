// What the device layer would take from the C++ library, had it one.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>

#include "runtime/fault.hpp"

namespace plait::runtime {

/// A growing array of plain values. What returns false has recorded a fault.
template <class T>
class List {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  List() = default;
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() { std::free(static_cast<void*>(items_)); }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](int64_t position) const { return items_[position]; }
  T& back() const { return items_[size_ - 1]; }

  /// New items are zeroed.
  [[nodiscard]] bool resize(int64_t size) {
    if (!make_room(size)) return false;
    if (size > size_) std::fill(end(), items_ + size, T{});
    size_ = size;
    return true;
  }

  [[nodiscard]] bool append(std::span<const T> more) {
    if (!make_room(size_ + std::ssize(more))) return false;
    std::ranges::copy(more, end());
    size_ += std::ssize(more);
    return true;
  }

  [[nodiscard]] bool push(T item) { return append({&item, 1}); }

  T remove(int64_t position) {
    const T item = items_[position];
    std::copy(items_ + position + 1, end(), items_ + position);
    --size_;
    return item;
  }

  T pop() { return items_[--size_]; }
  void truncate(int64_t size) { size_ = size; }
  void clear() { size_ = 0; }

 private:
  bool make_room(int64_t size) {
    if (size <= capacity_) return true;
    const int64_t capacity = std::max(size, 2 * capacity_);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
    void* grown = std::realloc(static_cast<void*>(items_), capacity * sizeof(T));
    if (grown == nullptr) return fault("the host is out of memory");
    items_ = static_cast<T*>(grown);
    capacity_ = capacity;
    return true;
  }

  T* items_ = nullptr;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

/// Null, with a fault recorded, if there is no memory.
template <class T, class... Args>
T* create(Args&&... args) {
  void* memory = std::malloc(sizeof(T));
  if (memory != nullptr) return new (memory) T(static_cast<Args&&>(args)...);
  fault("the host is out of memory");
  return nullptr;
}

template <class T>
void destroy(T* object) {
  if (object == nullptr) return;
  object->~T();
  std::free(object);
}

struct Mutex {
  pthread_mutex_t handle = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_.handle); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex_.handle); }

 private:
  Mutex& mutex_;
};

}  // namespace plait::runtime
