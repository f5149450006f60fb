// plait._native: the public C++ interface, in plain Python values. The package around it adds the
// classes, the defaults and the conversion of inputs; plait/_native.pyi has the signatures.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "convert.hpp"
#include "dlpack.hpp"
#include "plait/device.hpp"
#include "plait/evaluate.hpp"
#include "plait/files.hpp"
#include "plait/interop.hpp"
#include "plait/metadata.hpp"
#include "plait/nki.hpp"
#include "plait/passes.hpp"
#include "plait/plait.hpp"
#include "plait/report.hpp"

namespace nb = nanobind;

namespace plait::python {

// A name in a model may be any bytes. Those that are not UTF-8 make the round trip as file names
// do.
constexpr const char* kLossless = "surrogateescape";

template <class Object>
Object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal<Object>(result);
}

nb::str to_str(std::string_view text) {
  return owned<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kLossless));
}

std::string encode(nb::handle text) {
  const auto bytes = owned<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", kLossless));
  return std::string(view_of(bytes));
}

template <class Range, class F>
nb::list to_list(const Range& range, F&& convert) {
  nb::list list;
  for (const auto& item : range) list.append(convert(item));
  return list;
}

// Arrays

/// NumPy has no such types of its own, so arrays of them cross as unsigned integers.
bool crosses_as_bits(DType dtype) {
  using enum DType;
  constexpr std::array kNumpy{Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64};
  return std::ranges::find(kNumpy, dtype) == kNumpy.end();
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  using enum nb::dlpack::dtype_code;
  auto code = is_float(dtype) ? Float : is_signed(dtype) ? Int : is_integer(dtype) ? UInt : Bool;
  if (crosses_as_bits(dtype)) code = UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

template <class Predicate>
DType find_dtype(Predicate matches) {
  const auto found = std::ranges::find_if(all_dtypes(), matches);
  if (found == all_dtypes().end())
    throw nb::type_error("an array has an element type that plait lacks");
  return *found;
}

nb::object values_function(const char* name) {
  return nb::module_::import_("plait._values").attr(name);
}

Array borrow_array(nb::handle object) {
  if (nb::isinstance<Array>(object)) return nb::cast<Array>(object);
  using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  auto dense = std::make_shared<Dense>();
  DType dtype{};
  const auto is_its_own = [&](DType d) {
    return to_dlpack(d) == dense->dtype() && !crosses_as_bits(d);
  };
  // From NumPy 2.5, the cast succeeds for some types of ml_dtypes too.
  if (nb::try_cast(object, *dense, /*convert=*/false) &&
      std::ranges::any_of(all_dtypes(), is_its_own)) {
    dtype = find_dtype(is_its_own);
  } else {
    const nb::object name_and_bits = values_function("to_bits")(object);
    const std::string name = encode(name_and_bits[0]);
    dtype = find_dtype([&](DType d) { return name_of(d) == name; });
    *dense = nb::cast<Dense>(name_and_bits[1], /*convert=*/false);
  }
  return {dtype,
          {dense->shape_ptr(), dense->shape_ptr() + dense->ndim()},
          const_cast<void*>(dense->data()),
          dense};
}

Value borrow_value(nb::handle object) {
  if (object.is_none()) return {};
  if (!nb::isinstance<nb::list>(object)) return Value::tensor(borrow_array(object));
  Value sequence = Value::sequence({});
  for (nb::handle element : object) sequence.arrays.push_back(borrow_array(element));
  return sequence;
}

NamedArrays borrow_arrays(const nb::dict& objects) {
  NamedArrays arrays;
  for (auto [name, object] : objects) arrays.emplace(encode(name), borrow_array(object));
  return arrays;
}

NamedValues borrow_values(const nb::dict& objects) {
  NamedValues values;
  for (auto [name, object] : objects) values.emplace(encode(name), borrow_value(object));
  return values;
}

/// The type of a buffer's elements, if they are NumPy's own and in this machine's byte order.
std::optional<DType> dtype_of(const Py_buffer& view) {
  using enum DType;
  constexpr std::string_view kCodes = "fl?deqibhBHILQ";
  constexpr std::array kTypes{F32, I64, Bool, F64, F16, I64, I32, I8, I16, U8, U16, U32, U64, U64};
  static_assert(kCodes.size() == kTypes.size());
  const std::string_view format = view.format;
  const size_t position = format.size() == 1 ? kCodes.find(format[0]) : kCodes.npos;
  if (position == kCodes.npos || size_of(kTypes[position]) != view.itemsize) return std::nullopt;
  return kTypes[position];
}

/// Nothing unless it is a row-major, aligned array of exactly the given class. The buffer protocol
/// takes a fraction of DLPack's time.
std::optional<Array> borrow_plain(nb::handle object, nb::handle array_class, int flags) {
  if (!object.type().is(array_class)) return std::nullopt;
  struct Lent {
    Py_buffer view{};
    ~Lent() {
      const nb::gil_scoped_acquire acquired;
      PyBuffer_Release(&view);
    }
  };
  const auto lent = std::make_shared<Lent>();
  const Py_buffer& view = lent->view;
  if (PyObject_GetBuffer(object.ptr(), &lent->view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags) !=
      0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = dtype_of(view);
  if (!dtype || reinterpret_cast<uintptr_t>(view.buf) % view.itemsize != 0) return std::nullopt;
  return Array(*dtype, {view.shape, view.shape + view.ndim}, view.buf, lent);
}

/// Whether it is a dict of such arrays, each of which `take` has been given.
template <class Take>
bool borrow_all_plain(nb::handle objects, nb::handle array_class, int flags, Take take) {
  if (!PyDict_CheckExact(objects.ptr())) return false;
  for (auto [name, object] : nb::borrow<nb::dict>(objects)) {
    std::optional<Array> array = borrow_plain(object, array_class, flags);
    if (!array || !PyUnicode_CheckExact(name.ptr())) return false;
    take(encode(name), std::move(*array));
  }
  return true;
}

nb::object to_numpy(const Array& array) {
  nb::capsule owner(new Array(array),
                    [](void* kept) noexcept { delete static_cast<Array*>(kept); });
  std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  nb::object result = nb::cast(nb::ndarray<nb::numpy>(array.data(), shape.size(), shape.data(),
                                                      owner, nullptr, to_dlpack(array.dtype())));
  if (!crosses_as_bits(array.dtype())) return result;
  return values_function("from_bits")(name_of(array.dtype()), result);
}

nb::object to_python(const Array& array) {
  if (array.location().kind == Location::Kind::Host) return to_numpy(array);
  return nb::module_::import_("plait._device")
      .attr("DeviceArray")(nb::cast(array, nb::rv_policy::copy));
}

nb::object to_object(const Value& value) {
  if (value.form == Value::Form::Absent) return nb::none();
  if (value.form == Value::Form::Sequence) return to_list(value.arrays, to_python);
  return to_python(value.arrays.front());
}

// Descriptions

nb::object describe_dim(const Dim& dim) {
  if (const auto* name = std::get_if<std::string>(&dim)) return to_str(*name);
  return nb::int_(std::get<int64_t>(dim));
}

nb::list describe_tensors(const std::vector<TensorInfo>& tensors) {
  return to_list(tensors, [](const TensorInfo& tensor) {
    nb::object shape = nb::none();
    if (tensor.has_shape) shape = nb::tuple(to_list(tensor.shape, describe_dim));
    return nb::make_tuple(to_str(tensor.name), name_of(tensor.dtype), shape, tensor.is_sequence,
                          tensor.is_optional);
  });
}

template <class Map, class F>
nb::dict to_dict(const Map& entries, F&& convert) {
  nb::dict dict;
  for (const auto& [name, value] : entries) dict[to_str(name)] = convert(value);
  return dict;
}

nb::tuple describe_metadata(const Metadata& model) {
  const auto describe_shape = [](const std::vector<Dim>& shape) {
    return to_list(shape, describe_dim);
  };
  const nb::tuple about =
      nb::make_tuple(to_str(model.producer_name), to_str(model.graph_name), to_str(model.domain),
                     to_str(model.description), to_str(model.graph_description),
                     model.version.value_or(INT64_MAX), to_dict(model.properties, to_str));
  return nb::make_tuple(about, model.ir_version, to_dict(model.inputs, describe_shape),
                        to_dict(model.outputs, describe_shape));
}

nb::tuple describe_kernel(const KernelInfo& kernel) {
  return nb::make_tuple(to_str(kernel.name), to_str(kernel.source),
                        to_list(kernel.origins, to_str));
}

nb::tuple describe_comparison(const Comparison& result) {
  return nb::make_tuple(to_str(result.tensor), to_str(result.kernel), result.error, result.matches);
}

nb::tuple describe_report(const Report& report) {
  return nb::make_tuple(to_str(report.json), to_str(report.html));
}

nb::tuple describe_target(const TargetInfo& target) {
  return nb::make_tuple(to_str(target.name), to_str(target.description), target.compiles,
                        target.runs, to_str(target.reason));
}

nb::tuple describe_operator(const OperatorInfo& op) {
  return nb::make_tuple(to_str(op.name), to_str(op.domain), to_str(op.note));
}

// Options and errors

ProgressCallback to_callback(nb::handle function) {
  return [function](const Progress& progress) {
    nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    function(progress.stage, progress.done, progress.total);
  };
}

/// Watching a compile costs more than a small model's run, so Python first tries without a
/// `progress` function. If the call turns out to need a compile, the result is then None.
template <class Work, class Convert>
nb::object serve(const NamedValues& values, nb::handle progress, Work work, Convert convert) {
  struct MustCompile {};
  const ProgressCallback callback =
      progress.is_none() ? [](const Progress&) { throw MustCompile(); } : to_callback(progress);
  try {
    return to_list(without_gil([&] { return work(values, callback); }), convert);
  } catch (const MustCompile&) {
    return nb::none();
  }
}

nb::object serve_run(const Program& program, const NamedValues& inputs, const NamedArrays& out,
                     nb::handle progress) {
  const auto run = [&](const NamedValues& values, const ProgressCallback& callback) {
    return program.run(values, out, callback);
  };
  const TensorInfo* next = program.outputs().data();
  return serve(inputs, progress, run, [&](const Value& value) {
    return out.contains(next++->name) ? nb::none() : to_object(value);
  });
}

namespace {

/// A call's arrays, which may serve for many runs.
struct BoundArrays {
  NamedValues inputs;
  NamedArrays out;

  /// With these in place of any of the same names. None unless `borrow_plain` takes them all, and
  /// the call needs no compile.
  nb::object run(const Program& program, nb::handle further_inputs, nb::handle further_out,
                 nb::handle array_class) {
    const auto take_input = [&](std::string name, Array array) {
      inputs.insert_or_assign(std::move(name), Value::tensor(std::move(array)));
    };
    const auto take_output = [&](std::string name, Array array) {
      out.insert_or_assign(std::move(name), std::move(array));
    };
    const bool are_plain =
        borrow_all_plain(further_inputs, array_class, PyBUF_SIMPLE, take_input) &&
        (further_out.is_none() ||
         borrow_all_plain(further_out, array_class, PyBUF_WRITABLE, take_output));
    return are_plain ? serve_run(program, inputs, out, nb::none()) : nb::none();
  }
};

template <class E>
void translate_to(const char* class_name) {
  nb::object type = nb::module_::import_("plait.errors").attr(class_name);
  auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const E& error) {
      PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
    }
  };
  nb::register_exception_translator(translate, type.release().ptr());
}

void bind_errors() {
  translate_to<Error>("Error");  // The first to be registered is the last to be tried.
  translate_to<ModelError>("ModelError");
  translate_to<UnsupportedError>("UnsupportedError");
  translate_to<InputError>("InputError");
  translate_to<PartlyWrittenError>("PartlyWrittenError");
  translate_to<DeviceError>("DeviceError");
  translate_to<InternalError>("InternalError");
}

void bind_program(nb::module_& module) {
  const auto run = [](const Program& self, const nb::dict& out, const nb::dict& inputs,
                      nb::handle progress) {
    return serve_run(self, borrow_values(inputs), borrow_arrays(out), progress);
  };
  const auto run_plain = [](const Program& self, nb::handle inputs, nb::handle out,
                            nb::handle array_class) {
    return BoundArrays().run(self, inputs, out, array_class);
  };
  const auto bind = [](BoundArrays* self, const nb::dict& inputs, const nb::dict& out) {
    new (self) BoundArrays{borrow_values(inputs), borrow_arrays(out)};
  };
  nb::class_<BoundArrays>(module, "BoundArrays")
      .def("__init__", bind)
      .def("run", &BoundArrays::run, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  const auto profile = [](const Program& self, const nb::dict& inputs, nb::handle progress) {
    return serve(
        borrow_values(inputs), progress, [&](const auto&... call) { return self.profile(call...); },
        std::identity());
  };
  nb::class_<Program>(module, "Program")
      .def("inputs", [](const Program& self) { return describe_tensors(self.inputs()); })
      .def("defaults", [](const Program& self) { return describe_tensors(self.defaults()); })
      .def("outputs", [](const Program& self) { return describe_tensors(self.outputs()); })
      .def("kernels", [](const Program& self) { return to_list(self.kernels(), describe_kernel); })
      .def("model", model_of)
      .def("threads", &Program::threads)
      .def("compilations", &Program::compilations)
      .def("cache_hits", &Program::cache_hits)
      .def("target", [](const Program& self) { return to_str(self.target()); })
      .def("run", run, nb::arg(), nb::arg(), nb::arg().none())
      .def("run_plain", run_plain, nb::arg().none(), nb::arg().none(), nb::arg())
      .def("profile", profile, nb::arg(), nb::arg().none());
}

void bind_model(nb::module_& module) {
  module.def("passes", [](std::string_view target) {
    nb::list names;
    for (const std::string& name : passes({.target = std::string(target)}))
      names.append(to_str(name));
    return names;
  });
  nb::enum_<Stage>(module, "Stage")
      .value("graph", Stage::Graph)
      .value("optimized", Stage::Optimized)
      .value("fused", Stage::Fused)
      .value("scheduled", Stage::Scheduled)
      .value("lowered", Stage::Lowered)
      .value("source", Stage::Source)
      .value("assembly", Stage::Assembly);

  nb::class_<Model>(module, "Model")
      .def_static("load",
                  [](const nb::bytes& path) {
                    const std::string from(view_of(path));
                    return without_gil([&] { return Model::load(from); });
                  })
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes) { return Model::from_bytes(std::string(view_of(bytes))); })
      .def("metadata", [](const Model& self) { return describe_metadata(metadata_of(self)); })
      .def("with_weights",
           [](const Model& self, const nb::dict& weights) {
             const NamedArrays arrays = borrow_arrays(weights);
             return without_gil([&] { return self.with_weights(arrays); });
           })
      .def("inputs",
           [](const Model& self) {
             return describe_tensors(without_gil([&] { return inputs_of(self); }));
           })
      .def("defaults",
           [](const Model& self) {
             return describe_tensors(without_gil([&] { return defaults_of(self); }));
           })
      .def("outputs",
           [](const Model& self) {
             return describe_tensors(without_gil([&] { return outputs_of(self); }));
           })
      .def("compile",
           [](const Model& self, nb::handle given) {
             Options options = to_options(given);
             return without_gil([&] { return compile(self, options); });
           })
      .def("explain",
           [](const Model& self, Stage stage, nb::handle given) {
             Options options = to_options(given);
             return to_str(without_gil([&] { return explain(self, stage, options); }));
           })
      .def("explain_call",
           [](const Model& self, const nb::dict& inputs, Stage stage, nb::handle given) {
             NamedValues values = borrow_values(inputs);
             Options options = to_options(given);
             return to_str(without_gil([&] { return explain(self, values, stage, options); }));
           })
      .def(
          "explain_after",
          [](const Model& self, std::string_view pass, nb::handle given, nb::handle inputs) {
            std::optional<NamedValues> values;
            if (!inputs.is_none()) values = borrow_values(nb::cast<nb::dict>(inputs));
            Options options = to_options(given);
            return to_str(without_gil([&] { return explain_after(self, pass, options, values); }));
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("report",
           [](const Model& self, nb::handle given) {
             Options options = to_options(given);
             return describe_report(without_gil([&] { return report(self, options); }));
           })
      .def("report_call",
           [](const Model& self, const nb::dict& inputs, nb::handle given, bool profile) {
             NamedValues values = borrow_values(inputs);
             Options options = to_options(given);
             return describe_report(
                 without_gil([&] { return report(self, values, options, profile); }));
           })
      .def("evaluate",
           [](const Model& self, const nb::dict& inputs, nb::handle given) {
             NamedValues values = borrow_values(inputs);
             Options options = to_options(given);
             return to_list(without_gil([&] { return evaluate(self, values, options); }),
                            to_object);
           })
      .def("check", [](const Model& self, const nb::dict& inputs, nb::handle given, double limit) {
        NamedValues values = borrow_values(inputs);
        Options options = to_options(given);
        return to_list(without_gil([&] { return check(self, values, options, limit); }),
                       describe_comparison);
      });
}

Location::Kind gpu_kind(bool is_hip) { return is_hip ? Location::Kind::Hip : Location::Kind::Cuda; }

void bind_devices(nb::module_& module) {
  nb::class_<Array>(module, "DeviceMemory")
      .def("dtype", [](const Array& self) { return name_of(self.dtype()); })
      .def("shape", &Array::shape)
      .def("device",
           [](const Array& self) {
             return nb::make_tuple(self.location().kind == Location::Kind::Hip,
                                   self.location().device);
           })
      .def("to_host",
           [](const Array& self) { return to_numpy(without_gil([&] { return to_host(self); })); })
      .def("copy",
           [](const Array& self) { return without_gil([&] { return copy_on_device(self); }); })
      .def("address", [](const Array& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def("overwrite",
           [](const Array& self, nb::handle object) {
             const Array source = borrow_array(object);
             const nb::gil_scoped_release released;
             copy_into(self, source);
           })
      .def("lend_to_other_streams", lend_to_other_streams)
      .def("to_capsule", [](const Array& self, bool is_versioned, bool is_copy) {
        return owned<nb::object>(to_capsule(self, is_versioned, is_copy));
      });
  static constexpr auto dense = [](const Imported& given, bool to_write) {
    if (to_write && !given.is_writable) throw InputError("it is read-only");
    if (!given.strides) return given.array;
    if (to_write) throw InputError("on a GPU, it must be row-major, without gaps");
    return without_gil([&] { return gather_strided(given.array, *given.strides); });
  };
  module.def("from_capsule", [](nb::handle capsule, bool to_write) {
    return dense(from_capsule(capsule.ptr()), to_write);
  });
  module.def("from_exchange", [](nb::handle table, nb::handle object, bool to_write) {
    const std::optional<Imported> given = from_exchange(table.ptr(), object.ptr());
    return given ? nb::cast(dense(*given, to_write)) : nb::none();
  });
  module.def("is_on_gpu", [](nb::handle capsule) { return is_on_gpu(capsule.ptr()); });
  module.def("is_versioned", [](nb::handle capsule) { return is_versioned(capsule.ptr()); });
  module.def("relabel_as_bits", [](nb::handle capsule) {
    const std::optional<DType> dtype = relabel_as_bits(capsule.ptr(), crosses_as_bits);
    return dtype ? nb::cast(name_of(*dtype)) : nb::none();
  });
  module.def("to_device", [](nb::handle object, bool is_hip, int ordinal) {
    const Array array = borrow_array(object);
    return without_gil([&] { return to_device(array, {gpu_kind(is_hip), ordinal}); });
  });
  module.def("device_memory_at", [](uintptr_t address, std::string_view type,
                                    std::vector<int64_t> shape, bool is_hip, int ordinal) {
    return Array(find_dtype([&](DType d) { return name_of(d) == type; }), std::move(shape),
                 std::bit_cast<void*>(address), nullptr, {gpu_kind(is_hip), ordinal});
  });
  module.def("count_devices", [](bool is_hip) {
    return without_gil([&] { return count_devices(gpu_kind(is_hip)); });
  });
  module.def("wait_for_device", [](bool is_hip, int ordinal) {
    const nb::gil_scoped_release released;
    wait_for_device({gpu_kind(is_hip), ordinal});
  });
  module.def("add_package_folder", [](nb::handle folder) { add_package_folder(encode(folder)); });
}

NkiOutcome run_nki(const NkiModule& module, const std::vector<Array>& inputs) {
  nb::gil_scoped_acquire acquired;
  const nb::object result = nb::module_::import_("plait._nki")
                                .attr("run")(to_str(module.generation), to_str(module.text),
                                             to_numpy(module.weights), to_list(inputs, to_numpy));
  NkiOutcome outcome;
  if (nb::isinstance<nb::tuple>(result)) {
    outcome.failure = {nb::cast<int>(result[0]), nb::cast<int64_t>(result[1]),
                       nb::cast<int64_t>(result[2])};
  } else {
    for (nb::handle output : result) outcome.outputs.push_back(borrow_array(output));
  }
  return outcome;
}

std::string describe_nki() {
  nb::gil_scoped_acquire acquired;
  return encode(nb::module_::import_("plait._nki").attr("describe")());
}

void bind(nb::module_& module) {
  // A program that a daemon thread still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  bind_errors();
  bind_program(module);
  bind_model(module);
  bind_graphs(module);
  bind_deploy(module);
  bind_labels(module);
  bind_devices(module);
  bind_sessions(module);
  bind_lending(module);
  bind_watch(module);
  set_nki_runner({run_nki, describe_nki});
  module.def("version", version);
  module.def("targets", [] { return to_list(targets(), describe_target); });
  module.def("operators", [] { return to_list(operators(), describe_operator); });
  module.def("dtypes", [] { return to_list(all_dtypes(), name_of); });
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_native, module) { plait::python::bind(module); }
