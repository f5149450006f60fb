// What a caller passes, matched by name with what the model declares.
#pragma once

#include <span>
#include <vector>

#include "frontend/source.hpp"
#include "plait/plait.hpp"
#include "runtime/model/tables.hpp"

namespace plait::driver {

/// A Value that refers to the caller's arrays.
struct Argument {
  Value::Form form = Value::Form::Absent;
  std::span<const Array> arrays;
};

/// One argument for each of a model's Parameters.
using Call = std::vector<Argument>;

/// For each of a model's outputs, the caller's array for it, or null. Empty if there are none.
using Destinations = std::vector<const Array*>;

/// `the model's inputs are "a", "b"`, for the role "inputs".
std::string names_text(std::string_view role, const std::vector<TensorInfo>& tensors);
using frontend::type_text;

/// A model's inputs, then those with a default. Every mismatch here is an InputError.
class Parameters {
 public:
  /// A run takes arrays from the host, or from the target's `device`.
  explicit Parameters(frontend::Signature signature, const std::string& target = "",
                      Location device = {});

  const frontend::Signature& signature() const { return signature_; }
  Location device() const { return device_; }
  runtime::Tables<runtime::Interface> interface() const {
    return runtime::Tables<runtime::Interface>(interface_.data());
  }
  const std::vector<TensorInfo>& all() const { return all_; }
  int position_of(std::string_view name) const;

  Call match(const NamedValues& inputs) const;
  Call match(const NamedArrays& inputs) const;
  Call match(const std::vector<Array>& inputs) const;
  Destinations match_outputs(const NamedArrays& out) const;

  /// Throws if no variant could serve the call, since it goes against what the model declares.
  void validate(const Call& call) const;
  NamedValues named(const Call& call) const;

 private:
  frontend::Signature signature_;
  Location device_;
  std::vector<TensorInfo> all_;
  std::map<std::string, int, std::less<>> positions_;
  std::map<std::string, int, std::less<>> output_positions_;
  std::string interface_;
};

}  // namespace plait::driver
