// The part of plait._native that makes models: parsing, JSON and the builder. Sizes cross as ints
// or as Size, and element types by name.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "plait/builder.hpp"
#include "plait/lowered.hpp"
#include "plait/serialize.hpp"
#include "plait/trust.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

using namespace build;

DType dtype_named(std::string_view name) {
  for (const DType dtype : all_dtypes()) {
    if (name_of(dtype) == name) return dtype;
  }
  throw nb::type_error("plait has no such element type");
}

Operand to_operand(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  return nb::cast<Size>(object);
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::tuple describe_atomic(const AtomicInfo& atomic) {
  return nb::make_tuple(atomic.implementation, atomic.operation, name_of(atomic.dtype),
                        atomic.method, atomic.yields_previous);
}

nb::list describe_atomics(const std::vector<AtomicInfo>& atomics) {
  nb::list list;
  for (const AtomicInfo& atomic : atomics) list.append(describe_atomic(atomic));
  return list;
}

nb::list describe_functions(const Lowered& lowered) {
  nb::list functions;
  for (const FunctionInfo& function : lowered.functions()) {
    nb::list parameters;
    for (const auto& [name, type] : function.parameters)
      parameters.append(nb::make_tuple(to_str(name), type));
    functions.append(nb::make_tuple(to_str(function.name), function.kind, parameters,
                                    function.thread_axes, function.no_alias,
                                    describe_atomics(function.atomics), to_str(function.text)));
  }
  return functions;
}

void bind_forms(nb::module_& module) {
  module.def("parse", [](const nb::bytes& text, nb::handle kernel) {
    const std::string_view source = view_of(text);
    const std::string name = encode(kernel);
    return without_gil([&] { return parse(source, name); });
  });
  module.def("from_json", [](const nb::bytes& text) {
    const std::string_view source = view_of(text);
    return without_gil([&] { return from_json(source); });
  });
  module.def("trusted",
             [](const Model& model) { return without_gil([&] { return trusted(model); }); });
  module.def("to_json", [](const Model& model, nb::handle given) {
    const Options options = to_options(given);
    return without_gil([&] { return to_json(model, Stage::Graph, options); });
  });
  module.def("lower", [](const Model& model, Stage stage, nb::handle given) {
    const Options options = to_options(given);
    return without_gil([&] { return Lowered(model, stage, options); });
  });
  module.def("atomic_support", [] { return describe_atomics(atomic_support()); });
  nb::class_<Lowered>(module, "Lowered")
      .def_static("from_json",
                  [](const nb::bytes& text) { return Lowered::from_json(view_of(text)); })
      .def("functions", describe_functions)
      .def("text", [](const Lowered& self) { return to_str(self.text()); })
      .def("to_json", &Lowered::to_json)
      .def("retargeted", &Lowered::retargeted);
}

void bind_handles(nb::module_& module) {
  using Binary = Size (*)(const Size&, const Size&);
  nb::class_<Size> size(module, "Size");
  size.def(nb::init_implicit<int64_t>())
      .def("value", &Size::value)
      .def("text", [](const Size& self) { return to_str(self.text()); })
      .def("is_same", is_same);
  for (const auto& [name, function] : std::initializer_list<std::pair<const char*, Binary>>{
           {"add", operator+}, {"sub", operator-}, {"mul", operator*}, {"div", operator/}, {"mod", operator%},
           {"min", min}, {"max", max}})
    size.def(name, function);

  nb::class_<Tensor>(module, "Tensor")
      .def("dtype", [](const Tensor& self) { return name_of(self.dtype()); })
      .def("shape", &Tensor::shape)
      .def("text", [](const Tensor& self) { return to_str(self.text()); })
      .def("named", [](const Tensor& self, nb::handle name) { return named(self, encode(name)); });

  nb::class_<Window>(module, "Window").def(nb::init<Ints, Ints, Shape, Shape, bool>());

  nb::class_<Builder>(module, "Builder")
      .def(nb::init<>())
      .def("size", [](Builder& self, nb::handle name,
                      int64_t hint) { return self.size(encode(name), hint); })
      .def("input",
           [](Builder& self, nb::handle name, std::string_view dtype, const Shape& shape) {
             return self.input(encode(name), dtype_named(dtype), shape);
           })
      .def("constant",
           [](Builder& self, nb::handle array) { return self.constant(borrow_array(array)); })
      .def("full",
           [](Builder& self, const Shape& shape, nb::handle value, std::string_view dtype) {
             return self.full(shape, to_operand(value), dtype_named(dtype));
           })
      .def("arange",
           [](Builder& self, nb::handle start, nb::handle stop, nb::handle step,
              std::string_view dtype) {
             return self.arange(to_operand(start), to_operand(stop), to_operand(step),
                                dtype_named(dtype));
           })
      .def("require_equal", &Builder::require_equal)
      .def("require_at_most", &Builder::require_at_most)
      .def("set_origin", [](Builder& self, nb::handle op,
                            nb::handle name) { self.set_origin(encode(op), encode(name)); })
      .def("output",
           [](Builder& self, nb::handle name, const Tensor& x) { self.output(encode(name), x); })
      .def("finish", &Builder::finish);
}

/// Lets any of a function's arguments be None.
template <class... Args>
void def_optional(nb::module_& module, const char* name, Tensor (*function)(Args...)) {
  module.def(name, function, (static_cast<void>(sizeof(Args)), nb::arg().none())...);
}

void bind_operators(nb::module_& module) {
  module.def("elementwise", [](std::string_view function, const nb::list& objects) {
    std::vector<Operand> operands;
    for (const nb::handle object : objects) operands.push_back(to_operand(object));
    return elementwise(function, operands);
  });
  module.def("astype",
             [](const Tensor& x, std::string_view dtype) { return astype(x, dtype_named(dtype)); });
  module.def("pad",
             [](const Tensor& x, const Shape& before, const Shape& after, std::string_view mode,
                nb::handle fill) { return pad(x, before, after, mode, to_operand(fill)); });
  module.def("size_from", size_from)
      .def("reshape", reshape)
      .def("transpose", transpose)
      .def("squeeze", squeeze);
  module.def("expand_dims", expand_dims).def("broadcast_to", broadcast_to).def("tile", tile);
  module.def("concatenate", concatenate)
      .def("stack", stack)
      .def("split", split)
      .def("triu", triu)
      .def("tril", tril);
  module.def("take", take).def("take_along_axis", take_along_axis).def("gather_nd", gather_nd);
  module.def("put_along_axis", put_along_axis)
      .def("scatter_nd", scatter_nd)
      .def("nonzero", nonzero);
  module.def("compress", compress).def("top_k", top_k).def("reduce", build::reduce);
  module.def("argmin", argmin).def("argmax", argmax).def("cumsum", cumsum).def("cumprod", cumprod);
  module.def("matmul", matmul)
      .def("einsum", einsum)
      .def("softmax", softmax)
      .def("log_softmax", log_softmax);
  module.def("max_pool", max_pool).def("average_pool", average_pool).def("resize", resize);
  def_optional(module, "slice", slice);
  def_optional(module, "layer_norm", layer_norm);
  def_optional(module, "rms_norm", rms_norm);
  def_optional(module, "group_norm", group_norm);
  def_optional(module, "batch_norm", batch_norm);
  def_optional(module, "conv", conv);
  def_optional(module, "conv_transpose", conv_transpose);
  def_optional(module, "attention", attention);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_forms(module);
  nb::module_ builder = module.def_submodule("build");
  bind_handles(builder);
  bind_operators(builder);
}

}  // namespace plait::python
