// The public interface of plait/guest.hpp.
#include "plait/guest.hpp"

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/private_copy.hpp"
#include "base/support.hpp"
#include "driver/program/program.hpp"
#include "frontend/onnx/external_data.hpp"
#include "runtime/pool.hpp"

namespace plait {

Model model_with_data(std::string bytes, const NamedArrays& data) {
  const auto external = std::make_shared<onnx::ExternalData>();
  for (const auto& [location, array] : data)
    (*external)[location] = {.size = array.bytes(), .parts = {{0, array}}};
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return driver::model_of(driver::KeptModel(
      frontend::Source(onnx::Source{.bytes = *owner, .owner = owner, .external = external})));
}

NamedArrays set_aside(const NamedArrays& data) {
  const std::optional<std::vector<Array>> copies = private_copy(mapped(data, [](const auto& entry) {
    return driver::array_of(driver::bytes_of(entry.second), entry.second.owner());
  }));
  if (!copies) fail<ModelError>("cannot read the model's weights: their file has been cut short");
  NamedArrays aside;
  for (const auto& [location, array] : data) aside.emplace(location, (*copies)[aside.size()]);
  return aside;
}

bool needs_call(const Model& model) {
  return on_deep_stack([&] { return !driver::import_general(model.impl().kept.source(), {}); });
}

void run_into(const Program& program, const std::vector<Array>& inputs, const Allocate& allocate,
              const Spread& spread) {
  const auto* compiled = dynamic_cast<const driver::CompiledProgram*>(&program.impl());
  if (compiled == nullptr)
    fail<UnsupportedError>("this program was loaded from a library; pass its outputs as `out`");
  const runtime::Loan::Spread forward = [](const void* host, auto... arguments) {
    (*static_cast<const Spread*>(host))(arguments...);
  };
  std::optional<runtime::Loan> loan;
  if (spread) loan.emplace(forward, &spread);
  compiled->run_with({.allocate = allocate}, compiled->parameters().match(inputs));
}

}  // namespace plait
