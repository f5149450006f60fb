// What a model holds, found without importing it, and so also for one that cannot be compiled.
#pragma once

#include "plait/plait.hpp"

namespace plait {

struct Inspection {
  struct Port {
    std::string name;
    /// As printable text, since plait may lack it: "f32[batch, 3]", "string[n]".
    std::string type;
    bool has_default = false;
    bool is_supported = true;
  };
  struct Opset {
    std::string domain;  ///< Empty for ONNX's own.
    int64_t version = 0;
    bool is_supported = true;
  };
  struct Operator {
    std::string domain;
    std::string name;
    /// With those in branches and loops. A function's are counted once, however often it is called.
    int nodes = 0;
    /// A supported one may still have limits, which `operators()` gives.
    bool is_supported = true;
  };
  /// The initializers and constants of one element type.
  struct Weights {
    std::string type;
    int64_t tensors = 0;
    double elements = 0;
    double bytes = 0;  ///< 0 if plait lacks the type.
  };
  struct DataFile {
    std::string location;
    std::string fault;  ///< Why it cannot be read; empty if it can.
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // A kernel has none of the rest.
  std::vector<Opset> opsets;
  std::vector<Operator> operators;  ///< By domain and name.
  std::vector<Weights> weights;
  std::vector<DataFile> external_data;
};

PLAIT_API Inspection inspect(const Model& model);

}  // namespace plait
