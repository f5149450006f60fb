// The bindings of plait/deploy.hpp.
#include "plait/deploy.hpp"

#include "convert.hpp"

namespace nb = nanobind;

namespace plait::python {

void bind_deploy(nb::module_& module) {
  module.def("save", [](const Program& program, const nb::bytes& path, const nb::list& calls,
                        nb::handle name, bool side_file, nb::handle progress) {
    SaveOptions options{{}, encode(name), side_file, to_callback(progress)};
    for (nb::handle call : calls) options.calls.push_back(borrow_values(nb::cast<nb::dict>(call)));
    const std::string to(path.c_str(), path.size());
    nb::list written;
    for (const std::string& file : without_gil([&] { return save(program, to, options); }))
      written.append(nb::bytes(file.data(), file.size()));
    return written;
  });
  module.def("load", [](const nb::bytes& path, int threads) {
    const std::string from(path.c_str(), path.size());
    return without_gil([&] { return load(from, threads); });
  });
  module.def("set_salt", set_salt);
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
