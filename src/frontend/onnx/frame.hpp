// The names of one graph, while it is imported.
#pragma once

#include <string_view>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/environment.hpp"

namespace plait::onnx {

/// Each lives on the stack, so an exception leaves none behind.
struct Frame {
  const Frame* enclosing = nullptr;  ///< Whose names it sees. A function sees none.
  const Frame* caller = nullptr;     ///< Null for the model's own graph.
  const FunctionProto* function = nullptr;
  std::unordered_map<std::string_view, Datum> names;

  void bind(std::string_view name, const Datum& datum) {
    if (!names.emplace(name, datum).second) {
      fail<ModelError>("the name {} is already defined, and may be so only once", quote(name));
    }
    if (datum.tensor.defined() && datum.tensor.label().name.empty())
      datum.tensor.label().name = name;
  }

  const Datum& look_up(std::string_view name, std::string_view role) const {
    for (const Frame* frame = this; frame != nullptr; frame = frame->enclosing) {
      const auto found = frame->names.find(name);
      if (found != frame->names.end()) return found->second;
    }
    fail<ModelError>(
        "the {} {} is not defined: it must be a graph input, an initializer or the output of a "
        "node, and must not depend on itself",
        role, quote(name));
  }
};

}  // namespace plait::onnx
