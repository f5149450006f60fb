// Recurrent layers.
//
// The inputs of all time steps are projected at once, by one large contraction. What is left in the
// loop is the product of the state with the recurrent weights, and a map or two.
#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/control.hpp"
#include "frontend/onnx/linear_attention.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/quantized_inputs.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

using ops::compute;
using ops::pick;

using Activation = std::function<Expr(Expr)>;

struct ActivationKind {
  std::string_view name;
  Expr (*formula)(Expr x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<float> alpha = {};
  std::optional<float> beta = {};
};

constexpr std::array<ActivationKind, 11> kActivations{{
    {"Relu", [](Expr x, double, double) { return max(x, 0.0); }},
    {"Tanh", [](Expr x, double, double) { return tanh(x); }},
    {"Sigmoid", [](Expr x, double, double) { return ops::sigmoid(x); }},
    {"Affine", [](Expr x, double a, double b) { return x * a + b; }, 1.0F, 0.0F},
    {"LeakyRelu", [](Expr x, double a, double) { return select(x < 0.0, x * a, x); }, 0.01F},
    {"ThresholdedRelu", [](Expr x, double a, double) { return select(x < a, 0.0, x); }, 1.0F},
    {"ScaledTanh", [](Expr x, double a, double b) { return tanh(x * b) * a; }, 1.0F, 1.0F},
    {"HardSigmoid", ops::hard_sigmoid, 0.2F, 0.5F},
    {"Elu", [](Expr x, double a, double) { return select(x < 0.0, ops::expm1(x) * a, x); }, 1.0F},
    {"Softsign", [](Expr x, double, double) { return x / (abs(x) + 1.0); }},
    {"Softplus", [](Expr x, double, double) { return ops::softplus(x); }},
}};

const ActivationKind& activation_named(std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const ActivationKind& kind : kActivations) {
    if (std::ranges::equal(kind.name, name, {}, lower, lower)) return kind;
  }
  fail<UnsupportedError>(
      "the activation {} is not supported; these are: {}", quote(name),
      join(kActivations, ", ", [](const ActivationKind& kind) { return kind.name; }));
}

/// Those of every direction in turn.
std::vector<Activation> activations_of(Node& node, const std::vector<std::string_view>& defaults,
                                       size_t directions) {
  std::vector<std::string_view> names = node.texts("activations");
  for (size_t n = 0; !node.has("activations") && n < directions; ++n) append(names, defaults);
  // RNN's default names two, whatever the direction.
  if (defaults.size() == 1 && names.size() == 2) names.resize(directions);
  if (names.size() != defaults.size() * directions) {
    fail<ModelError>("the attribute `activations` must have {} entries, but has {}",
                     defaults.size() * directions, names.size());
  }
  // Each function that has a parameter takes the next from the list.
  const auto supply = [&](std::string_view attribute) {
    return [values = node.has(attribute) ? node.reals(attribute) : std::vector<float>(),
            next = size_t{0}](std::optional<float> fallback) mutable -> double {
      return fallback && next < values.size() ? values[next++] : fallback.value_or(0);
    };
  };
  auto alphas = supply("activation_alpha");
  auto betas = supply("activation_beta");
  return mapped(names, [&](std::string_view name) -> Activation {
    const ActivationKind& kind = activation_named(name);
    return [formula = kind.formula, alpha = alphas(kind.alpha), beta = betas(kind.beta)](Expr x) {
      return formula(x, alpha, beta);
    };
  });
}

/// `x` is quantized on the way, as a whole.
Tensor quantized_product(Tensor x, const ops::Quantized& weights) {
  return ops::dequantize(ops::matmul(ops::quantize_to_range(x), weights));
}

/// What one direction of a layer has at one time step.
struct Cell {
  Expr hidden;
  Tensor projected;  ///< The inputs times their weights, as [time, batch, gates * hidden].
  Expr time;
  /// The recurrent ones: floats, as [gates * hidden, hidden], or else transposed codes.
  ops::Quantized weights;
  Tensor biases;  ///< The inputs' for each gate, and then the recurrent ones.
  std::span<const Activation> activations;
  std::optional<double> clip;
  int direction = 0;

  /// `x` times the weights of `count` gates, as [batch, count, hidden]. With an axis for the gates,
  /// a tile of units has all of its own, and a step can be one kernel.
  Tensor recur(Tensor x, int first, int count) const {
    if (weights.scale.defined()) {
      const Tensor all = ops::reshape(quantized_product(x, weights),
                                      {x.dim(0), biases.dim(0) / 2 / hidden, hidden});
      return ops::narrow(all, 1, first, count);
    }
    return compute(x.context(), {x.dim(0), count, hidden}, [&](const Exprs& i) {
      return ir::sum(x.context(), {hidden}, [&](const Exprs& k) {
        return x({i[0], k[0]}) * weights.codes({hidden * (first + i[1]) + i[2], k[0]});
      });
    });
  }

  /// A gate's part of such a product, at [sample, unit].
  static Expr part(Tensor product, int gate, const Exprs& at) {
    return product({at[0], gate, at[1]});
  }

  Expr input(int gate, const Exprs& at) const {
    return projected({time, at[0], hidden * gate + at[1]}) + biases({hidden * gate + at[1]});
  }
  Expr recurrent_bias(int gate, const Exprs& at) const {
    return biases({projected.dim(2) + hidden * gate + at[1]});
  }
  /// All that goes into a gate, if `product` starts at the first.
  Expr sum(Tensor product, int gate, const Exprs& at) const {
    return part(product, gate, at) + input(gate, at) + recurrent_bias(gate, at);
  }
  Expr activate(size_t which, Expr x) const {
    return activations[which](clip ? clamp(x, -*clip, *clip) : x);
  }
};

/// What LSTM, GRU and RNN have in common: their inputs, directions, layouts and lengths.
class Layer {
 public:
  /// From a cell and the state, which starts with the hidden one, to the next state.
  using Advance = std::function<Tensors(const Cell&, const Tensors& state)>;

  /// ONNX Runtime's quantized weights are transposed, and their scales are further inputs.
  enum class Weights : uint8_t { Floats, Codes };

  Layer(Node& node, int gates, const std::vector<std::string_view>& activations,
        Weights kind = Weights::Floats)
      : node_(node),
        is_quantized_(kind == Weights::Codes),
        is_batch_first_(node.opset() >= 14 && node.flag("layout")),
        backwards_(node.choice<std::vector<bool>>(
            "direction",
            {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        activations_(activations_of(node, activations, backwards_.size())) {
    const Tensor x = node.input(0, Elements::Float);
    ops::require_rank(x, 3);
    x_ = time_major(ops::in_accumulator_type(x));
    ops::require_rank(node.input(2), 3, "the recurrent weights");
    hidden_ = ops::shape_of(node.input(2))[is_quantized_ ? 1 : 2];
    if (node.has("hidden_size")) {
      const int64_t declared =
          std::clamp<int64_t>(node.integer("hidden_size"), -1, ir::kLargestSize);
      hidden_ =
          ops::require_equal(node.context(), hidden_, declared,
                             fmt::format("the recurrent weights {} must end in the hidden size, {}",
                                         ops::describe(node.input(2)), declared));
    }
    node.input(1);
    input_weights_ = weights({1, 8, 9}, hidden_ * gates, x_.dim(2), "the weights");
    weights_ = weights({2, 10, 11}, hidden_ * gates, hidden_, "the recurrent weights");
    biases_ = operand(3, {hidden_ * gates * 2}, "the biases");
    if (node.has("clip")) clip_ = node.real("clip");
    if (clip_ && !(*clip_ >= 0))
      fail<ModelError>("the attribute `clip` must not be negative, but is {}", *clip_);
    if (node.has_input(4)) lengths_ = checked_lengths(node.input(4, Elements::Integer));
  }

  Expr hidden() const { return hidden_; }

  /// An input with one part of this shape for each direction. Zeros if it is left out.
  Tensor operand(size_t position, const Shape& shape, std::string_view role) const {
    return shaped(position, ops::joined({backwards_.size()}, shape), role);
  }

  /// Every hidden state, and then the last of each of the `states` states.
  Tensors run(size_t states, const Advance& advance) const {
    Shape shape{backwards_.size(), x_.dim(1), hidden_};
    if (is_batch_first_) std::swap(shape[0], shape[1]);
    Tensors initial;
    for (size_t n = 0; n < states; ++n)
      initial.push_back(time_major(shaped(5 + n, shape, "the initial state")));
    std::vector<Tensors> parts(1 + states);
    for (int direction = 0; direction < std::ssize(backwards_); ++direction) {
      const Tensors results = run_direction(direction, initial, advance);
      for (size_t n = 0; n < results.size(); ++n) parts[n].push_back(results[n]);
    }
    Tensors results(1);
    if (node_.wants_output(0))
      results[0] = ops::move_axis(ops::stack(parts[0], 1), 2, is_batch_first_ ? 0 : 2);
    for (size_t n = 1; n <= states; ++n)
      results.push_back(ops::stack(parts[n], is_batch_first_ ? 1 : 0));
    return mapped(results, [&](Tensor y) {
      return y.defined() ? ops::astype(y, node_.input(0).dtype()) : y;
    });
  }

 private:
  Tensor time_major(Tensor x) const { return ops::move_axis(x, is_batch_first_ ? 1 : 0, 0); }

  Tensor shaped(size_t position, const Shape& shape, std::string_view role) const {
    if (!node_.has_input(position))
      return ops::full(node_.context(), shape, ir::literal(x_.dtype(), 0));
    ops::require_same_type({node_.input(0), node_.input(position)});
    ops::require_shape(node_.input(position), shape, role);
    return ops::astype(node_.input(position), x_.dtype());
  }

  /// Those of each direction.
  std::vector<ops::Quantized> weights(QuantizedPositions at, Expr units, Expr depth,
                                      std::string_view role) const {
    const Expr directions = backwards_.size();
    const auto by_direction = [&](Tensor parameter, Tensor) {
      if (!parameter.defined()) return parameter;
      ops::require_shape(parameter,
                         parameter.rank() < 2 ? Shape{directions} : Shape{directions, units},
                         "each scale and zero point");
      return parameter;
    };
    const ops::Quantized all = is_quantized_
                                   ? quantized_input(node_, at, by_direction)
                                   : ops::Quantized{operand(at.codes, {units, depth}, role)};
    if (is_quantized_) ops::require_shape(all.codes, {directions, depth, units}, role);
    return mapped(ops::axis_range(0, static_cast<int>(backwards_.size())), [&](int64_t direction) {
      const auto part = [&](Tensor x) { return x.defined() ? pick(x, 0, direction) : x; };
      return ops::Quantized{part(all.codes), part(all.scale), part(all.zero_point)};
    });
  }

  Tensor projected(const ops::Quantized& weights) const {
    return is_quantized_ ? quantized_product(x_, weights)
                         : ops::matmul(x_, ops::transpose(weights.codes, {1, 0}));
  }

  Tensor checked_lengths(Tensor given) const {
    ops::require_shape(given, {x_.dim(1)}, "the lengths");
    const Tensor lengths = ops::astype(given, DType::I64);
    const Expr fit = ir::reduce(node_.context(), ir::Op::And, lengths.shape(), [&](const Exprs& k) {
      return (0 <= lengths(k)) & (lengths(k) <= cast(DType::I64, x_.dim(0)));
    });
    node_.environment().sizes.require(ops::full(node_.context(), {}, fit)({}),
                                      "each length must be from 0 to the number of time steps");
    return lengths;
  }

  /// `fresh` for the samples that have this time step, and `otherwise` for the rest.
  Tensor where_running(Expr time, Tensor fresh, const ops::Formula& otherwise) const {
    if (!lengths_.defined()) return fresh;
    return compute(node_.context(), fresh.shape(), [&](const Exprs& i) {
      return select(cast(DType::I64, time) < lengths_({i[0]}), fresh(i), otherwise(i));
    });
  }

  Tensors run_direction(int direction, const Tensors& initial, const Advance& advance) const {
    const Expr steps = simplify(x_.dim(0));
    const size_t count = activations_.size() / backwards_.size();
    Cell cell{.hidden = hidden_,
              .projected = projected(input_weights_[direction]),
              .weights = weights_[direction],
              .biases = pick(biases_, 0, direction),
              .activations = std::span(activations_).subspan(direction * count, count),
              .clip = clip_,
              .direction = direction};
    const auto iterate = [&](Expr iteration, const Data& carried) {
      cell.time = backwards_[direction] ? steps - 1 - iteration : iteration;
      const Tensors state = mapped(carried, [](const Datum& datum) { return datum.tensor; });
      const Tensors next = advance(cell, state);
      Step step;
      for (size_t n = 0; n < next.size(); ++n)
        step.next.emplace_back(where_running(cell.time, next[n], state[n]));
      if (node_.wants_output(0))
        step.slices = {where_running(cell.time, next[0], [](const Exprs&) { return Expr(0.0); })};
      return step;
    };
    const Repeated repeated = repeat(
        node_.environment(),
        {steps, mapped(initial, [&](Tensor x) { return Datum(pick(x, 0, direction)); }), iterate});
    Tensors results(1);
    if (node_.wants_output(0))
      results[0] = backwards_[direction] ? ops::flip(repeated.stacks[0], 0) : repeated.stacks[0];
    for (const Datum& last : repeated.last) results.push_back(last.tensor);
    return results;
  }

  Node& node_;
  bool is_quantized_;
  bool is_batch_first_;
  std::vector<bool> backwards_;  ///< For each direction.
  std::vector<Activation> activations_;
  Tensor x_;
  Expr hidden_;
  std::vector<ops::Quantized> input_weights_;
  std::vector<ops::Quantized> weights_;
  Tensor biases_;
  Tensor lengths_;
  std::optional<double> clip_;
};

Tensor like(Tensor x, const ops::Formula& formula) {
  return compute(x.context(), x.shape(), formula);
}

Results rnn(Node& node) {
  return Layer(node, 1, {"Tanh"}).run(1, [](const Cell& cell, const Tensors& state) {
    const Tensor product = cell.recur(state[0], 0, 1);
    return Tensors{
        like(state[0], [&](const Exprs& i) { return cell.activate(0, cell.sum(product, 0, i)); })};
  });
}

Results gru(Node& node) {
  enum : uint8_t { kUpdate, kReset, kCandidate };
  const bool resets_product = node.integer("linear_before_reset", 0) != 0;
  return Layer(node, 3, {"Sigmoid", "Tanh"}).run(1, [&](const Cell& cell, const Tensors& state) {
    const Tensor h = state[0];
    const Tensor product = cell.recur(h, 0, resets_product ? 3 : 2);
    const auto gate = [&](int which, const Exprs& i) {
      return cell.activate(0, cell.sum(product, which, i));
    };
    Tensor of_reset;
    if (!resets_product) {
      of_reset = cell.recur(like(h, [&](const Exprs& i) { return gate(kReset, i) * h(i); }),
                            kCandidate, 1);
    }
    return Tensors{like(h, [&](const Exprs& i) {
      const Expr bias = cell.recurrent_bias(kCandidate, i);
      const Expr recalled = resets_product
                                ? gate(kReset, i) * (Cell::part(product, kCandidate, i) + bias)
                                : Cell::part(of_reset, 0, i) + bias;
      const Expr candidate = cell.activate(1, cell.input(kCandidate, i) + recalled);
      return (1.0 - gate(kUpdate, i)) * candidate + gate(kUpdate, i) * h(i);
    })};
  });
}

Results lstm_with(Node& node, Layer::Weights kind) {
  enum : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Layer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"}, kind);
  const bool is_coupled = node.flag("input_forget");
  const Tensor peepholes =
      node.has_input(7) ? layer.operand(7, {layer.hidden() * 3}, "the peepholes") : Tensor();
  return layer.run(2, [&](const Cell& cell, const Tensors& state) {
    const Tensor product = cell.recur(state[0], 0, 4);
    const auto gate = [&](int which, Tensor memory, const Exprs& i) {
      Expr sum = cell.sum(product, which, i);
      if (peepholes.defined())
        sum = sum + peepholes({cell.direction, cell.hidden * which + i[1]}) * memory(i);
      return cell.activate(0, sum);
    };
    const Tensor old = state[1];
    const Tensor memory = like(old, [&](const Exprs& i) {
      const Expr admitted = gate(kInput, old, i);
      const Expr kept = is_coupled ? 1.0 - admitted : gate(kForget, old, i);
      return kept * old(i) + admitted * cell.activate(1, cell.sum(product, kCandidate, i));
    });
    const Tensor h = like(state[0], [&](const Exprs& i) {
      return gate(kOutput, memory, i) * cell.activations[2](memory(i));
    });
    return Tensors{h, memory};
  });
}

Results lstm(Node& node) { return lstm_with(node, Layer::Weights::Floats); }

}  // namespace

Results dynamic_quantize_lstm(Node& node) {
  if (node.input(0).dtype() != DType::F32)
    fail<ModelError>("the input must be f32, but is {}", ops::describe(node.input(0)));
  return lstm_with(node, Layer::Weights::Codes);
}

Operators recurrent_operators() {
  return {{"RNN", rnn},
          {"GRU", gru},
          {"LSTM", lstm, "`clip` bounds the gates' inputs, and not the cell state."},
          {"LinearAttention",
           [](Node& node) { return linear_attention_of(node, standard_linear_heads(node)); },
           "Tokens are taken one at a time."}};
}

}  // namespace plait::onnx
