// The compiler: load a model, compile it, run the program.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "plait/array.hpp"
#include "plait/error.hpp"
#include "plait/export.hpp"
#include "plait/value.hpp"

namespace plait {

PLAIT_API std::string_view version();

struct KernelInfo {
  std::string name;                  ///< Launches of identical kernels share one.
  std::string source;                ///< The kernel's loops, as text.
  std::vector<std::string> origins;  ///< The names of the model's nodes that it computes.
};

struct Progress {
  std::string_view stage;
  int done = 0;
  int total = 0;  ///< 0 when the stage has no countable steps.
};

struct Options {
  std::string target = "cpu";
  int threads = 0;                      ///< 0: as many as affinity and the cgroup quota allow.
  std::map<std::string, int64_t> dims;  ///< Named sizes to pin.
  bool exact = false;                   ///< Forbids the rewrites that approximate.
  /// Called on the compiling thread as work advances. An exception from it abandons the compile.
  std::function<void(const Progress&)> progress;
};

/// A model file, read but not yet compiled.
class PLAIT_API Model {
 public:
  static Model load(const std::string& path);
  /// A serialised ONNX model. It cannot refer to external data.
  static Model from_bytes(std::string bytes);

  struct Impl;
  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

using NamedArrays = std::map<std::string, Array, std::less<>>;

/// A compiled model. Any number of threads may run it at once.
class PLAIT_API Program {
 public:
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// In launch order.
  const std::vector<KernelInfo>& kernels() const;
  int threads() const;

  /// The outputs, in the model's order. Each owns its memory.
  std::vector<Array> run(const NamedArrays& inputs) const;
  /// Likewise, with the inputs in the model's order.
  std::vector<Array> run(const std::vector<Array>& inputs) const;
  /// Runs once, and returns the seconds that each of `kernels()` took.
  std::vector<double> profile(const NamedArrays& inputs) const;

  struct Impl;
  explicit Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

PLAIT_API Program compile(const Model& model, const Options& options = {});

enum class Stage : uint8_t { Graph, Optimized, Fused, Scheduled, Lowered, Source, Assembly };

/// The model as text, in the form that it has after one stage of compiling.
PLAIT_API std::string explain(const Model& model, Stage stage, const Options& options = {});

/// One tensor of a compiled program, beside the reference evaluator's value for it.
struct Comparison {
  std::string tensor;
  std::string kernel;  ///< The kernel that wrote it.
  double error = 0;    ///< Relative L2; infinite if NaNs or infinities are in different places.
  bool matches = true;
};

/// Compiles and runs the model, and compares what each kernel writes with the reference evaluator's
/// value for the unoptimized graph. The results are in launch order. Integers must be equal.
PLAIT_API std::vector<Comparison> check(const Model& model, const NamedArrays& inputs,
                                        const Options& options = {}, double tolerance = 1e-4);

/// The model's inputs, found without compiling it.
PLAIT_API std::vector<TensorInfo> inputs_of(const Model& model);

struct TargetInfo {
  std::string name;
  std::string description;
  bool compiles = false;
  bool runs = false;
  std::string reason;  ///< Why it does not compile or run here.
};

PLAIT_API std::vector<TargetInfo> targets();

}  // namespace plait
