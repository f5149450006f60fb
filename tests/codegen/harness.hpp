// Compiling and running hand-built functions.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "ir/function.hpp"
#include "lower/legalize.hpp"
#include "runtime/abi.h"
#include "target/cpu.hpp"

namespace plait::harness {

/// This machine, and on x86 also the oldest of its family, which has no masks and no FMA.
inline std::vector<target::Cpu> runnable_cpus() {
  std::vector<target::Cpu> cpus = {target::find_cpu("cpu")};
  if (cpus[0].triple.starts_with("x86_64")) {
    cpus.push_back({.name = "baseline",
                    .triple = cpus[0].triple,
                    .processor = "x86-64",
                    .vector_bytes = 16,
                    .has_fma = false,
                    .masked_bytes = 0});
  }
  return cpus;
}

/// A module whose one function, "kernel", has no thread axis.
inline ir::Module kernel_module(std::shared_ptr<ir::Context> context, ir::Exprs params,
                                ir::Block body) {
  return {std::move(context),
          {{.name = "kernel",
            .kind = ir::Function::Kind::Device,
            .params = std::move(params),
            .body = std::move(body)}}};
}

inline int64_t slot(const void* pointer) { return reinterpret_cast<int64_t>(pointer); }
inline int64_t slot(int64_t value) { return value; }

/// The function "kernel" of a module, called directly.
class Kernel {
 public:
  Kernel(const ir::Module& module, const target::Cpu& cpu)
      : code_(codegen::emit_objects(module, cpu, /*threads=*/1)),
        function_(reinterpret_cast<plait_kernel>(code_.address_of("kernel"))) {}

  void run(const std::vector<int64_t>& slots) const { function_(slots.data(), nullptr, 0); }
  void operator()(auto... args) const { run({slot(args)...}); }

 private:
  codegen::LoadedCode code_;
  plait_kernel function_;
};

/// Applies formulas to the elements of arrays, `lanes` at a time.
class Elementwise {
 public:
  using Formulas = std::function<ir::Exprs(const ir::Exprs& operands)>;

  Elementwise(ir::Type type, int arity, const Formulas& formulas, int lanes, const target::Cpu& cpu)
      : lanes_(lanes), kernel_(build(type, arity, formulas, cpu), cpu) {}

  /// The arrays' length is a multiple of the lanes.
  std::vector<Array> operator()(const std::vector<Array>& operands) const {
    auto slots = mapped(operands, [](const Array& operand) { return slot(operand.data()); });
    std::vector<Array> results;
    for (const DType dtype : results_) {
      slots.push_back(slot(results.emplace_back(dtype, operands[0].shape()).data()));
    }
    slots.push_back(operands[0].count() / lanes_);
    kernel_.run(slots);
    return results;
  }

 private:
  ir::Module build(ir::Type type, int arity, const Formulas& formulas, const target::Cpu& cpu) {
    auto context = std::make_shared<ir::Context>();
    const ir::Expr step = context->local("step", ir::kIndex);
    const ir::Expr index = lanes_ == 1 ? step : step * lanes_ + context->lane(lanes_);
    ir::Exprs params;
    ir::Exprs operands;
    for (int i = 0; i < arity; ++i) {
      params.push_back(context->local("operand", ir::pointer_to(type.element)));
      operands.push_back(cast(type, load(params.back(), index)));
    }
    ir::Block body;
    for (const ir::Expr result : formulas(operands)) {
      results_.push_back(result.dtype());
      params.push_back(context->local("result", ir::pointer_to(result.dtype())));
      body.emplace_back(ir::Store{params.back(), index, cast(result.dtype(), result)});
    }
    params.push_back(context->local("steps", ir::kIndex));
    ir::Module module = kernel_module(context, params, {ir::For{step, 0, params.back(), body}});
    lower::legalize(module, cpu);
    return module;
  }

  int lanes_;
  std::vector<DType> results_;
  Kernel kernel_;
};

}  // namespace plait::harness
