// The compiler: load or build a model, compile it, run the program.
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
  std::string source;                ///< The kernel's loops; for a GPU, in its language.
  std::vector<std::string> origins;  ///< The names of the model's nodes that it computes.
};

struct Progress {
  std::string_view stage;
  int done = 0;
  int total = 0;  ///< 0 when the stage has no countable steps.
};

/// Called on the compiling thread as work advances. An exception from it abandons the compile.
using ProgressCallback = std::function<void(const Progress&)>;

struct Options {
  std::string target = "cpu";
  int threads = 0;                      ///< 0: as many as affinity and the cgroup quota allow.
  std::map<std::string, int64_t> dims;  ///< Named sizes to pin.
  bool exact = false;                   ///< Leaves out the guarded shortcuts.
  uint64_t seed = 0;                    ///< For random operators that have none of their own.
  bool deterministic = true;            ///< If not, threads may update floats in any order.
  ProgressCallback progress;            ///< Not kept after the function that takes it returns.
  /// What an f32 model's contractions round their operands to: "f32", "tf32", "f16" or "bf16".
  std::string precision = "f32";
  /// Tensors of the model, by name, that are to follow its own outputs.
  std::vector<std::string> extra_outputs;
  /// Whether `compile` uses the compile cache, in PLAIT_CACHE_DIR or the user's cache folder.
  /// By default it does, unless that would put on disk weights that were given in memory.
  std::optional<bool> cache;
  /// Typical values of named sizes. They bear only on speed: every size is still served.
  std::map<std::string, int64_t> hints;
  /// Outputs to cut down to the last position on their last axis but one. What only the other rows
  /// need is not computed.
  std::vector<std::string> last_row_only;
  /// Inputs and outputs of f32 that are to have the type of `precision`, which is f16 or bf16.
  std::vector<std::string> narrowed;
};

using NamedArrays = std::map<std::string, Array, std::less<>>;

/// A model, read or built but not yet compiled.
class PLAIT_API Model {
 public:
  /// By its extension: `.plait` is the kernel language, `.json` plait's own, and any other ONNX.
  static Model load(const std::string& path);
  /// A serialised ONNX model. It cannot refer to external data.
  static Model from_bytes(std::string bytes);

  /// The same model with a copy of each array as a constant, in place of the initializer, constant
  /// or input of that name. It must have that one's type and shape.
  Model with_weights(const NamedArrays& weights) const;

  struct Impl;
  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// A compiled model. Any number of threads may run it at once.
///
/// One compilation serves every batch and sequence length. A call that changes the graph's
/// structure (other axes, ranks or sequence lengths, a default overridden) compiles a variant, of
/// which the most recently used few are kept. All are of the model as it was loaded.
class PLAIT_API Program {
 public:
  const std::vector<TensorInfo>& inputs() const;
  /// Further inputs, which have an initializer and so may be left out.
  const std::vector<TensorInfo>& defaults() const;
  /// As the model declares them, if compiling had to wait for a call.
  const std::vector<TensorInfo>& outputs() const;
  /// Those of the variant that ran last, in launch order. None while compiling waits for a call.
  std::vector<KernelInfo> kernels() const;
  const std::string& target() const;
  int threads() const;
  /// How many times the model has been compiled so far.
  int compilations() const;
  /// How many of those times the compile cache had the result.
  int cache_hits() const;

  /// The outputs, in the model's order. Each owns its memory. An optional input may be left out.
  std::vector<Value> run(const NamedValues& inputs, const ProgressCallback& progress = {}) const;
  /// Likewise, for a model that takes and gives only tensors.
  std::vector<Array> run(const NamedArrays& inputs) const;
  /// Likewise, with the inputs in the model's order.
  std::vector<Array> run(const std::vector<Array>& inputs) const;
  /// Likewise, but the outputs that `out` names go into those arrays, which are returned for them.
  ///
  /// An array may be an input's own memory: a scatter into that input then writes only what
  /// changes. One of the wrong type or shape is an InputError, before anything is written.
  std::vector<Value> run(const NamedValues& inputs, const NamedArrays& out,
                         const ProgressCallback& progress = {}) const;
  std::vector<Array> run(const NamedArrays& inputs, const NamedArrays& out) const;
  /// Runs once, and returns the seconds that each of `kernels()` took.
  std::vector<double> profile(const NamedValues& inputs,
                              const ProgressCallback& progress = {}) const;
  std::vector<double> profile(const NamedArrays& inputs) const;

  struct Impl;
  explicit Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// If the graph's structure depends on the inputs, compiling waits for the first call. A program
/// for a named architecture that this machine lacks can be saved, and fails only when it is run.
PLAIT_API Program compile(const Model& model, const Options& options = {});

enum class Stage : uint8_t { Graph, Optimized, Fused, Scheduled, Lowered, Source, Assembly };

/// The model as text, in the form that it has after one stage of compiling.
PLAIT_API std::string explain(const Model& model, Stage stage, const Options& options = {});
/// Likewise, for the variant that serves these inputs.
PLAIT_API std::string explain(const Model& model, const NamedValues& inputs, Stage stage,
                              const Options& options = {});

struct SourceFile {
  std::string name;
  std::string text;
};

/// The generated code, as files that LLVM's or the GPU vendor's own tools accept.
PLAIT_API std::vector<SourceFile> emit(const Model& model, const Options& options = {});
/// Likewise, for the variant that serves these inputs.
PLAIT_API std::vector<SourceFile> emit(const Model& model, const NamedValues& inputs,
                                       const Options& options = {});

/// One tensor of a compiled program, beside the reference evaluator's value for it.
struct Comparison {
  std::string tensor;
  std::string kernel;  ///< The kernel that computes it.
  double error = 0;    ///< Relative L2; infinite if NaNs or infinities are in different places.
  bool matches = true;
};

/// Compiles and runs the model, and compares what each kernel writes with the reference evaluator's
/// value for the unoptimized graph. The results are in launch order. Integers must be equal.
/// Before the first that differs come the named tensors that were fused into its kernel.
PLAIT_API std::vector<Comparison> check(const Model& model, const NamedArrays& inputs,
                                        const Options& options = {}, double tolerance = 1e-4);
PLAIT_API std::vector<Comparison> check(const Model& model, const NamedValues& inputs,
                                        const Options& options = {}, double tolerance = 1e-4);

/// The model's inputs, found without compiling it.
PLAIT_API std::vector<TensorInfo> inputs_of(const Model& model);
/// Likewise those that have an initializer.
PLAIT_API std::vector<TensorInfo> defaults_of(const Model& model);
/// Likewise its outputs, as it declares them.
PLAIT_API std::vector<TensorInfo> outputs_of(const Model& model);

struct OperatorInfo {
  std::string name;
  std::string domain;  ///< Empty for ONNX's own.
  std::string note;    ///< Its limits, if it has any.
};

/// The ONNX operators that can be imported, by domain and name.
PLAIT_API std::vector<OperatorInfo> operators();

struct TargetInfo {
  std::string name;
  std::string description;
  bool compiles = false;
  bool runs = false;
  std::string reason;  ///< Why it does not compile or run here.
};

PLAIT_API std::vector<TargetInfo> targets();

}  // namespace plait

// Last, since it needs all the above.
#include "plait/builder.hpp"
