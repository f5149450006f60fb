// The bindings of plait/deploy.hpp and plait/output.hpp.
#include "plait/deploy.hpp"

#include "convert.hpp"
#include "plait/output.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

nb::list list_of(const Paths& paths) {
  nb::list list;
  for (const std::string& path : paths) list.append(nb::bytes(path.data(), path.size()));
  return list;
}

}  // namespace

void bind_deploy(nb::module_& module) {
  module.def("save", [](const Program& program, const nb::bytes& path, const nb::list& calls,
                        nb::handle name, bool side_file, nb::handle progress) {
    SaveOptions options{{}, encode(name), side_file, to_callback(progress)};
    for (nb::handle call : calls) options.calls.push_back(borrow_values(nb::cast<nb::dict>(call)));
    const std::string to(view_of(path));
    return list_of(without_gil([&] { return save(program, to, options); }));
  });
  module.def("load", [](const nb::bytes& path, int threads) {
    const std::string from(view_of(path));
    return without_gil([&] { return load(from, threads); });
  });
  module.def("set_salt", set_salt);
  module.def("files_of", [](const Model& model) {
    return list_of(without_gil([&] { return files_of(model); }));
  });
  module.def("write_file",
             [](const nb::bytes& path, const nb::bytes& contents, const nb::tuple& files) {
               Paths inputs;
               for (nb::handle file : files)
                 inputs.emplace_back(view_of(nb::cast<nb::bytes>(file)));
               const std::string to(view_of(path));
               const std::string_view bytes = view_of(contents);
               without_gil([&] { write_file(to, {bytes}, inputs); });
             });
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
