#include "driver/processor.hpp"

#include <functional>
#include <sstream>

#include "base/support.hpp"
#include "codegen/llvm/machine.hpp"
#include "runtime/processor.hpp"

namespace plait::driver {
namespace {

/// LLVM's features, which a named processor implies.
std::string features_of(const std::string& processor) {
  if (processor == "x86-64-v3")
    return "+sse3,+ssse3,+sse4.1,+sse4.2,+movbe,+popcnt,+lzcnt,+bmi,+bmi2,+f16c,+fma,+avx,+avx2";
  if (processor == "x86-64-v4")
    return features_of("x86-64-v3") + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl";
  ensure(processor == "x86-64" || processor == "generic", "{} has no list of features", processor);
  return "";
}

}  // namespace

Processor processor_of(const target::Cpu& cpu) {
  Processor processor{cpu.triple.substr(0, cpu.triple.find('-'))};
  if (cpu.processor == "native") {
    for (int n = 0; const char* name = runtime::extension_named(n); ++n) {
      if (runtime::has_extension(name)) processor.extensions.emplace_back(name);
    }
    return processor;
  }
  std::istringstream features(features_of(cpu.processor) + "," + cpu.features);
  for (std::string feature; std::getline(features, feature, ',');) {
    if (feature.starts_with('+')) add_unique(processor.extensions, feature.substr(1));
  }
  return processor;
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
  return codegen::take_message(LLVMGetHostCPUName()) + " " +
         codegen::take_message(LLVMGetHostCPUFeatures());
}

}  // namespace plait::driver
