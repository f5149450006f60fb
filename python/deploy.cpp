// The bindings of plait/deploy.hpp.
#include "plait/deploy.hpp"

#include "convert.hpp"

namespace nb = nanobind;

namespace plait::python {

void bind_deploy(nb::module_& module) {
  module.def("to_bytes", [](const Program& program) {
    return to_numpy(without_gil([&] { return to_bytes(program); }));
  });
  module.def("from_bytes", [](nb::handle given, nb::handle progress) {
    const Array bytes = borrow_array(given);
    const ProgressCallback callback = to_callback(progress);
    return without_gil([&] { return from_bytes(bytes, callback); });
  });
}

}  // namespace plait::python
