// Changing the importer's state for the length of a subgraph, which may end in an exception.
#pragma once

#include <utility>

namespace plait::onnx {

/// Gives a variable another value for as long as it lives.
template <class T>
class Override {
 public:
  Override(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

}  // namespace plait::onnx
