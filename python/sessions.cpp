// What plait.ort's options need: stopping a run from another thread, and more ways to give weights.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "convert.hpp"
#include "plait/files.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

nb::object call_heeding(const Stop& stop, nb::handle work) {
  struct Heeding {
    const Stop* outer;
    ~Heeding() { Stop::heeded = outer; }
  };
  const Heeding heeding{std::exchange(Stop::heeded, &stop)};
  // For the work that comes to plait another way: through ONNX Runtime, and plait's provider.
  const Interruptible interruptible(Stop::heed);
  return work();
}

}  // namespace

void bind_sessions(nb::module_& module) {
  nb::class_<Stop>(module, "Stop")
      .def(nb::init<>())
      .def("is_requested", [](const Stop& self) { return self.is_requested.load(); })
      .def("request", [](Stop& self, bool is_requested) { self.is_requested = is_requested; })
      .def("call_heeding", call_heeding);
  module.def("with_data_in", [](const nb::bytes& bytes, const nb::bytes& folder) {
    const std::string_view model = view_of(bytes);
    const std::string from(view_of(folder));
    return without_gil([&] { return with_data_in(std::string(model), from); });
  });
  module.def("require_external_data",
             [](const Model& model, const std::vector<std::string_view>& names) {
               const std::vector<std::string> replaced(names.begin(), names.end());
               without_gil([&] { require_external_data(model, replaced); });
             });
  module.def("initializers_of", [](const Model& model) {
    nb::list names;
    for (const std::string& name : without_gil([&] { return initializers_of(model); }))
      names.append(to_str(name));
    return names;
  });
}

}  // namespace plait::python
