// What things cost on one core, in cycles, for the cost model. Only their proportions matter.
#pragma once

namespace plait::target {

struct Cycles {
  // Starting things.
  double kernel;
  double parallel_launch;
  double task;
  double stage;  ///< In each tile.
  double row;    ///< A run of a stage's last dimension.
  /// The share of a task by which one thread is expected to finish after the others.
  double straggle;

  // Moving bytes.
  double l2_byte;
  double streamed_byte;  ///< From L2, with no arithmetic to hide it.
  double shared_byte;    ///< From or to the cache that the cores share.
  double shared_run;     ///< Before the prefetcher catches on to a contiguous run.
  double reread_byte;    ///< From the shared cache, where arithmetic hides most of the wait.
  double memory_byte;    ///< More, for a tensor too large for the shared cache.
  /// So many cores use up the memory's bandwidth.
  double saturating_threads;
  /// The share of its kernels' time that it is worth to be rid of a tensor that takes far more
  /// memory than all that a run must hold.
  double excess_memory;

  // Maps, for each vector; and then for each element that is not read in vectors.
  double store;
  double operation;
  double transposed_element;
  double gathered_element;

  // Reductions, for each vector.
  double fold_result;
  double fold_operation;

  // Register tiles.
  double load;
  double sum_stored;  ///< To clear a vector of sums and store it.
  double lane_added;  ///< To add one of a column's lanes to the others.
  /// To copy an element into a panel.
  double packed_element;
  /// More for each term than in a tile, where the operand is read as it lies: with its columns
  /// contiguous, or else its depth.
  double term_along_columns;
  double term_along_depth;
  /// For each vector that goes into or out of Winograd's transforms.
  double transformed_vector;
  /// To scale and test a paired product's operand.
  double scaled_element;
  double scaled_row;
};

/// Every processor has these so far.
Cycles typical_cycles();

}  // namespace plait::target
