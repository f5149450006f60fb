// A model's functions in their last form before code generation, and the atomic updates that each
// kind of machine has.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plait/plait.hpp"

namespace plait {

/// An atomic update, and how one implementation carries it out.
struct AtomicInfo {
  std::string implementation;  ///< "cpu", "cuda", "hip" or "opencl"
  std::string operation;       ///< "add", "sub", "mul", "min" or "max"
  DType dtype;
  /// "native", "negated add", "compare-and-swap", "compare-and-swap of a word" or "unsupported"
  std::string method;
  bool yields_previous = false;  ///< Of an update in a function.
};

/// A row for each implementation, operation and element type.
PLAIT_API std::vector<AtomicInfo> atomic_support();

struct FunctionInfo {
  struct Parameter {
    std::string name;
    std::string type;  ///< "f32*" is a pointer to f32, and "index" is a size.
  };

  std::string name;
  /// "mixed" (host code with kernels in it), "host", "device" or "shared" (called by kernels)
  std::string kind;
  std::vector<Parameter> parameters;
  /// A launch passes the arguments, and then an extent for each of these.
  std::vector<std::string> thread_axes;
  bool no_alias = true;
  std::vector<AtomicInfo> atomics;
  std::string text;
};

class PLAIT_API Lowered {
 public:
  /// At Stage::Scheduled there is one mixed function; at Stage::Lowered, the host and its kernels.
  explicit Lowered(const Model& model, Stage stage = Stage::Lowered, const Options& options = {});
  static Lowered from_json(std::string_view json);

  /// The mixed or host function comes first.
  std::vector<FunctionInfo> functions() const;
  std::string text() const;
  std::string to_json() const;
  /// The same, with every atomic update given another implementation.
  Lowered retargeted(std::string_view implementation) const;

  struct Impl;

 private:
  explicit Lowered(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace plait
