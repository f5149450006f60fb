// What a model takes and gives.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plait/array.hpp"

namespace plait {

/// A tensor, a sequence of tensors, or the absence of an optional one of those.
struct Value {
  enum class Form : uint8_t { Tensor, Sequence, Absent };

  Form form = Form::Absent;
  /// For a tensor, exactly one.
  std::vector<Array> arrays;

  static Value tensor(Array array) { return {Form::Tensor, {std::move(array)}}; }
  static Value sequence(std::vector<Array> arrays) { return {Form::Sequence, std::move(arrays)}; }
};

using NamedValues = std::map<std::string, Value, std::less<>>;

/// A fixed size, or the name of one that is known only when the program runs. An output's size may
/// be a formula of such names.
using Dim = std::variant<int64_t, std::string>;

struct TensorInfo {
  std::string name;
  DType dtype;
  std::vector<Dim> shape;
  bool has_shape = true;     ///< If not, even its rank is unknown.
  bool is_sequence = false;  ///< If so, the type and shape are its elements'.
  bool is_optional = false;
};

}  // namespace plait
