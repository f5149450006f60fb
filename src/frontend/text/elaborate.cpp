// From a kernel's statements to tensors, one after another.
#include <set>

#include "base/support.hpp"
#include "frontend/pins.hpp"
#include "frontend/text/formula.hpp"
#include "frontend/text/text.hpp"
#include "frontend/text/update.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// A loop's body may be built twice or more, and so on inside it.
constexpr int kMostOpenBlocks = 12;

DType dtype_of(const Node& declaration) {
  const Node& name = expect(declaration, Kind::Declaration, "name: type")[0];
  const auto type = type_named(name.text);
  if (type && !type->is_index()) return type->element;
  refuse(name.at, "expected an element type ({}), but found {}",
         join(all_dtypes(), ", ", [](DType dtype) { return std::string(name_of(dtype)); }),
         quote(name.text));
}

void collect_leaves(const Node& node, std::vector<const Node*>& leaves) {
  if (!node.is(Kind::List)) return leaves.push_back(&node);
  for (const Node& item : node.parts) collect_leaves(item, leaves);
}

class Elaborator {
 public:
  Elaborator(const Document& document, const std::map<std::string, int64_t>& pins,
             const std::map<std::string, int64_t>& hints)
      : graph_{std::make_shared<Context>()},
        context_(*graph_.context),
        scope_(context_, document),
        formulas_(scope_),
        pins_(pins),
        hints_(hints),
        weights_(document.weights) {}

  Graph run(const Node& kernel) {
    current_ = &kernel;
    for (const Node& statement : kernel[2].parts) {
      if (statement.is(Kind::Hint)) take_hints(statement);
    }
    parameters(kernel[0].parts);
    if (const Node* yield = statements(kernel[2]))
      refuse(yield->at, "only a branch or a loop yields; a kernel lists its outputs after \"->\"");
    current_ = &kernel;
    frontend::require_known(weights_, replaceable_);
    outputs(kernel[1]);
    graph_.binders =
        mapped(context_.binders(0), [](const TensorNode* node) { return Tensor(node); });
    return graph_;
  }

  /// The innermost statement that was begun.
  const Node& current() const { return *current_; }

 private:
  // The signature.

  void take_hints(const Node& statement) {
    for (const Node& hint : statement.parts) {
      scope_.hints[hint.text] = formulas_.number(expect(hint, Kind::Binding, "size = number")[0], 0,
                                                 kLargestSize, "a hint");
    }
  }

  Expr new_size(const std::string& name) {
    const std::optional<int64_t> hint = hints_.meet(name);
    if (const auto pin = pins_.meet(name)) return *pin;
    return context_.symbol(name, hint.value_or(scope_.hint_for(name, kUsualHint)));
  }

  /// The weight that is given in place of a parameter or a constant, if any.
  const Array* weight_for(const Node& declaration) const {
    const auto given = weights_.find(declaration.text);
    return given != weights_.end() ? &given->second : nullptr;
  }

  /// Its sizes fix those of the parameter that have names.
  void take_sizes(const Array& weight, const Node& parameter) {
    const std::span<const Node> sizes = parameter.from(1);
    frontend::require_fit(weight,
                          {parameter.text, dtype_of(parameter),
                           mapped(sizes, [](const Node& size) { return Dim(summary_of(size)); })});
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis].is(Kind::Name) && scope_.find(sizes[axis].text) == nullptr)
        scope_.define(sizes[axis], Operand{Expr(weight.shape()[axis])});
    }
  }

  Tensor weight_in_place_of(const Node& declaration, const Shape& shape) {
    const Array& weight = *weight_for(declaration);
    frontend::require_fit(weight,
                          {declaration.text, dtype_of(declaration), mapped(shape, [](Expr size) {
                             return size.is_literal() ? Dim(size.bits()) : Dim(to_string(size));
                           })});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      scope_.require(declaration.at, eq(shape[axis], weight.shape()[axis]),
                     fmt::format("axis {} of the weight {} has {} elements", axis,
                                 quote(declaration.text), weight.shape()[axis]));
    }
    return ir::constant(context_, weight);
  }

  /// A size that is a formula gets a name of its own, and must then equal the formula.
  void parameters(const Nodes& declarations) {
    for (const Node& parameter : declarations) {
      replaceable_.push_back(expect(parameter, Kind::Declaration, "name: type").text);
      if (const Array* weight = weight_for(parameter)) take_sizes(*weight, parameter);
    }
    for (const Node& parameter : declarations) {
      for (const Node& size : parameter.from(1)) {
        if (size.is(Kind::Name) && scope_.find(size.text) == nullptr)
          scope_.define(size, Operand{new_size(size.text)});
      }
    }
    Tensors tensors;
    for (const Node& parameter : declarations) {
      if (weight_for(parameter) != nullptr) {
        const Shape sizes =
            mapped(parameter.from(1), [&](const Node& n) { return formulas_.size(n); });
        tensors.push_back(weight_in_place_of(parameter, sizes));
        continue;
      }
      Shape shape;
      for (const Node& node : parameter.from(1)) {
        if (node.is(Kind::Name)) {
          shape.push_back(formulas_.value(node).expr);
          continue;
        }
        const Expr size = formulas_.size(node);
        shape.push_back(size.is_literal()
                            ? size
                            : new_size(fmt::format("{}_dim{}", parameter.text, shape.size())));
        scope_.require(node.at, eq(shape.back(), size),
                       fmt::format("axis {} of {} must have {} elements", shape.size() - 1,
                                   quote(parameter.text), summary_of(node)));
      }
      ops::valid_shape(context_, shape);
      graph_.inputs.push_back(input(context_, parameter.text, dtype_of(parameter), shape));
      tensors.push_back(graph_.inputs.back());
    }
    for (size_t n = 0; n < declarations.size(); ++n) scope_.define(declarations[n], tensors[n]);
    pins_.require_all_met();
    hints_.require_all_met();
  }

  void outputs(const Node& list) {
    if (list.parts.empty()) refuse(list.at, "expected at least one output");
    std::set<std::string> names;
    for (const Node& output : list.parts) {
      if (!output.is(Kind::Binding) &&
          scope_.find(expect(output, Kind::Name, "a name").text) == nullptr)
        refuse(output.at, "the output {} is never defined", quote(output.text));
      if (!names.insert(output.text).second)
        refuse(output.at, "the output {} is listed twice", quote(output.text));
      const Tensor tensor = whole(output.is(Kind::Binding) ? output[0] : output);
      graph_.outputs.push_back({output.text, tensor, ops::shape_of(tensor)});
    }
  }

  /// A tensor by its name, or one for a single value.
  Tensor whole(const Node& node) {
    const Tensor named = node.is(Kind::Name) ? scope_.find_tensor(node.text) : Tensor();
    return named.defined() ? named : tabulate(context_, {}, formulas_.element(node));
  }

  Tensors wholes(std::span<const Node> nodes) {
    return mapped(nodes, [&](const Node& node) { return whole(node); });
  }

  // Statements.

  /// Returns the Yield that ends the block, if there is one.
  const Node* statements(const Node& block) {
    for (const Node& statement : block.parts) {
      current_ = &statement;
      if (statement.is(Kind::Yield) && &statement == &block.parts.back()) return &statement;
      carry_out(statement);
    }
    return nullptr;
  }

  void carry_out(const Node& node) {
    switch (node.kind) {
      case Kind::Define: return define(node);
      case Kind::Update: return update({node[0], node.text, node[1], node[2], node.from(3)});
      case Kind::Let: return formulas_.bind(node.parts);
      case Kind::Sizes: return sizes(node);
      case Kind::Require: return require(node);
      case Kind::Const: return scope_.define(node[0], constant(node));
      case Kind::Hint:
        if (open_blocks_ > 0) refuse(node.at, "hints belong outside branches and loops");
        return;
      case Kind::Yield: refuse(node.at, "expected \"}}\" after a yield");
      default: refuse(node.at, "expected a statement, but found {}", quote(summary_of(node)));
    }
  }

  /// Names the results of a statement, and says where the tensors made since `first` come from.
  void label(const Tensors& results, const std::vector<const Node*>& names, const Node& origin,
             int first) {
    const bool has_origin = origin.is_present();
    const std::pair key(
        has_origin ? expect(origin, Kind::Origin, "an origin").text : std::string(kPlainOrigin),
        has_origin ? origin[0].text : names[0]->text);
    const auto [entry, is_new] = origins_.try_emplace(key, std::ssize(context_.origins()));
    if (is_new) {
      context_.enter_origin({key.first, key.second});
      context_.leave_origin();
    }
    for (size_t n = 0; n < results.size(); ++n) {
      if (results[n].id() >= first) results[n].label().name = names[n]->text;
    }
    for (Tensors pending = results; !pending.empty();) {
      const Tensor tensor = pending.back();
      pending.pop_back();
      if (tensor.id() < first || !tensor.label().origins.empty()) continue;
      tensor.label().origins = {entry->second};
      append(pending, tensor.operands());
    }
  }

  void define(const Node& node) {
    const Nodes& targets = node[0].parts;
    const Node& value = node[1];
    const int first = context_.tensor_count();
    std::optional<Tensors> results = operation(value, targets.size());
    current_ = &node;
    if (results) {
      for (const Node& target : targets) expect(target, Kind::Name, "a name without subscripts");
    } else if (targets.size() == 1 && scope_.find_tensor(targets[0].text).defined()) {
      return update({targets[0], "=", value, Node(), {}});
    } else {
      results = {formula(targets.empty() ? node : targets[0], value)};
    }
    if (results->size() != targets.size() || targets.empty()) {
      refuse(node.at, "expected {} name{} before \"=\", but found {}", results->size(),
             results->size() == 1 ? "" : "s", targets.size());
    }
    label(*results, mapped(targets, [](const Node& target) { return &target; }), node[2], first);
    for (size_t n = 0; n < targets.size(); ++n) scope_.define(targets[n], (*results)[n]);
  }

  Tensor formula(const Node& target, const Node& value) {
    if (!target.is(Kind::Read)) expect(target, Kind::Name, "a tensor's name");
    const Scope::Level level(scope_);
    const Exprs axes = formulas_.open(
        formulas_.indices(mapped(target.parts, [](const Node& node) { return &node; }), {&value}));
    return tabulate(context_, axes, formulas_.element(value));
  }

  void update(const Update& statement) {
    const int first = context_.tensor_count();
    for (const Node* target : {&statement.target, &statement.previous}) {
      if (target->is_present() && !target->is(Kind::Read))
        expect(*target, Kind::Name, "a tensor to update");
    }
    const Tensors results = text::carry_out(statement, scope_, formulas_);
    label(results, {&statement.target, &statement.previous}, Node(), first);
    scope_.redefine(statement.target, results[0]);
    if (results.size() > 1) scope_.define(statement.previous, results[1]);
  }

  void require(const Node& node) {
    const Expr condition = formulas_.value_as(node[0], DType::Bool, "a requirement");
    if (!is_uniform(condition))
      refuse(node[0].at, "a requirement is about sizes; to make a value one, write size n = value");
    if (node[1].is_present()) return scope_.require_verbatim(node.at, condition, node[1].text);
    scope_.require(node.at, condition, "the sizes must satisfy " + summary_of(node[0]));
  }

  void sizes(const Node& node) {
    const std::span<const Node> names = node.from(2);
    Tensor values = whole(node[0]);
    if (!is_integer(values.dtype()) ||
        product(ops::shape_of(values)).integer() != std::ssize(names)) {
      refuse(node[0].at, "expected {} integer{}, but found {}", names.size(),
             names.size() == 1 ? "" : "s", ops::describe(values));
    }
    std::optional<std::string> if_negative;
    if (node.text != "offset") {
      if_negative = node[1].is_present()
                        ? node[1].text
                        : scope_.placed(node.at, "a size cannot be negative, but this is {found}");
    }
    const Exprs symbols =
        scope_.read_sizes(ops::astype(values, DType::I64),
                          mapped(names, [](const Node& name) { return name.text; }), if_negative);
    for (size_t n = 0; n < names.size(); ++n) scope_.define(names[n], Operand{symbols[n]});
  }

  Tensor constant(const Node& node) {
    const DType dtype = dtype_of(node[0]);
    const std::vector<int64_t> shape = mapped(node[0].from(1), [&](const Node& size) {
      return formulas_.number(size, 0, kLargestSize, "a constant's size");
    });
    const int64_t count = product(ops::valid_shape(context_, {shape.begin(), shape.end()})).bits();
    replaceable_.push_back(node[0].text);
    if (weight_for(node[0]) != nullptr)
      return weight_in_place_of(node[0], {shape.begin(), shape.end()});
    Array array;
    if (node[1].is_present()) {
      std::vector<const Node*> elements;
      collect_leaves(node[1], elements);
      if (std::ssize(elements) != count)
        refuse(node[1].at, "expected {} elements, but found {}", count, elements.size());
      array = Array(dtype, shape);
      for (int64_t n = 0; n < count; ++n) {
        const Expr element = formulas_.value_as(*elements[n], dtype, "an element");
        if (!element.is_literal()) refuse(elements[n]->at, "expected a number");
        store_literal(array, n, element);
      }
    } else if (!node.data) {
      refuse(node.at,
             "expected the elements of {0}: after \"=\", or in a line after the kernel that starts "
             "with data {0}",
             summary_of(name_node(node[0].text)));
    } else if (static_cast<int64_t>(node.data->bytes()) != count * size_of(dtype)) {
      refuse(node.at, "expected {} bytes of data, but found {}", count * size_of(dtype),
             node.data->bytes());
    } else {
      array = Array(dtype, shape, node.data->data(), node.data);
    }
    const Tensor tensor = ir::constant(context_, std::move(array));
    tensor.label().name = node[0].text;
    return tensor;
  }

  // Operations on whole tensors.

  /// Nothing if the value is a formula.
  std::optional<Tensors> operation(const Node& node, size_t results) {
    if (node.is(Kind::Branch)) return branch(node);
    if (node.is(Kind::Loop)) return loop(node);
    if (node.is(Kind::Call, "scatter")) return scatter(node, results > 1);
    if (node.is(Kind::Call, "scan")) return scan(node);
    if (node.is(Kind::Call, "argsort")) return Tensors{argsort(node)};
    return std::nullopt;
  }

  int axis_of(Tensor tensor, const Node& node) {
    if (tensor.rank() == 0) refuse(node.at, "expected a tensor with an axis, but found a scalar");
    return static_cast<int>(formulas_.number(node, 0, tensor.rank() - 1, "the axis"));
  }

  Tensors scatter(const Node& call, bool wants_previous) {
    require_arguments(call, 5, "base, rows, values, width, replace");
    const Tensor base = whole(call[0]);
    Tensor rows = whole(promised(call[1]));
    const Tensor values = whole(call[2]);
    const Expr width = formulas_.size(call[3]);
    std::optional<Op> op;
    for (const Op candidate : {Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max}) {
      if (call[4].is(Kind::Name, info(candidate).name) && base.dtype() != DType::Bool)
        op = candidate;
    }
    if (!op && (wants_previous || !call[4].is(Kind::Name, "replace")))
      refuse(call[4].at,
             "expected add, sub, mul, min or max of numbers; or replace, with one result");
    at_place(call[1].at, [&] { ops::require_type(rows, ops::Elements::Integer, "the rows"); });
    at_place(call[2].at, [&] { ops::require_same_type({base, values}); });
    rows = ops::astype(rows, DType::I64);
    scope_.require(call[2].at,
                   eq(product(ops::shape_of(values)), product(ops::shape_of(rows)) * width),
                   "there must be a row of values for each of the rows");
    if (!formulas_.is_unchecked(call[1])) {
      const int check = context_.add_check(
          scope_.placed(call[1].at, "row {found} is out of range: there are {limit}"));
      const Expr height = product(ops::shape_of(base)) / max(width, 1);
      rows = ops::map(rows, [&](Expr element) {
        const Expr row = cast(kIndex, element);
        return select(row < 0, -1, checked(max(row, 0), select(row < 0, 1, height), check));
      });
    }
    return scatter_rows(base, rows, values, width, op, wants_previous);
  }

  Tensors scan(const Node& call) {
    require_arguments(call, 4, "tensors, axis, identity, (a, b) => combination");
    const Tensors components = wholes(items_of(call[0]));
    const Reduction fold = formulas_.fold(
        mapped(components, [](Tensor tensor) { return Type(tensor.dtype()); }), call[2], call[3]);
    at_place(call[0].at, [&] {
      for (const Tensor component : components)
        ops::require_shape(component, components[0].shape(), "each component");
    });
    return ir::scan(components, axis_of(components[0], call[1]), fold.identity,
                    [&](const Exprs&, const Exprs&) { return fold.combiner; });
  }

  Tensor argsort(const Node& call) {
    require_arguments(call, 4, "keys, axis, count, ascending");
    const Tensor keys = whole(call[0]);
    const int axis = axis_of(keys, call[1]);
    const Expr keep = formulas_.size(promised(call[2]));
    if (!formulas_.is_unchecked(call[2]))
      scope_.require(call[2].at, keep <= keys.dim(axis),
                     "the count is more than the axis has elements");
    const bool descends = call[3].is(Kind::Name, "descending");
    if (!descends && !call[3].is(Kind::Name, "ascending"))
      refuse(call[3].at, "expected ascending or descending");
    return ir::argsort(keys, axis, keep, descends);
  }

  /// Counts a block, or a branch, for as long as it lives.
  struct Open {
    explicit Open(int& count) : count(++count) {}
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() { --count; }
    int& count;
  };

  const Node& body(const Node& block) {
    const Open open(open_blocks_);
    if (open_blocks_ > kMostOpenBlocks)
      refuse(current_->at, "branches and loops nest at most {} deep", kMostOpenBlocks);
    const Node* yield = statements(block);
    if (yield == nullptr) refuse(block.at, "expected a yield at the end of this block");
    return *yield;
  }

  Tensors branch(const Node& node) {
    const auto side = [&](const Node& block) {
      return [&] {
        const Open open(scope_.open_branches);
        const Scope::Level level(scope_);
        const Node& yield = body(block);
        if (yield[0].is_present()) refuse(yield[0].at, "only a loop's yield has a \"while\"");
        return wholes(yield.from(1));
      };
    };
    const Expr condition = formulas_.value_as(node[0], DType::Bool, "a condition");
    return reporting_at(
        node, [&] { return ir::branch(context_, condition, side(node[1]), side(node[2])); });
  }

  Tensors loop(const Node& node) {
    const Expr trips =
        scope_.size_for(node[0].at, max(formulas_.value_as(node[0], kIndex, "a size"), 0));
    const Nodes& states = node[1].parts;
    const Tensors initial = mapped(states, [&](const Node& state) {
      return whole(expect(state, Kind::Binding, "state = tensor")[0]);
    });
    const auto step = [&](Expr iteration, const Tensors& state) {
      const Scope::Level level(scope_);
      scope_.define(node, Operand{iteration});
      for (size_t n = 0; n < states.size(); ++n) {
        scope_.define(states[n], state[n]);
        state[n].label().name = states[n].text;
      }
      const Node& yield = body(node[2]);
      const Tensors values = wholes(yield.from(1));
      const bool may_stop = yield[0].is_present();
      if (values.size() < states.size()) {
        refuse(yield.at,
               "expected the next value of each of the {} states, and then any slices to stack",
               states.size());
      }
      const auto middle = values.begin() + std::ssize(states);
      return Iteration{
          {values.begin(), middle},
          {middle, values.end()},
          may_stop ? formulas_.value_as(yield[0], DType::Bool, "a condition") : Expr()};
    };
    return reporting_at(node, [&] { return ir::loop(context_, trips, initial, step); });
  }

  /// What is wrong between a node's blocks is reported at the node, not at its last statement.
  Tensors reporting_at(const Node& node, const std::function<Tensors()>& build) {
    try {
      return build();
    } catch (const Error&) {
      current_ = &node;
      throw;
    }
  }

  Graph graph_;
  Context& context_;
  Scope scope_;
  Formulas formulas_;
  frontend::Pins pins_;
  frontend::Pins hints_;
  const frontend::Weights& weights_;
  std::vector<std::string> replaceable_;  ///< The names that a weight could have.
  std::map<std::pair<std::string, std::string>, int> origins_;
  const Node* current_ = nullptr;
  int open_blocks_ = 0;
};

}  // namespace

Graph elaborate(const Document& document, const std::map<std::string, int64_t>& dims,
                const std::map<std::string, int64_t>& hints) {
  Elaborator elaborator(document, dims, hints);
  const auto report = [&](Fault fault) {
    const Node& statement = elaborator.current();
    if (fault.at == kNowhere) fault.at = statement.at;
    if (fault.at == kNowhere) fault.message += "\n  in " + summary_of(statement);
    return fault_text(document, fault);
  };
  try {
    return elaborator.run(document.kernel);
  } catch (const Fault& fault) {
    throw ModelError(report(fault));
  } catch (const ModelError& error) {
    throw ModelError(report({kNowhere, error.what()}));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(report({kNowhere, error.what()}));
  }
}

}  // namespace plait::text
