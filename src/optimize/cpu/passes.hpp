// Graph to graph, for a CPU.
#pragma once

#include "ir/contraction.hpp"
#include "optimize/optimize.hpp"

namespace plait::optimize {

/// The fastest dot product whose types hold the operands, if there is one.
const target::ProductInstruction* dot_for(const ir::Contraction& c, const target::Cpu& cpu);

Passes cpu_passes();

/// Whether the processor gains by quantizing operands, and the policy allows it.
bool quantizes(const target::Cpu& cpu);
/// If so, quantizes by blocks those that the model lets it.
ir::Graph quantize_operands(const ir::Graph& graph, const target::Cpu& cpu);
/// Looks up the 8-bit codes that are a costly function of one other code.
ir::Graph tabulate_codes(const ir::Graph& graph);
/// Gives sums over 3 x 3 windows Winograd's algorithm as a guarded shortcut, where that is faster
/// and the weights allow it, unless the policy is exact.
ir::Graph use_winograd(const ir::Graph& graph, const target::Cpu& cpu);
/// Sums each tap of a dilated window only where it falls inside the image, if much is padding.
ir::Graph skip_padded_taps(const ir::Graph& graph);
/// Gives attention the range of keys that a mask of numbers leaves it, wherever that is exact.
ir::Graph find_bands(const ir::Graph& graph);
/// Fills the vectors of a convolution with few output channels, with its phases and its taps. It
/// comes after axes are split.
ir::Graph join_columns(const ir::Graph& graph, const target::Cpu& cpu);
/// As `choose_layouts`, but for samplers, pads and transposed convolutions.
ir::Graph choose_cpu_layouts(const ir::Graph& graph, const target::Cpu& cpu);
/// Where a long reduction has too few results to share among the threads, folds parts of it first.
/// It comes after layouts are chosen.
ir::Graph split_reductions(const ir::Graph& graph, const target::Cpu& cpu);
/// Rearranges the operands of contractions into panels, and other constants to suit their readers.
ir::Graph pack_operands(const ir::Graph& graph, const target::Cpu& cpu);

}  // namespace plait::optimize
