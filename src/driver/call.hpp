// What a caller passes, matched by name with what the model declares.
#pragma once

#include <span>
#include <vector>

#include "frontend/source.hpp"
#include "plait/plait.hpp"

namespace plait::driver {

/// A Value that refers to the caller's arrays.
struct Argument {
  Value::Form form = Value::Form::Absent;
  std::span<const Array> arrays;
};

/// One argument for each of a model's Parameters.
using Call = std::vector<Argument>;

/// "f32[batch, 3]"
std::string type_text(const TensorInfo& info);

/// A model's inputs, then those with a default. Every mismatch here is an InputError.
class Parameters {
 public:
  explicit Parameters(const frontend::Signature& signature);

  const std::vector<TensorInfo>& all() const { return all_; }
  int position_of(std::string_view name) const;

  Call match(const NamedValues& inputs) const;
  Call match(const NamedArrays& inputs) const;
  Call match(const std::vector<Array>& inputs) const;

  /// Throws if no variant could serve the call, since it goes against what the model declares.
  void validate(const Call& call) const;
  NamedValues named(const Call& call) const;

 private:
  std::string names() const;

  std::vector<TensorInfo> all_;
  size_t without_default_;
  std::map<std::string, int, std::less<>> positions_;
};

}  // namespace plait::driver
