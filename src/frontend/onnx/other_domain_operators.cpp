// The optimizers of ai.onnx.preview.training.
#include "base/error.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

/// One element of an optimizer's step.
struct Step {
  Expr rate;
  Expr count;  ///< Of the steps so far, as a float.
  Expr x;
  Expr gradient;  ///< With that of the regularisation.
  Exprs state;
};

/// The inputs are the rate, the count, then every tensor, every gradient, and so on for each of the
/// `states`. `update` gives the new tensor and states, and the outputs are grouped likewise.
Tensors optimize(Node& node, size_t states, double norm_coefficient,
                 const std::function<Exprs(const Step&)>& update) {
  const Expr rate = ops::item(node.input(0, Elements::Float), "the learning rate");
  const Expr count = ops::item(node.input(1, Elements::Integer), "the update count");
  const size_t given = node.input_count() - 2;
  if (given == 0 || given % (states + 2) != 0) {
    fail<ModelError>("after the first two inputs it needs {} for each tensor, but has {} in all",
                     states + 2, given);
  }
  const size_t tensors = given / (states + 2);
  Tensors results((states + 1) * tensors);
  for (size_t n = 0; n < tensors; ++n) {
    Tensors operands;
    for (size_t position = n; position < given; position += tensors)
      operands.push_back(node.input(2 + position, Elements::Float));
    ops::require_same_type(operands);
    for (size_t part = 0; part <= states; ++part) {
      results[part * tensors + n] = ops::map(operands, [&](const Exprs& e) {
        return update({ops::same_type(e[0], rate), ops::same_type(e[0], count), e[0],
                       e[0] * norm_coefficient + e[1], ops::drop(e, 2)})[part];
      });
    }
  }
  return results;
}

Results adagrad(Node& node) {
  const double decay = node.real("decay_factor", 0);
  const double epsilon = node.real("epsilon", 1e-6f);
  return optimize(node, 1, node.real("norm_coefficient", 0), [&](const Step& step) {
    const Expr squares = step.state[0] + step.gradient * step.gradient;
    const Expr rate = step.rate / (step.count * decay + 1.0);
    return Exprs{step.x - rate * step.gradient / (sqrt(squares) + epsilon), squares};
  });
}

Results adam(Node& node) {
  const double alpha = node.real("alpha", 0.9f);
  const double beta = node.real("beta", 0.999f);
  const double epsilon = node.real("epsilon", 1e-6f);
  const double shrink = node.real("norm_coefficient_post", 0);
  return optimize(node, 2, node.real("norm_coefficient", 0), [&](const Step& step) {
    const Expr mean = step.state[0] * alpha + step.gradient * (1 - alpha);
    const Expr squares = step.state[1] * beta + step.gradient * step.gradient * (1 - beta);
    const auto warmth = [&](double decay) {
      return 1.0 - ops::power(ops::same_type(step.x, decay), step.count);
    };
    const Expr rate =
        select(step.count > 0.0, step.rate * sqrt(warmth(beta)) / warmth(alpha), step.rate);
    return Exprs{(step.x - rate * mean / (sqrt(squares) + epsilon)) * (1 - shrink), mean, squares};
  });
}

Results momentum(Node& node) {
  const double alpha = node.real("alpha");
  const double beta = node.real("beta");
  const bool looks_ahead = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return optimize(node, 1, node.real("norm_coefficient"), [&](const Step& step) {
    const Expr velocity =
        step.state[0] * alpha + select(step.count > 0.0, step.gradient * beta, step.gradient);
    const Expr direction = looks_ahead ? step.gradient + velocity * alpha : velocity;
    return Exprs{step.x - step.rate * direction, velocity};
  });
}

}  // namespace

Operators other_domain_operators() {
  constexpr std::string_view kTraining = "ai.onnx.preview.training";
  return {
      {"Adagrad", adagrad, {}, kTraining},
      {"Adam", adam, {}, kTraining},
      {"Momentum", momentum, {}, kTraining},
  };
}

}  // namespace plait::onnx
