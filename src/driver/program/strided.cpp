// Kernels read row-major arrays, so a strided one on a device is first copied, by one more program.
#include <map>
#include <mutex>
#include <tuple>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/device.hpp"
#include "driver/program/device_arrays.hpp"
#include "driver/program/executable.hpp"

namespace plait {
namespace {

DType unsigned_like(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::U8;
    case 2: return DType::U16;
    case 4: return DType::U32;
    default: return DType::U64;
  }
}

/// Its first input is the memory that the array spans. Its second has no elements, and its shape
/// tells the rest: 0, and then for each axis its size, its step forwards and its step backwards.
ir::Graph gathering(DType dtype, size_t rank) {
  ir::Graph graph{.context = std::make_shared<ir::Context>()};
  ir::Context& context = *graph.context;
  ir::Shape layout{0};
  ir::Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    shape.push_back(context.symbol(fmt::format("size{}", axis), 64));
    append(layout, ir::Shape{shape.back(), context.symbol(fmt::format("forward{}", axis), 64),
                             context.symbol(fmt::format("backward{}", axis), 1)});
  }
  const ir::Tensor memory = ir::input(context, "memory", dtype, {context.symbol("span", 1 << 20)});
  graph.inputs = {memory, ir::input(context, "layout", DType::U8, layout)};
  const ir::Tensor result = ir::define(context, shape, [&](const ir::Exprs& i) {
    ir::Expr position = 0;
    for (size_t axis = 0; axis < rank; ++axis) {
      position = position + i[axis] * layout[3 * axis + 2] +
                 (shape[axis] - 1 - i[axis]) * layout[3 * axis + 3];
    }
    return memory({position});
  });
  graph.outputs = {{"gathered", result, shape}};
  return graph;
}

const driver::Executable& gatherer(Location location, DType dtype, size_t rank) {
  using Key = std::tuple<std::string, DType, size_t>;
  static std::mutex mutex;
  // Never destroyed, since a vendor's library may be gone by then.
  static auto& programs = *new std::map<Key, std::unique_ptr<driver::Executable>>;
  const std::lock_guard lock(mutex);
  const std::string name = driver::target_name(location);
  std::unique_ptr<driver::Executable>& program = programs[{name, dtype, rank}];
  if (!program) {
    program = std::make_unique<driver::Executable>(
        driver::compile_graph(gathering(dtype, rank), driver::target_for({.target = name}))
            .artifact,
        1);
  }
  return *program;
}

}  // namespace

Array gather_strided(const Array& array, const std::vector<int64_t>& strides) {
  const std::vector<int64_t>& shape = array.shape();
  const Location location = array.location();
  if (location.kind == Location::Kind::Host || strides.size() != shape.size())
    fail<InputError>(
        "gather_strided takes an array on a device, and a stride for each of its axes");
  if (array.count() == 0)
    return driver::device_array(driver::device_at(location), location, array.dtype(), shape);
  std::vector<int64_t> layout{0};
  int64_t before = 0;
  int64_t after = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t forward = shape[axis] > 1 ? std::max<int64_t>(strides[axis], 0) : 0;
    const int64_t backward = shape[axis] > 1 ? std::max<int64_t>(-strides[axis], 0) : 0;
    append(layout, std::array{shape[axis], forward, backward});
    after += (shape[axis] - 1) * forward;
    before += (shape[axis] - 1) * backward;
  }
  const DType bits = unsigned_like(array.dtype());
  const Array memory(bits, {before + 1 + after}, array.data() - before * size_of(bits), nullptr,
                     location);
  const Array result =
      gatherer(location, bits, shape.size()).run({memory, Array(DType::U8, layout)}).front();
  return {array.dtype(), shape, result.data(), result.owner(), location};
}

}  // namespace plait
