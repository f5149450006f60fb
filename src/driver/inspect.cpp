#include "frontend/onnx/inspect.hpp"

#include "base/deep_stack.hpp"
#include "base/support.hpp"
#include "driver/program/program.hpp"

namespace plait {

Inspection inspect(const Model& model) {
  return on_deep_stack([&] {
    const frontend::Source& outline = model.impl().kept.outline();
    if (outline.as_onnx() != nullptr) return onnx::inspect(*outline.as_onnx());
    const auto port_of = [](const TensorInfo& info) {
      return Inspection::Port{info.name, frontend::type_text(info)};
    };
    const frontend::Signature signature = outline.signature();
    return Inspection{mapped(signature.inputs, port_of), mapped(signature.outputs, port_of)};
  });
}

}  // namespace plait
