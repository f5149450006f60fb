// Unless it names a measurement, a figure is an estimate for a server core of about 3 GHz, by the
// reasoning beside it. They were set on a Zen 3, and none has been checked on an AArch64 core.
#include "target/cpu/cycles.hpp"

namespace plait::target {

Cycles typical_cycles() {
  return {
      .kernel = 150,            // A call through the runtime, with its arguments.
      .parallel_launch = 2500,  // About a microsecond, to reach spinning workers and hear back.
      .task = 80,               // An atomic claim, and the divisions that find its tile.
      .stage = 40,              // Its bounds, and a mispredicted exit from its loops.
      .row = 2,                 // Its addresses and its tail.
      .straggle = 0.08,         // Small: it only breaks ties, in favour of more tasks.

      .l2_byte = 0.008,  // A quarter of the 1/32 that a byte takes: arithmetic hides the rest.
      .streamed_byte = 1. / 32,  // An LSTM of 128 units takes 2.2 us a step on a Zen 5.
      .shared_byte = 0.07,       // 14 bytes in a cycle.
      .shared_run = 30,          // Most of one access's latency.
      .reread_byte = 0.02,       // As for L2, about a quarter.
      .memory_byte = 0.1,        // 6 bytes in a cycle in all, or 18 GB/s for one core.
      .saturating_threads = 8,
      // A judgement. It covers the model's rating of the steps that join attention's parts, which
      // is up to a fifth above their time apart.
      .excess_memory = 0.4,

      .store = 0.5,  // Two vector instructions start in a cycle.
      .operation = 0.5,
      .transposed_element = 0.4,  // A block's shuffles, and its short runs.
      .gathered_element = 1,      // A load and an insertion.

      .fold_result = 2,
      .fold_operation = 0.2,  // Less than a map's: loads and additions go to ports of their own.

      .load = 0.5,        // Two start in a cycle.
      .sum_stored = 4,    // The last multiply-add's latency.
      .lane_added = 0.5,  // A shuffle or an addition.
      // Measured on a Zen 5, taken as 3 GHz, with 1 to 32 rows against 256 and 2,048 keys or values
      // of 64 elements. Packing began to pay after 4 rows of keys, and after 12 or more of values.
      .packed_element = 0.2,
      .term_along_columns = 0.016,
      .term_along_depth = 0.048,
      .transformed_vector = 8,  // Its loads, its additions and its store, along both axes.
      .scaled_element = 0.15,   // Two loads, a store and five operations for a vector.
      .scaled_row = 60,         // Two sums across lanes, a division and a root, one after another.
  };
}

}  // namespace plait::target
