#include "driver/sample/choices.hpp"

#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "base/support.hpp"

namespace plait::driver {
namespace {

/// The bits of each value that a float of one or two bytes can have.
std::map<double, uint16_t> codes_of(DType dtype) {
  std::map<double, uint16_t> codes;
  for (int next = 0; next < 1 << (8 * size_of(dtype)); ++next) {
    auto code = static_cast<uint16_t>(next);
    const double value = Array(dtype, {}, &code, nullptr).real_at(0);
    if (!std::isnan(value)) codes.emplace(value, code);
  }
  return codes;
}

void fill_randomly(const Array& array, uint32_t seed) {
  const DType dtype = array.dtype();
  // The standard fixes this generator's numbers, but not those of its distributions.
  std::mt19937 bits(seed);
  auto uniform = [&] { return static_cast<float>(bits() >> 8) * 0x1p-23f - 1; };
  if (dtype == DType::F32) {
    std::ranges::generate(array.elements<float>(), uniform);
  } else if (dtype == DType::F64) {
    std::ranges::generate(array.elements<double>(), uniform);
  } else if (is_float(dtype)) {
    const std::map<double, uint16_t> codes = codes_of(dtype);
    for (size_t offset = 0; offset < array.bytes(); offset += size_of(dtype)) {
      std::memcpy(array.data() + offset, &codes.lower_bound(uniform())->second, size_of(dtype));
    }
  } else {
    std::span<uint8_t> bytes = array.elements<uint8_t>();
    for (size_t lowest = 0; lowest < bytes.size(); lowest += size_of(dtype)) {
      bytes[lowest] = bits() & 1;
    }
  }
}

}  // namespace

Array array_for(const ir::Graph& graph, ir::Tensor input, const Choices& choices) {
  if (choices.known.arrays.contains(input)) return choices.known.arrays.at(input);
  const auto value = [&](ir::Expr size) { return interpret::value_of(size, choices.known); };
  Array array(input.dtype(), mapped(input.shape(), value));
  if (!choices.fills.contains(input)) {
    fill_randomly(array, position_of(graph.inputs, input));
    return array;
  }
  const ir::Expr element = ir::literal(input.dtype(), value(choices.fills.at(input)));
  for (int64_t n = 0, count = array.count(); n < count; ++n) ir::store_literal(array, n, element);
  return array;
}

}  // namespace plait::driver
