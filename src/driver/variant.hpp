// One compilation of a model, and the calls that it serves.
#pragma once

#include <optional>

#include "driver/call.hpp"
#include "driver/executable.hpp"

namespace plait::driver {

/// How a call's values reach the inputs of an imported graph, and how its outputs become values.
struct Binding {
  Binding() = default;
  /// `call` is the one that the graph was imported for, if any.
  Binding(const frontend::Imported& imported, const Parameters& parameters, const Call* call);

  /// Whether the graph suits the call, as far as that can be told without running it.
  bool serves(const Call& call) const;
  bool is_guard(int check) const;
  /// For random operators, `runs` numbers the program's runs, and `salt` varies its seed.
  std::vector<Array> inputs(const Call& call, std::atomic<int64_t>& runs, uint64_t salt = 0) const;
  std::vector<Value> outputs(std::vector<Array> arrays) const;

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

  std::vector<Layout> layouts;  ///< By parameter.
  std::vector<std::pair<Place, int64_t>> fixed_sizes;
  std::vector<std::pair<Place, Place>> equal_sizes;
  std::vector<std::pair<int, Array>> assumed_values;
  std::vector<int> guards;
  /// Of each of the graph's inputs. None for the random state.
  std::vector<std::optional<Place>> sources;
  std::vector<frontend::Imported::Output> results;

 private:
  void bind_inputs(const frontend::Imported& imported, const Parameters& parameters);
};

/// A variant as it is stored.
struct Compiled {
  Binding binding;
  Artifact artifact;
  std::string cache_name;  ///< Empty unless the cache has it in a file of its own.
};

/// And as it runs.
struct Variant {
  Variant(Compiled compiled, int threads, const ProgressCallback& progress)
      : binding(std::move(compiled.binding)),
        executable(std::move(compiled.artifact), threads, progress),
        cache_name(std::move(compiled.cache_name)) {}

  Compiled compiled() const { return {binding, executable.artifact(), cache_name}; }

  Binding binding;
  Executable executable;
  std::string cache_name;
};

}  // namespace plait::driver
