#include "driver/call.hpp"

#include <cctype>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::driver {
namespace {

using Form = Value::Form;

std::string dim_text(const Dim& dim) {
  const auto* name = std::get_if<std::string>(&dim);
  if (name == nullptr) return std::to_string(std::get<int64_t>(dim));
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::ranges::all_of(*name, is_plain) ? *name : quote(*name);
}

bool conforms(const Array& array, const TensorInfo& info) {
  const auto allows = [](const Dim& dim, int64_t size) {
    return !std::holds_alternative<int64_t>(dim) || std::get<int64_t>(dim) == size;
  };
  return array.dtype() == info.dtype &&
         (!info.has_shape || std::ranges::equal(info.shape, array.shape(), allows));
}

void require_conforming(const Argument& argument, const TensorInfo& info) {
  const auto refuse = [&](const std::string& found) {
    fail<InputError>("input {} must be {}, but {}", quote(info.name), type_text(info), found);
  };
  const bool is_sequence = argument.form == Form::Sequence;
  if (is_sequence != info.is_sequence) refuse(is_sequence ? "it is a sequence" : "it is a tensor");
  if (!is_sequence && argument.arrays.size() != 1)
    refuse(fmt::format("it holds {} arrays", argument.arrays.size()));
  for (size_t n = 0; n < argument.arrays.size(); ++n) {
    const Array& array = argument.arrays[n];
    if (conforms(array, info)) continue;
    refuse(fmt::format("{} is {}{}", is_sequence ? fmt::format("its element {}", n) : "it",
                       name_of(array.dtype()), shape_text(array.shape())));
  }
}

}  // namespace

std::string type_text(const TensorInfo& info) {
  return fmt::format("{}{}{}", info.is_sequence ? "a sequence of " : "", name_of(info.dtype),
                     info.has_shape ? "[" + join(info.shape, ", ", dim_text) + "]" : "");
}

Parameters::Parameters(const frontend::Signature& signature)
    : all_(signature.inputs), without_default_(all_.size()) {
  append(all_, signature.defaults);
  for (int position = 0; position < std::ssize(all_); ++position)
    positions_.emplace(all_[position].name, position);
}

std::string Parameters::names() const {
  if (without_default_ == 0) return "the model has no inputs";
  return "the model's inputs are " + join(std::span(all_).first(without_default_), ", ",
                                          [](const TensorInfo& info) { return quote(info.name); });
}

int Parameters::position_of(std::string_view name) const {
  const auto found = positions_.find(name);
  if (found == positions_.end())
    fail<InputError>("there is no input named {}; {}", quote(name), names());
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
  if (inputs.size() != without_default_)
    fail<InputError>("{} inputs were given, but {}", inputs.size(), names());
  Call call(all_.size());
  for (size_t n = 0; n < inputs.size(); ++n) call[n] = {Form::Tensor, {&inputs[n], 1}};
  return call;
}

void Parameters::validate(const Call& call) const {
  for (size_t n = 0; n < without_default_; ++n) {
    if (call[n].form == Form::Absent && !all_[n].is_optional)
      fail<InputError>("input {} is missing; {}", quote(all_[n].name), names());
  }
  for (size_t n = 0; n < all_.size(); ++n) {
    if (call[n].form != Form::Absent) require_conforming(call[n], all_[n]);
  }
}

NamedValues Parameters::named(const Call& call) const {
  NamedValues values;
  for (size_t n = 0; n < all_.size(); ++n) {
    const auto& [form, arrays] = call[n];
    if (form != Form::Absent || n < without_default_)
      values[all_[n].name] = {form, {arrays.begin(), arrays.end()}};
  }
  return values;
}

}  // namespace plait::driver
