#include "driver/compile/processor.hpp"

#include <functional>

#include "base/support.hpp"
#include "codegen/llvm/machine.hpp"
#include "runtime/processor.hpp"

namespace plait::driver {

Processor processor_of(const target::Cpu& cpu) {
  return {cpu.triple.substr(0, cpu.triple.find('-')), target::extensions_of(cpu)};
}

target::Cpu baseline_of(target::Cpu cpu) {
  cpu.processor = cpu.triple.starts_with("x86_64") ? "x86-64" : "generic";
  cpu.features = "";
  return cpu;
}

std::string why_cannot_run(const Processor& processor) {
  if (!processor.machine.empty() && processor.machine != runtime::kMachine)
    return fmt::format("this machine is {}", runtime::kMachine);
  const std::vector<std::string> lacking = filtered(
      processor.extensions, [](const auto& name) { return !runtime::has_extension(name.c_str()); });
  return lacking.empty() ? "" : "this processor lacks " + join(lacking, ", ", std::identity());
}

std::string host_description() {
  return codegen::take_message(LLVMGetHostCPUName()) + " " + target::find_cpu("cpu").features;
}

}  // namespace plait::driver
