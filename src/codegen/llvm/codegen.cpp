// Each function becomes an object of its own, so the result does not depend on the thread count.
// The calling thread spells them all in LLVM IR, which needs the ir::Context and is quick. The
// other threads optimise and emit each as it comes, and then it joins them.
#include "codegen/llvm/codegen.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <span>

#include "base/deep_stack.hpp"
#include "base/fork.hpp"
#include "base/support.hpp"
#include "codegen/llvm/builder.hpp"
#include "codegen/llvm/functions.hpp"
#include "codegen/llvm/machine.hpp"

namespace plait::codegen {
namespace {

/// An LLVM module with a context of its own, so that any thread may take it.
class Unit {
 public:
  Unit(const std::string& name, std::span<const ir::Function> functions, const target::Cpu& cpu,
       const Machine& machine)
      : context_(LLVMContextCreate()),
        module_(LLVMModuleCreateWithNameInContext(name.c_str(), context_.get())) {
    machine.prepare(module());
    Builder builder(module(), cpu);
    for (const ir::Function& function : functions) define_function(builder, function);
  }

  LLVMModuleRef module() const { return module_.get(); }

 private:
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

Unit optimized_listing(const ir::Module& module, const target::Cpu& cpu, const Machine& machine) {
  Unit unit("plait", module.functions, cpu, machine);
  machine.optimize(unit.module());
  return unit;
}

}  // namespace

std::vector<std::string> emit_objects(const ir::Module& module, const target::Cpu& cpu, int threads,
                                      const std::function<void(int, int)>& progress) {
  const int total = static_cast<int>(module.functions.size());
  std::vector<std::future<std::unique_ptr<Unit>>> units;
  std::vector<std::string> objects(total);
  std::atomic<int> next = 0;
  std::atomic<int> done = 0;
  const auto work = [&](bool reports) {
    const DelayForks delay;  // LLVM has locks, and the caller lifts its own delay as it reports.
    try {
      const Machine quick(cpu, Machine::Effort::None);
      const Machine thorough(cpu, Machine::Effort::Full);
      for (int i = next++; i < total; i = next++) {
        const bool is_host = module.functions[i].kind == ir::Function::Kind::Host;
        const Machine& machine = is_host ? quick : thorough;
        const std::unique_ptr<Unit> unit = units[i].get();
        machine.optimize(unit->module());
        objects[i] = machine.emit(unit->module(), LLVMObjectFile);
        if (const int count = ++done; reports && count < total) progress(count, total);
      }
    } catch (...) {
      next = total;  // The other threads stop too.
      throw;
    }
  };

  std::vector<std::future<void>> others;
  // If spelling throws, these are broken before the others are waited for.
  std::vector<std::promise<std::unique_ptr<Unit>>> spelled(total);
  for (auto& promise : spelled) units.push_back(promise.get_future());
  for (int i = 1; i < std::min(threads, total); ++i) {
    others.push_back(std::async(run_on_deep_stack, [&] { work(/*reports=*/false); }));
  }
  const Machine layout(cpu, Machine::Effort::None);
  for (int i = 0; i < total; ++i) {
    const ir::Function& function = module.functions[i];
    spelled[i].set_value(
        std::make_unique<Unit>(function.name, std::span(&function, 1), cpu, layout));
  }
  work(/*reports=*/progress != nullptr);
  for (std::future<void>& other : others) other.get();
  if (progress) progress(total, total);
  return objects;
}

std::string emit_llvm_ir(const ir::Module& module, const target::Cpu& cpu) {
  const Machine machine(cpu, Machine::Effort::Full);
  return take_message(LLVMPrintModuleToString(optimized_listing(module, cpu, machine).module()));
}

std::string emit_assembly(const ir::Module& module, const target::Cpu& cpu) {
  const Machine machine(cpu, Machine::Effort::Full);
  return machine.emit(optimized_listing(module, cpu, machine).module(), LLVMAssemblyFile);
}

}  // namespace plait::codegen
