// One compilation of a model, and the calls that it serves.
#pragma once

#include <functional>
#include <optional>

#include "codegen/llvm/codegen.hpp"
#include "driver/compile/artifact.hpp"
#include "driver/program/call.hpp"
#include "runtime/model/variant.hpp"

namespace plait::driver {

/// A variant as it is stored.
struct Compiled {
  std::string binding;  ///< The tables of a runtime::Binding.
  Artifact artifact;
  std::string cache_name;  ///< Empty unless the cache has it in a file of its own.
};

/// Whether a valid call keeps a binding's terms. Only a run tells whether its guards hold.
bool keeps_terms(const Call& call, const std::string& binding);
bool has_guards(const std::string& binding);

/// Empty if its GPU is here, and takes its binaries or has a compiler.
std::string why_cannot_run(const DeviceKernels& kernels);

/// And as it runs.
class Variant {
 public:
  /// Something other than machine code that computes a graph's outputs from the host's arrays.
  using Function = std::function<NkiOutcome(const std::vector<Array>& inputs)>;

  /// If the artifact's processor or device is missing, it is a run that fails.
  explicit Variant(Compiled compiled, const ProgressCallback& progress = {});
  Variant(Compiled compiled, Function function);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;

  const Manifest& manifest() const { return compiled_.artifact.manifest; }
  const std::string& cache_name() const { return compiled_.cache_name; }
  void set_cache_name(std::string name) { compiled_.cache_name = std::move(name); }
  runtime::Variant& loaded() const { return loaded_; }
  /// What it was made from, with its binaries.
  Compiled compiled() const;
  /// Gives a copy of what it was made from the binaries that a GPU's compiler has built, if any.
  void add_binaries_to(Compiled& copy) const;

 private:
  void load_code(const ProgressCallback& progress);
  void load_function(Function function);
  void call_function(plait_call& call) const;

  /// Without the bytes of its weights, if those are on a device.
  Compiled compiled_;
  std::string code_tables_;
  std::string why_it_cannot_run_;
  std::optional<codegen::LoadedCode> code_;
  Function function_;
  mutable runtime::Variant loaded_{runtime::Tables<runtime::Binding>(compiled_.binding.data()),
                                   runtime::Tables<runtime::Code>(code_tables_.data())};
};

}  // namespace plait::driver
