// Graph to graph. Every pass keeps the inputs, and the outputs' values.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// A step in a machine's list.
struct Pass {
  std::string_view name;
  ir::Graph (*run)(const ir::Graph& graph, const target::Target& target);
};
using Passes = std::span<const Pass>;

/// Runs the passes in order; and then likewise in the bodies of branches and loops.
ir::Graph optimize(ir::Graph graph, const target::Target& target, Passes passes);

/// A pass that needs nothing of the target.
template <ir::Graph (*rewrite)(const ir::Graph&)>
ir::Graph anywhere(const ir::Graph& graph, const target::Target& /*target*/) {
  return rewrite(graph);
}

// The passes that machines share.

/// Which products a machine takes in 16 bits.
struct Narrowing {
  /// For those of f32 tensors.
  target::Precision precision = target::Precision::Full;
  /// The narrow types that it has matrix instructions for. Products of these keep their type.
  std::vector<DType> native;
  /// Whether other readers of a narrow operand take it narrow too, which saves storing it in f32.
  bool shares_operands = false;
  /// Whether an operand that may be quantized has been. Its product then needs no other rounding.
  bool spares_quantized = false;
};
/// As ir::widen; but the operands of sums of products are rounded.
ir::Graph widen_and_round(const ir::Graph& graph, const Narrowing& narrowing);
/// Likewise, and makes each tensor its own meaning, by which `check` compares what becomes of it.
ir::Graph widen_and_label(const ir::Graph& graph, const Narrowing& narrowing);

/// Applies the facts, drops axes of size 1, merges equal tensors, and gives each reduction a tensor
/// of its own. The later passes keep that form.
ir::Graph normalize(const ir::Graph& graph);
/// Sees to it that a sum takes another node's products rounded, wherever those end up being
/// computed.
ir::Graph keep_products_apart(const ir::Graph& graph);
/// What a machine's fastest product of integers takes. `b` is for the weights.
struct IntegerOperands {
  DType a, b;
};
/// Brings contractions of quantized tensors into that form. Scales move out of their sums, unless
/// the policy is exact. It takes and keeps the normal form.
ir::Graph use_integers(const ir::Graph& graph, IntegerOperands dot, const target::Policy& policy);
/// Whether a padded operand takes in the formula of what it pads, or stays a mere guarded read.
enum class Pads : uint8_t { Filled, Kept };
/// Substitutes formulas into their readers where that repeats little work.
ir::Graph inline_maps(const ir::Graph& graph, Pads pads = Pads::Filled);
/// What keeps a deferred normalisation from overflowing: a guarded shortcut's test, or a scale.
enum class Overflow : uint8_t { Tested, Scaled };
/// Where a softmax weights a sum, divides the sum rather than each weight, unless the policy is
/// exact.
ir::Graph divide_after_sums(const ir::Graph& graph, const target::Policy& policy,
                            Overflow overflow);
/// Splits an axis that subscripts divide, so that they become linear, and drops any that a formula
/// ignores.
ir::Graph split_axes(const ir::Graph& graph);
/// Orders each tensor's axes so that the last one is contiguous in what it reads.
ir::Graph choose_layouts(const ir::Graph& graph);
/// Reductions read through pads, and products through widening casts and scalings too.
ir::Graph read_through_operands(const ir::Graph& graph);
/// Evaluates the constant tensors that are too small to be worth a kernel.
ir::Graph fold_small_constants(const ir::Graph& graph);

/// A graph, divided into what depends on its inputs and what does not.
struct Separated {
  /// Reads its constants as `weights`. Each output is a Compute tensor of its own.
  ir::Graph main;
  /// What each of those stands for: a Constant, or a formula of them.
  std::vector<ir::Tensor> constants;
};
Separated separate_weights(const ir::Graph& graph);

/// A graph that computes some of those formulas, and the arrays for its inputs.
struct Preparation {
  ir::Graph graph;
  std::vector<Array> sources;
};
Preparation preparation_of(const ir::Graph& graph, const std::vector<ir::Tensor>& formulas);

}  // namespace plait::optimize
