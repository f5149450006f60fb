#include "ops/tables.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace plait::ops {
namespace {

template <class Narrow, class Wide>
Tensor table_of(Context& context, DType dtype, const std::vector<Wide>& values, Ints shape) {
  if (shape.empty()) shape = {std::ssize(values)};
  const Array array(dtype, std::move(shape));
  ensure(array.count() == std::ssize(values), "a table's shape must fit its values");
  if (size_of(dtype) == sizeof(Wide)) {
    std::ranges::copy(values, array.elements<Wide>().begin());
  } else {
    std::ranges::transform(values, array.elements<Narrow>().begin(),
                           [](Wide value) { return static_cast<Narrow>(value); });
  }
  return ir::constant(context, array);
}

}  // namespace

Tensor table(Context& context, DType dtype, const Ints& values, Ints shape) {
  return table_of<int32_t>(context, dtype, values, std::move(shape));
}

Tensor table(Context& context, DType dtype, const std::vector<double>& values, Ints shape) {
  return table_of<float>(context, dtype, values, std::move(shape));
}

}  // namespace plait::ops
