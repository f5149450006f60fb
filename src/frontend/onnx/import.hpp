// From an ONNX file to a graph.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/weights.hpp"
#include "ir/graph.hpp"
#include "plait/error.hpp"
#include "plait/labels.hpp"
#include "plait/value.hpp"

namespace plait::onnx {

struct ExternalData;

/// A serialised model. The graph's constants point into it.
struct Source {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::string path;                        ///< For messages; empty if it did not come from a file.
  std::vector<std::string> extra_outputs;  ///< Tensors that are to follow the model's own outputs.
  std::shared_ptr<const ExternalData> external;  ///< Null if it did not come from a file.
  frontend::Weights weights;
};

/// What a model declares, found without importing its nodes.
struct Signature {
  std::vector<TensorInfo> inputs;
  /// The inputs that have an initializer, and so may be left out.
  std::vector<TensorInfo> defaults;
  std::vector<TensorInfo> outputs;
  NamedLabels labels;
};
Signature signature_of(const Source& source, const std::map<std::string, int64_t>& dims = {});

/// The structure of the graph depends on something that only a call can tell. The message says
/// what.
class NeedsCall : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};

struct ImportOptions {
  std::map<std::string, int64_t> dims;
  uint64_t seed = 0;
  /// A call to specialise on, as far as that is needed. Its names are all the model's.
  const NamedValues* call = nullptr;
  /// Typical values of named sizes, for costs. The others are guessed from the graph.
  std::map<std::string, int64_t> hints;
};

/// A graph, how its tensors stand for the model's values, and which calls it serves.
struct Imported {
  ir::Graph graph;

  struct Input {
    /// Empty for the count of the program's runs and the salt of its seed, which random operators
    /// read.
    std::string name;
    int element = 0;  ///< Of a sequence.
  };
  /// One for each of the graph's inputs.
  std::vector<Input> inputs;

  struct Output {
    std::string name;
    Value::Form form = Value::Form::Tensor;
    int tensors = 1;  ///< How many of the graph's outputs it takes, in order.
    /// A sequence whose length is known only after a run: all its elements in one vector, then
    /// their shapes as i64[length, rank]. A tensor whose rank varies is one of length 1.
    bool is_packed = false;
  };
  std::vector<Output> outputs;

  // A call is served if it gives the same names as the one that the graph was made for, in the same
  // forms, lengths and ranks; has equal sizes wherever the graph's inputs have one symbol; has
  // these elements; and passes these checks, which concern the inputs' sizes alone.

  std::map<std::string, Array> assumed_values;
  /// Numbers from Context::add_check. If one fails, the call is not wrong: it needs another graph.
  std::vector<int> guards;
};

/// Sizes that share a name are one symbol, unless they differ in `options.call`. What is wrong only
/// with the values that the call gives is an InputError.
Imported import_variant(const Source& source, const ImportOptions& options);

}  // namespace plait::onnx
