// The bindings of plait/labels.hpp, and the making of a classifier's maps.
#include "plait/labels.hpp"

#include "convert.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

nb::dict describe(const NamedLabels& all) {
  nb::dict described;
  for (const auto& [name, labels] : all) {
    nb::list items;
    for (const Labels::Item& item : labels.items) {
      const auto* text = std::get_if<std::string>(&item);
      items.append(text != nullptr ? nb::object(to_str(*text)) : nb::int_(std::get<int64_t>(item)));
    }
    described[to_str(name)] = nb::make_tuple(nb::tuple(items), labels.of == Labels::Of::Columns);
  }
  return described;
}

/// For each row of a matrix of f32, a dict like `columns`, with the row's element in place of each
/// column's number. In Python this would take longer than most classifiers do.
nb::list to_maps(const nb::dict& columns, nb::handle scores) {
  Py_buffer view{};
  if (PyObject_GetBuffer(scores.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0)
    throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> lent(&view, PyBuffer_Release);
  if (view.ndim != 2 || std::string_view(view.format) != "f")
    throw nb::type_error("scores must be a matrix of f32");
  std::vector<std::pair<nb::handle, size_t>> entries;
  for (const auto [label, column] : columns) {
    if (entries.emplace_back(label, nb::cast<size_t>(column)).second >= size_t(view.shape[1]))
      throw nb::index_error("the scores have no column for a label");
  }
  nb::list maps;
  const auto* row = static_cast<const float*>(view.buf);
  for (Py_ssize_t n = 0; n < view.shape[0]; ++n, row += view.shape[1]) {
    const nb::dict map;
    for (const auto& [label, column] : entries) {
      if (PyDict_SetItem(map.ptr(), label.ptr(), nb::float_(row[column]).ptr()) != 0)
        throw nb::python_error();
    }
    maps.append(map);
  }
  return maps;
}

}  // namespace

void bind_labels(nb::module_& module) {
  module.def("labels_of", [](const Program& program) { return describe(labels_of(program)); });
  module.def("labels_of_model", [](const Model& model, nb::handle given) {
    const Options options = to_options(given);
    return describe(without_gil([&] { return labels_of(model, options); }));
  });
  module.def("to_maps", to_maps);
}

}  // namespace plait::python
