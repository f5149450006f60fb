#include "frontend/onnx/inputs.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/place.hpp"
#include "frontend/pins.hpp"

namespace plait::onnx {
namespace {

/// The first guess at a named axis, unless it looks like a batch. See typical_sizes.hpp.
constexpr int64_t kTypicalLength = 128;

bool is_named(DimProto dim) { return dim.value < 0 && !dim.name.empty() && dim.name != "?"; }

/// Names the sizes that the model does not, and puts in the pins.
class SizeNames {
 public:
  SizeNames(const GraphProto& graph, const std::map<std::string, int64_t>& dims) : pins_(dims) {
    for (const ValueProto& input : graph.inputs) {
      for (const DimProto& dim : input.shape.value_or(std::vector<DimProto>()))
        declared_.insert(dim.name);
    }
  }

  std::string place_name(std::string_view tensor, size_t axis) const {
    std::string name = fmt::format("{}_dim{}", tensor, axis);
    while (declared_.contains(name)) name += '_';
    return name;
  }

  std::vector<Dim> dims_of(std::string_view tensor, const std::vector<DimProto>& shape) {
    std::vector<Dim> dims;
    dims.reserve(shape.size());
    for (const DimProto& dim : shape) {
      dims.push_back(dim.value >= 0 ? Dim(dim.value)
                                    : pinned(is_named(dim) ? std::string(dim.name)
                                                           : place_name(tensor, dims.size())));
    }
    return dims;
  }

  void require_pins_used() const { pins_.require_all_met(); }

 private:
  Dim pinned(const std::string& name) {
    const auto pin = pins_.meet(name);
    return pin ? Dim(*pin) : Dim(name);
  }

  frontend::Pins pins_;
  std::set<std::string_view> declared_;
};

TensorInfo info_of(const ValueProto& value, DType dtype, SizeNames& names) {
  return {.name = std::string(value.name),
          .dtype = dtype,
          .shape = names.dims_of(value.name, value.shape.value_or(std::vector<DimProto>())),
          .has_shape = value.shape.has_value(),
          .is_sequence = value.is_sequence,
          .is_optional = value.is_optional};
}

DType input_type(const ValueProto& input) {
  if (!input.has_type) fail<ModelError>("it must declare its type, but has none");
  if (!input.is_tensor) {
    fail<UnsupportedError>(
        "only dense tensors, and sequences and optionals of them, are supported as inputs");
  }
  return dtype_of(input.data_type);
}

/// Null if the input has none.
const TensorProto* initializer_of(const GraphProto& graph, std::string_view name) {
  const auto dense = std::ranges::find(graph.initializers, name, &TensorProto::name);
  if (dense != graph.initializers.end()) return &*dense;
  for (const SparseTensorProto& sparse : graph.sparse_initializers) {
    if (sparse.values.name == name) return &sparse.values;
  }
  return nullptr;
}

class InputMaker {
 public:
  InputMaker(const GraphProto& graph, const ImportOptions& options, Assumptions& assumptions,
             Imported& imported)
      : call_(options.call),
        hints_(options.hints),
        names_(graph, options.dims),
        assumptions_(assumptions),
        imported_(imported) {
    std::map<std::string_view, int64_t> sizes;
    for (const ValueProto& input : graph.inputs) {
      if (given(input) == nullptr || !input.shape) continue;
      for (const Array& array : given(input)->arrays) {
        for (size_t axis = 0; axis < std::min(input.shape->size(), array.shape().size()); ++axis) {
          const DimProto dim = (*input.shape)[axis];
          const int64_t size = array.shape()[axis];
          if (is_named(dim) && sizes.emplace(dim.name, size).first->second != size)
            unequal_.insert(dim.name);
        }
      }
    }
  }

  /// Null if the call does not name the input, or there is no call.
  const Value* given(const ValueProto& input) const {
    if (call_ == nullptr) return nullptr;
    const auto found = call_->find(input.name);
    return found == call_->end() ? nullptr : &found->second;
  }

  Datum make(const ValueProto& input, DType dtype) {
    const Value* value = given(input);
    if (value == nullptr && !input.is_optional && !input.is_sequence && input.shape) {
      return Datum(add_tensor(input, dtype, 0, nullptr));
    }
    if (call_ == nullptr) {
      fail<NeedsCall>("the structure of the graph depends on {}",
                      input.is_optional   ? "whether it is given; declare it without the optional"
                      : input.is_sequence ? "its length; declare its tensors as separate inputs"
                                          : "its rank; declare its shape");
    }
    const Value::Form form = value == nullptr ? Value::Form::Absent : value->form;
    if (form == Value::Form::Absent && input.is_optional) return Datum::absent();
    const Value::Form wanted = input.is_sequence ? Value::Form::Sequence : Value::Form::Tensor;
    if (form != wanted) {
      fail<InputError>("the input {} must be {}, but is {}", quote(input.name), describe(wanted),
                       form == Value::Form::Absent ? "missing" : describe(form));
    }
    Tensors tensors;
    for (const Array& array : value->arrays) {
      tensors.push_back(add_tensor(input, dtype, static_cast<int>(tensors.size()), &array));
    }
    return input.is_sequence ? Datum(ops::Sequence{dtype, tensors}) : Datum(tensors.at(0));
  }

 private:
  Tensor add_tensor(const ValueProto& input, DType dtype, int element, const Array* array) {
    ir::Context& context = *imported_.graph.context;
    const std::string name(input.name);
    const std::string label = input.is_sequence ? fmt::format("{}[{}]", name, element) : name;
    const std::vector<Dim> dims = names_.dims_of(
        label, input.shape ? *input.shape : std::vector<DimProto>(array->shape().size()));
    const auto unknown =
        std::ranges::count_if(dims, [](const Dim& dim) { return dim.index() == 1; });
    Shape shape;
    for (const Dim& dim : dims) {
      const auto* size_name = std::get_if<std::string>(&dim);
      if (size_name == nullptr) {
        shape.emplace_back(std::get<int64_t>(dim));
        continue;
      }
      const std::string key =
          unequal_.contains(*size_name) ? names_.place_name(label, shape.size()) : *size_name;
      const bool is_batch = shape.empty() && (dims.size() >= 3 || unknown > 1);
      Expr& symbol = symbols_[key];
      const auto hint = hints_.find(hints_.contains(key) ? key : *size_name);
      const int64_t guess = is_batch ? 1 : kTypicalLength;
      if (!symbol.defined())
        symbol = context.symbol(key, hint != hints_.end() ? hint->second : guess);
      shape.push_back(symbol);
    }
    const Tensor tensor = ir::input(context, label, dtype, ops::valid_shape(context, shape));
    imported_.graph.inputs.push_back(tensor);
    imported_.inputs.push_back({name, element});
    if (array != nullptr) assumptions_.add_input(tensor, input.is_sequence ? "" : name, *array);
    return tensor;
  }

  const NamedValues* call_;
  const std::map<std::string, int64_t>& hints_;
  SizeNames names_;
  Assumptions& assumptions_;
  Imported& imported_;
  std::set<std::string_view> unequal_;
  std::map<std::string, Expr> symbols_;
};

DType type_of(const ValueProto& input, const TensorProto* initializer) {
  return initializer != nullptr && !input.has_type ? dtype_of(initializer->data_type)
                                                   : input_type(input);
}

}  // namespace

NamedData import_inputs(const GraphProto& graph, const ImportOptions& options,
                        Assumptions& assumptions, Imported& imported) {
  signature_of(graph, options.dims);  // For what it finds wrong with the pins.
  InputMaker maker(graph, options, assumptions, imported);
  NamedData inputs;
  for (const ValueProto& input : graph.inputs) {
    const TensorProto* initializer = initializer_of(graph, input.name);
    if (initializer != nullptr && maker.given(input) == nullptr) continue;
    at("the input " + quote(input.name),
       [&] { inputs.emplace_back(input.name, maker.make(input, type_of(input, initializer))); });
  }
  return inputs;
}

Signature signature_of(const GraphProto& graph, const std::map<std::string, int64_t>& dims) {
  Signature signature;
  SizeNames names(graph, dims);
  for (const ValueProto& input : graph.inputs) {
    const TensorProto* initializer = initializer_of(graph, input.name);
    at("the input " + quote(input.name), [&] {
      (initializer != nullptr ? signature.defaults : signature.inputs)
          .push_back(info_of(input, type_of(input, initializer), names));
    });
  }
  names.require_pins_used();
  for (const ValueProto& output : graph.outputs) {
    // What an output declares is only a hint, and may be missing or wrong.
    const auto dtype = std::ranges::find(all_dtypes(), output.data_type,
                                         [](DType type) { return static_cast<int64_t>(type); });
    signature.outputs.push_back(
        info_of(output, dtype == all_dtypes().end() ? DType::F32 : *dtype, names));
  }
  return signature;
}

}  // namespace plait::onnx
