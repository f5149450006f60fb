#include "driver/program/call.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/exchange.hpp"
#include "runtime/model/calls.hpp"

namespace plait::driver {
namespace {

using Form = Value::Form;

}  // namespace

std::string names_text(std::string_view role, const std::vector<TensorInfo>& tensors) {
  if (tensors.empty()) return fmt::format("the model has no {}", role);
  return fmt::format("the model's {} are {}", role,
                     join(tensors, ", ", [](const TensorInfo& info) { return quote(info.name); }));
}

Parameters::Parameters(frontend::Signature signature, const std::string& target, Location device)
    : signature_(std::move(signature)),
      device_(device),
      all_(signature_.inputs),
      interface_(interface_tables(signature_, target, device, TypeCodes::Onnx)) {
  append(all_, signature_.defaults);
  for (int position = 0; position < std::ssize(all_); ++position)
    positions_.emplace(all_[position].name, position);
  for (int position = 0; position < std::ssize(signature_.outputs); ++position)
    output_positions_.emplace(signature_.outputs[position].name, position);
}

int Parameters::position_of(std::string_view name) const {
  const auto found = positions_.find(name);
  if (found == positions_.end())
    fail<InputError>("there is no input named {}; {}", quote(name),
                     names_text("inputs", signature_.inputs));
  return found->second;
}

Call Parameters::match(const NamedValues& inputs) const {
  Call call(all_.size());
  for (const auto& [name, value] : inputs) {
    Argument& argument = call[position_of(name)];
    if (value.form != Form::Absent) argument = {value.form, value.arrays};
  }
  return call;
}

Call Parameters::match(const NamedArrays& inputs) const {
  Call call(all_.size());
  for (const auto& [name, array] : inputs) call[position_of(name)] = {Form::Tensor, {&array, 1}};
  return call;
}

Call Parameters::match(const std::vector<Array>& inputs) const {
  if (inputs.size() != signature_.inputs.size())
    fail<InputError>("{} inputs were given, but {}", inputs.size(),
                     names_text("inputs", signature_.inputs));
  Call call(all_.size());
  for (size_t n = 0; n < inputs.size(); ++n) call[n] = {Form::Tensor, {&inputs[n], 1}};
  return call;
}

Destinations Parameters::match_outputs(const NamedArrays& out) const {
  Destinations destinations(out.empty() ? 0 : signature_.outputs.size());
  for (const auto& [name, array] : out) {
    const auto found = output_positions_.find(name);
    if (found == output_positions_.end()) {
      fail<InputError>("there is no output named {}; {}", quote(name),
                       names_text("outputs", signature_.outputs));
    }
    destinations[found->second] = &array;
  }
  return destinations;
}

void Parameters::validate(const Call& call) const {
  if (!runtime::are_valid(interface(), Exchange(call).inputs()))
    throw InputError(runtime::last_fault());
}

NamedValues Parameters::named(const Call& call) const {
  NamedValues values;
  for (size_t n = 0; n < all_.size(); ++n) {
    const auto& [form, arrays] = call[n];
    if (form != Form::Absent || n < signature_.inputs.size())
      values[all_[n].name] = {form, {arrays.begin(), arrays.end()}};
  }
  return values;
}

}  // namespace plait::driver
