#include "driver/variant.hpp"

#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "plait/device.hpp"

namespace plait::driver {
namespace {

using Form = Value::Form;

/// The caller may reuse the memory of what it passed.
Array copy_of(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::copy_n(array.data(), array.bytes(), copy.data());
  return copy;
}

bool same_elements(const Array& a, const Array& b) {
  return a.shape() == b.shape() && std::equal(a.data(), a.data() + a.bytes(), b.data());
}

/// The parts share the vector's memory.
std::vector<Array> unpacked(const Array& elements, const Array& shapes) {
  const int64_t rank = shapes.shape().at(1);
  std::vector<Array> parts;
  size_t offset = 0;
  for (int64_t n = 0; n < shapes.shape()[0]; ++n) {
    const std::span<int64_t> shape = shapes.elements<int64_t>().subspan(n * rank, rank);
    parts.emplace_back(elements.dtype(), std::vector(shape.begin(), shape.end()),
                       elements.data() + offset, elements.owner(), elements.location());
    offset += parts.back().bytes();
  }
  ensure(offset <= elements.bytes(), "a sequence's shapes need {} bytes of its {}", offset,
         elements.bytes());
  return parts;
}

}  // namespace

Binding::Binding(const frontend::Imported& imported, const Parameters& parameters, const Call* call)
    : layouts(parameters.all().size()), guards(imported.guards), results(imported.outputs) {
  bind_inputs(imported, parameters);
  for (const auto& [name, array] : imported.assumed_values)
    assumed_values.emplace_back(parameters.position_of(name), copy_of(array));
  if (call == nullptr) return;
  // The graph has no input for a value that it assumes, or for a sequence that is empty.
  layouts = mapped(*call, [](const Argument& argument) {
    return Layout{argument.form, mapped(argument.arrays, [](const Array& array) {
                    return std::pair(array.dtype(), array.shape().size());
                  })};
  });
}

void Binding::bind_inputs(const frontend::Imported& imported, const Parameters& parameters) {
  std::unordered_map<ir::Expr, Place> first_places;
  for (size_t n = 0; n < imported.inputs.size(); ++n) {
    const auto& [name, element] = imported.inputs[n];
    if (name.empty()) {
      sources.emplace_back();
      continue;
    }
    const ir::Tensor tensor = imported.graph.inputs[n];
    Place place{parameters.position_of(name), element};
    sources.emplace_back(place);
    layouts[place.parameter] = {Form::Tensor, {{tensor.dtype(), tensor.shape().size()}}};
    for (ir::Expr size : tensor.shape()) {
      if (size.is_literal()) {
        fixed_sizes.emplace_back(place, size.bits());
      } else if (const auto [first, is_new] = first_places.emplace(size, place); !is_new) {
        equal_sizes.emplace_back(place, first->second);
      }
      ++place.axis;
    }
  }
}

bool Binding::serves(const Call& call) const {
  const auto has_layout = [](const Argument& argument, const Layout& layout) {
    return argument.form == layout.form &&
           std::ranges::equal(argument.arrays, layout.arrays, {}, [](const Array& array) {
             return std::pair(array.dtype(), array.shape().size());
           });
  };
  const auto size_at = [&](Place place) {
    return call[place.parameter].arrays[place.element].shape()[place.axis];
  };
  const auto is_fixed = [&](const auto& entry) { return size_at(entry.first) == entry.second; };
  const auto are_equal = [&](const auto& two) { return size_at(two.first) == size_at(two.second); };
  const auto is_as_assumed = [&](const auto& entry) {
    return same_elements(to_host(call[entry.first].arrays.front()), entry.second);
  };
  return std::ranges::equal(call, layouts, has_layout) &&
         std::ranges::all_of(fixed_sizes, is_fixed) &&
         std::ranges::all_of(equal_sizes, are_equal) &&
         std::ranges::all_of(assumed_values, is_as_assumed);
}

bool Binding::is_guard(int check) const { return contains(guards, check); }

std::vector<Array> Binding::inputs(const Call& call, std::atomic<int64_t>& runs,
                                   uint64_t salt) const {
  return mapped(sources, [&](const std::optional<Place>& place) {
    if (place) return call[place->parameter].arrays[place->element];
    Array state(DType::I64, {2});
    state.elements<int64_t>()[0] = runs++;
    state.elements<int64_t>()[1] = static_cast<int64_t>(salt);
    return state;
  });
}

std::vector<Value> Binding::outputs(std::vector<Array> arrays) const {
  auto next = std::make_move_iterator(arrays.begin());
  return mapped(results, [&](const frontend::Imported::Output& output) {
    Value value{output.form, {next, next + output.tensors}};
    next += output.tensors;
    if (output.is_packed) value.arrays = unpacked(value.arrays.at(0), to_host(value.arrays.at(1)));
    return value;
  });
}

}  // namespace plait::driver
