// When the outputs of a program, or of a loop's body, may lie over its inputs.
#pragma once

#include <vector>

#include "ir/schedule.hpp"

namespace plait::lower {

/// Times are positions among the region's steps. An output may overlap, in any way, an input
/// whose last read comes before its first write.
struct Overlaps {
  struct Output {
    int first_write = 0;
    /// The inputs whose very memory it may also have: its first step is the last to read them, and
    /// reads each element only to write that same one.
    std::vector<int> takes_over;
    /// The one of those in whose memory its first step has nothing to do; or -1.
    int base = -1;
  };

  std::vector<int> last_reads;  ///< By input. -1 if nothing reads it.
  std::vector<Output> outputs;
};

Overlaps overlaps_of(const ir::Region& region, const ir::Schedule& schedule);

}  // namespace plait::lower
