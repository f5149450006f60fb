// Saying where in a model an error arose.
#pragma once

#include <functional>
#include <string>

#include "frontend/onnx/assumptions.hpp"
#include "frontend/onnx/proto.hpp"

namespace plait::onnx {

/// A node without a name goes by that of its first output.
inline std::string name_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

/// Runs `step`, and puts `place` in front of what it finds wrong with the model.
inline void at(const std::string& place, const std::function<void()>& step) {
  const auto placed = [&](const Error& error) {
    const std::string message = error.what();
    return message.starts_with(place) ? message : place + ": " + message;
  };
  try {
    step();
  } catch (const ModelError& error) {
    throw ModelError(placed(error));
  } catch (const NeedsCall& error) {
    throw NeedsCall(placed(error));
  } catch (const Undecidable& error) {
    throw Undecidable(placed(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(placed(error));
  }
}

}  // namespace plait::onnx
