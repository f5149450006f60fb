// One compilation of a model, and the calls that it serves.
#pragma once

#include <optional>

#include "driver/call.hpp"
#include "driver/executable.hpp"

namespace plait::driver {

/// How a call's values reach the inputs of an imported graph, and how its outputs become values.
class Binding {
 public:
  /// `call` is the one that the graph was imported for, if any.
  Binding(const frontend::Imported& imported, const Parameters& parameters, const Call* call);

  /// Whether the graph suits the call, as far as that can be told without running it.
  bool serves(const Call& call) const;
  bool is_guard(int check) const;
  /// `runs` numbers the program's runs, for random operators.
  std::vector<Array> inputs(const Call& call, std::atomic<int64_t>& runs) const;
  std::vector<Value> outputs(std::vector<Array> arrays) const;

 private:
  struct Place {
    int parameter;
    int element;
    int axis = 0;
  };
  struct Layout {
    Value::Form form = Value::Form::Absent;
    /// Each array's type and rank.
    std::vector<std::pair<DType, size_t>> arrays;
  };

  void bind_inputs(const frontend::Imported& imported, const Parameters& parameters);

  std::vector<Layout> layouts_;  ///< By parameter.
  std::vector<std::pair<Place, int64_t>> fixed_sizes_;
  std::vector<std::pair<Place, Place>> equal_sizes_;
  std::vector<std::pair<int, Array>> assumed_values_;
  std::vector<int> guards_;
  std::vector<std::optional<Place>> inputs_;  ///< None for the count of runs.
  std::vector<frontend::Imported::Output> outputs_;
};

struct Variant {
  Variant(Binding binding, Artifact artifact, int threads, const ProgressCallback& progress)
      : binding(std::move(binding)), executable(std::move(artifact), threads, progress) {}

  Binding binding;
  Executable executable;
};

}  // namespace plait::driver
