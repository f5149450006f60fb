#include "driver/program/exchange.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/buffers.hpp"
#include "driver/program/device.hpp"
#include "driver/program/device_arrays.hpp"
#include "plait/interrupt.hpp"
#include "runtime/model/tensors.hpp"

namespace plait::driver {
namespace {

plait_tensor tensor_of(const Array& array, TypeCodes codes) {
  return {array.data(),
          {device_type_of(array.location()), array.location().device},
          static_cast<int32_t>(array.shape().size()),
          {static_cast<uint8_t>(code_of(array.dtype(), codes)),
           static_cast<uint8_t>(8 * size_of(array.dtype())), 1},
          const_cast<int64_t*>(array.shape().data())};
}

}  // namespace

Exchange::Exchange(const Call& call, const Destinations& destinations, size_t outputs,
                   TypeCodes codes)
    : input_count_(call.size()), given_(destinations), values_(call.size() + outputs) {
  size_t count = destinations.size();
  for (const Argument& argument : call) count += argument.arrays.size();
  tensors_.reserve(count);
  for (size_t n = 0; n < call.size(); ++n) {
    values_[n] = {static_cast<int32_t>(call[n].form), 0, std::ssize(call[n].arrays),
                  tensors_.data() + tensors_.size()};
    for (const Array& array : call[n].arrays) tensors_.push_back(tensor_of(array, codes));
  }
  destinations_ = mapped(destinations, [&](const Array* array) -> const plait_tensor* {
    return array != nullptr ? &tensors_.emplace_back(tensor_of(*array, codes)) : nullptr;
  });
  blocks_.reserve(outputs);
}

void* Exchange::allocate(const plait_tensor& tensor) {
  const int64_t bytes = runtime::bytes_of(tensor);
  if (runtime::is_on_host(tensor))
    return blocks_.emplace_back(output_array(DType::U8, {bytes})).data();
  const auto [type, number] = tensor.device;
  const Location at{type == PLAIT_CUDA ? Location::Kind::Cuda : Location::Kind::Hip, number};
  return blocks_.emplace_back(device_array(device_at(at), at, DType::U8, {bytes})).data();
}

void* Exchange::borrow(void* memory) {
  return blocks_.emplace_back(DType::U8, std::vector<int64_t>{0}, memory, nullptr).data();
}

Array Exchange::array_for(const plait_tensor& tensor, DType dtype) const {
  // The nearest block below it, since an empty array may lie just past the end of its own.
  const auto above =
      std::ranges::upper_bound(blocks_, static_cast<std::byte*>(tensor.data), {}, &Array::data);
  ensure(above != blocks_.begin(), "an output is not in the memory that it was given");
  return {dtype,
          {tensor.shape, tensor.shape + tensor.ndim},
          tensor.data,
          above[-1].owner(),
          above[-1].location()};
}

std::vector<Value> Exchange::results() {
  std::ranges::sort(blocks_, {}, &Array::data);
  size_t position = 0;
  return mapped(std::span(values_).subspan(input_count_), [&](const plait_value& value) {
    if (const Array* given = given_.empty() ? nullptr : given_[position++])
      return Value::tensor(*given);
    return Value{static_cast<Value::Form>(value.form),
                 mapped(std::span(value.tensors, value.count), [&](const plait_tensor& tensor) {
                   return array_for(tensor, static_cast<DType>(value.element_type));
                 })};
  });
}

std::exception_ptr& escaped_exception() {
  thread_local std::exception_ptr kept;
  return kept;
}

void require_success(int32_t result, const char* (*error)()) {
  const std::exception_ptr escaped = std::exchange(escaped_exception(), nullptr);
  // On a GPU, a check that has failed unseen may be why there was no memory for an output.
  if (result == PLAIT_BAD_INPUT || result == PLAIT_NOT_COMPILED) throw InputError(error());
  if (result == PLAIT_PARTLY_WRITTEN) throw PartlyWrittenError(error());
  if (escaped) std::rethrow_exception(escaped);
  if (result == PLAIT_SUCCESS) return;
  const std::string message = error();
  Interruptible::poll();
  if (result == PLAIT_BAD_FILE) throw ModelError(message);
  throw DeviceError(message);
}

int32_t is_interrupted(void* /*user*/) {
  return Interruptible::has_fired() || escaped_exception() ? 1 : 0;
}

}  // namespace plait::driver
