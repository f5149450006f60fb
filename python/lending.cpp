// Calls a program on another library's tensors, which it lends through DLPack's table of C
// functions. Making a NumPy array of each in Python takes several times as long as a small run.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "dlpack.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

/// An input's or output's name; the position of its tensor; the order of axes in which that should
/// be row-major, if any; and a function that makes an array of one that is not.
using Passing = std::tuple<std::string, size_t, std::optional<std::vector<int>>, nb::object>;

class Lending {
 public:
  Lending(nb::object table, std::vector<Passing> passings)
      : table_(std::move(table)), passings_(std::move(passings)) {}

  /// Gives `take` the name and the array of each tensor that is not None.
  template <class Take>
  void lend(nb::handle tensors, Take take) const {
    for (const auto& [name, position, order, convert] : passings_) {
      const nb::object tensor = tensors[position];
      if (tensor.is_none()) continue;
      std::optional<Array> array;
      if (order) array = view_on_host(table_.ptr(), tensor.ptr(), *order);
      take(name, array ? std::move(*array) : borrow_array(convert(tensor)));
    }
  }

 private:
  nb::object table_;
  std::vector<Passing> passings_;
};

nb::object run_lent(const Program& program, const Lending& written, nb::handle results,
                    const Lending& read, nb::handle arguments) {
  NamedArrays out;
  NamedValues inputs;
  // These come first, since making a tensor writable may move it.
  written.lend(results, [&](const auto& name, Array x) { out.emplace(name, std::move(x)); });
  read.lend(arguments,
            [&](const auto& name, Array x) { inputs.emplace(name, Value::tensor(std::move(x))); });
  return serve_run(program, inputs, out, nb::none());
}

}  // namespace

void bind_lending(nb::module_& module) {
  nb::class_<Lending>(module, "Lending").def(nb::init<nb::object, std::vector<Passing>>());
  module.def("run_lent", run_lent);
}

}  // namespace plait::python
