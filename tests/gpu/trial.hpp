// Kernels built by hand, and run: emulated for CUDA and HIP, and on the first device for OpenCL.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/c_family/source.hpp"
#include "ir/function.hpp"
#include "target/gpu.hpp"

namespace plait::harness {

/// Also "opencl", for the first device.
target::Gpu gpu_named(const std::string& name);

class Trial {
 public:
  using Body = std::function<ir::Block(ir::Expr group, ir::Expr thread)>;

  explicit Trial(target::Gpu gpu) : gpu_(std::move(gpu)) {}
  explicit Trial(const std::string& gpu) : Trial(gpu_named(gpu)) {}
  const target::Gpu& gpu() const { return gpu_; }
  ir::Context& context() const { return *context_; }

  /// An argument that points at the array, which a run reads and writes.
  ir::Expr pointer(const Array& array);
  /// An argument with the value of a literal. An index is a size symbol, unless it is negative.
  ir::Expr scalar(ir::Expr value, const std::string& name = "n");
  /// Adds an allocation to the block.
  ir::Expr allocate(ir::Block& block, DType dtype, int count, ir::Allocate::Memory memory) const;
  void add_kernel(ir::Expr groups, int threads, const Body& body);

  /// The prelude and all the kernels.
  std::string text() const;
  /// Launch::reach, of each kernel.
  std::vector<int64_t> reaches() const;
  /// Runs each kernel in turn, with 64-bit indices if any needs them, and returns the status.
  /// Throws a std::runtime_error if the emulation finds fault.
  std::array<int64_t, 4> run() const;
  /// What the vendor's own compiler has against the text; nothing if it compiles.
  std::string vendor_errors() const;

 private:
  ir::Module module() const;
  int64_t value_of(ir::Expr e) const;

  target::Gpu gpu_;
  std::shared_ptr<ir::Context> context_ = std::make_shared<ir::Context>();
  std::unordered_map<ir::Expr, Array> arrays_;
  std::unordered_map<ir::Expr, ir::Expr> scalars_;
  ir::Block host_;
};

}  // namespace plait::harness
