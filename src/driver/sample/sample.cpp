#include "plait/sample.hpp"

#include <utility>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/program.hpp"
#include "driver/sample/roles.hpp"
#include "driver/sample/search.hpp"
#include "ir/algebra.hpp"

namespace plait {
namespace driver {
namespace {

using frontend::Imported;
using Sizes = std::map<std::string, int64_t>;

struct Guess {
  int64_t size;
  int64_t integer;
};
/// For a model that has no graph until there is a call.
constexpr Guess kGuesses[] = {{1, 1}, {1, 0}, {128, 1}, {128, 0}, {512, 1}};

class Sampler {
 public:
  Sampler(const Parameters& parameters, const NamedValues& given, const Sizes& dims)
      : parameters_(parameters), given_(given) {
    for (const auto& [name, value] : given) {
      const std::vector<Dim>& dims = declared(name).shape;
      for (const Array& array : value.arrays) {
        for (size_t axis = 0; axis < dims.size() && dims.size() == array.shape().size(); ++axis) {
          if (const auto* size = std::get_if<std::string>(&dims[axis]))
            set_.emplace(*size, array.shape()[axis]);
        }
      }
    }
    set_.insert(dims.begin(), dims.end());
  }

  /// The inputs that are to be made up.
  std::vector<TensorInfo> missing() const {
    return filtered(parameters_.signature().inputs, [&](const TensorInfo& input) {
      return !input.is_optional && !given_.contains(input.name);
    });
  }

  /// Floats of known shapes would be the same whatever the graph.
  bool needs_graph() const {
    const auto is_set = [&](const Dim& dim) {
      return dim.index() == 0 || set_.contains(std::get<std::string>(dim));
    };
    return !std::ranges::all_of(missing(), [&](const TensorInfo& input) {
      return is_float(input.dtype) && input.shape.size() > 1 &&
             std::ranges::all_of(input.shape, is_set);
    });
  }

  /// A graph of nothing but the inputs, whose sizes have this hint. A sequence has one element.
  Imported declarations(int64_t hint) const {
    Imported imported{{std::make_shared<ir::Context>()}};
    ir::Context& context = *imported.graph.context;
    std::map<std::string, ir::Expr> symbols;
    for (const TensorInfo& input : parameters_.signature().inputs) {
      const bool is_given = given_.contains(input.name);
      if (input.is_optional && !is_given) continue;
      if (!input.has_shape && !is_given)
        fail<InputError>("input {} declares no shape, so it must be given", quote(input.name));
      const ir::Shape shape = mapped(input.shape, [&](const Dim& dim) {
        if (dim.index() == 0) return ir::Expr(std::get<int64_t>(dim));
        ir::Expr& symbol = symbols[std::get<std::string>(dim)];
        if (!symbol.defined()) symbol = context.symbol(std::get<std::string>(dim), hint);
        return symbol;
      });
      imported.graph.inputs.push_back(ir::input(context, input.name, input.dtype, shape));
      imported.inputs.push_back({input.name});
    }
    return imported;
  }

  struct Sample {
    NamedValues values;
    bool is_valid;
  };

  Sample sample(const Imported& imported, Sizing sizing, Fills fills) const {
    const ir::Graph& graph = imported.graph;
    Choices choices{.fills = std::move(fills)};
    ir::Exprs open;
    for (size_t n = 0; n < graph.inputs.size(); ++n) {
      const ir::Tensor input = graph.inputs[n];
      const std::optional<Array> array = fixed_array(imported, n);
      if (array) choices.known.arrays.emplace(input, *array);
      for (int axis = 0; axis < input.rank(); ++axis) {
        const ir::Expr symbol = input.dim(axis);
        if (symbol.is_literal()) continue;
        const std::optional<int64_t> size = array && std::ssize(array->shape()) == input.rank()
                                                ? array->shape()[axis]
                                                : set_size(imported.inputs[n].name, axis);
        const int64_t start = sizing == Sizing::Typical ? ir::hinted(symbol) : 1;
        if (choices.known.symbols.emplace(symbol, size.value_or(start)).second && !size)
          open.push_back(symbol);
      }
    }
    Sample made{given_, mend(graph, open, choices)};
    for (size_t n = 0; n < graph.inputs.size(); ++n) {
      const std::string& name = imported.inputs[n].name;
      if (name.empty() || given_.contains(name)) continue;
      const Array array = array_for(graph, graph.inputs[n], choices);
      made.values[name] =
          declared(name).is_sequence ? Value::sequence({array}) : Value::tensor(array);
    }
    return made;
  }

  NamedValues from_declarations() const {
    return sample(declarations(1), Sizing::Least, {}).values;
  }

  /// Of the graphs for several calls, the first whose requirements can be met.
  NamedValues from_calls(const frontend::Source& source, const Options& options,
                         Sizing sizing) const {
    for (const auto [size, integer] : kGuesses) {
      const Imported bare = declarations(size);
      Fills fills;
      for (const ir::Tensor input : bare.graph.inputs) {
        if (!is_float(input.dtype())) fills[input] = integer;
      }
      try {
        const NamedValues call = sample(bare, Sizing::Typical, fills).values;
        const Imported imported =
            import_for_call(source, options, parameters_, parameters_.match(call));
        Sample made = sample(imported, sizing, fills_by_role(imported.graph));
        if (made.is_valid) return std::move(made.values);
      } catch (const InputError&) {
        continue;
      }
    }
    return from_declarations();
  }

 private:
  const TensorInfo& declared(const std::string& name) const {
    return parameters_.all()[parameters_.position_of(name)];
  }

  /// What is given for one of the graph's inputs, or what the graph has assumed of it.
  std::optional<Array> fixed_array(const Imported& imported, size_t position) const {
    const auto& [name, element] = imported.inputs[position];
    if (name.empty()) return Array(DType::I64, {2});  // The state of a program's first run.
    if (imported.assumed_values.contains(name)) return imported.assumed_values.at(name);
    if (!given_.contains(name) || given_.at(name).arrays.empty()) return std::nullopt;
    return given_.at(name).arrays.at(element);
  }

  std::optional<int64_t> set_size(const std::string& input, int axis) const {
    const auto found = set_.find(std::get<std::string>(declared(input).shape.at(axis)));
    return found == set_.end() ? std::nullopt : std::optional(found->second);
  }

  const Parameters& parameters_;
  const NamedValues& given_;
  Sizes set_;  ///< By a given input, or by name.
};

NamedValues sample_for(const KeptModel& model, const NamedValues& given, Options options,
                       Sizing sizing) {
  const auto dims = std::exchange(options.dims, {});
  const Parameters parameters(signature_for(model.outline(), options));
  const Sampler sampler(parameters, given, dims);
  NamedValues plain = sampler.from_declarations();
  if (!sampler.needs_graph()) return plain;
  parameters.validate(parameters.match(plain));

  const frontend::Source source = model.source();
  const std::optional<Imported> general = import_general(source, options);
  const auto is_given = [&](const TensorInfo& input) { return given.contains(input.name); };
  if (!general || std::ranges::any_of(parameters.signature().defaults, is_given))
    return sampler.from_calls(source, options, sizing);
  return sampler.sample(*general, sizing, fills_by_role(general->graph)).values;
}

}  // namespace
}  // namespace driver

NamedValues sample_inputs(const Model& model, const NamedValues& given, const Options& options,
                          Sizing sizing) {
  return on_deep_stack(options, [&](const Options& inner) {
    return driver::sample_for(model.impl().kept, given, inner, sizing);
  });
}

NamedValues sample_inputs(const Program& library, const NamedValues& given,
                          const Options& options) {
  return on_deep_stack([&] {
    return driver::Sampler(library.impl().parameters(), given, options.dims).from_declarations();
  });
}

}  // namespace plait
