// From an ONNX file to a graph.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.hpp"

namespace plait::onnx {

/// A serialised model. The graph's constants point into it.
struct Source {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::string path;  ///< For messages and external data; empty if it did not come from a file.
};

/// `dims` pins named input sizes; a name that no input has is an InputError.
ir::Graph import_model(const Source& source, const std::map<std::string, int64_t>& dims = {});

}  // namespace plait::onnx
