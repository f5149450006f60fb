// Choosing the parts of a graph that plait is to compile.
//
// It starts with every node whose operator plait has, and groups those into as few parts as it can.
// The importer itself then judges each part. A node that it refuses is left to ONNX Runtime, and
// the rest are grouped anew.
#pragma once

#include "provider/excerpt.hpp"

namespace plait::provider {

struct Partition {
  /// No path leaves a part and comes back to it, so each can run as one node.
  std::vector<std::vector<Ort::ConstNode>> parts;
  /// For each of the other nodes, a line that says why it is in no part.
  std::vector<std::string> refusals;
};

/// Whether If, Loop and Scan may be in a part, or only what is inside them.
enum class ControlFlow : uint8_t { Taken, Left };

/// The body of a node that will be taken whole has no parts of its own.
Partition partition(Ort::ConstGraph graph, ControlFlow control_flow);

}  // namespace plait::provider
