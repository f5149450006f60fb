// What an ONNX file says of itself. Compiling ignores most of it.
#pragma once

#include "plait/plait.hpp"

namespace plait {

struct Metadata {
  /// By the tensor's name. A size that is neither fixed nor named is the empty string. A shape is
  /// empty if its rank is unknown, or if the value is a sequence.
  using Shapes = std::map<std::string, std::vector<Dim>>;

  int64_t ir_version = 0;
  std::string producer_name;
  std::string domain;
  std::optional<int64_t> version;
  std::string description;
  std::map<std::string, std::string> properties;
  std::string graph_name;
  std::string graph_description;
  Shapes inputs;  ///< As they are declared, and with those that have an initializer.
  Shapes outputs;
};

/// A model that is not from ONNX has none: a ModelError.
PLAIT_API Metadata metadata_of(const Model& model);

}  // namespace plait
