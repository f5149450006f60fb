#include "driver/sources.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "codegen/nki/module.hpp"
#include "driver/trainium.hpp"
#include "lower/legalize.hpp"

namespace plait::driver {
namespace {

std::string_view extension_of(target::Dialect dialect) {
  switch (dialect) {
    case target::Dialect::Cuda: return "cu";
    case target::Dialect::Hip: return "hip";
    case target::Dialect::OpenCl: break;
  }
  return "cl";
}

std::vector<std::pair<int64_t, int64_t>> weight_spans(const Forms& forms) {
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (ir::Tensor weight : forms.schedule.main.graph.weights) {
    spans.emplace_back(forms.lowered.weight_offsets[spans.size()],
                       product(weight.shape()).bits() * size_of(weight.dtype()));
  }
  return spans;
}

}  // namespace

DeviceKernels device_kernels(const Forms& forms, const target::Gpu& gpu, ir::Module& host) {
  host = forms.lowered.module;
  lower::legalize(host, gpu);
  DeviceKernels kernels{gpu, codegen::emit_sources(host, gpu), codegen::compiler_options(gpu)};
  host.functions.resize(1);
  const auto names = mapped(kernels.sources.kernels, std::mem_fn(&codegen::KernelSource::name));
  kernels.source_of_launch = mapped(launches_of(host), [&](const ir::Launch& launch) {
    return position_of(names, launch.function);
  });
  kernels.is_apart = forms.lowered.placement == lower::Placement::Apart;
  if (kernels.is_apart) kernels.weight_spans = weight_spans(forms);
  return kernels;
}

std::vector<std::string> emitted_names(const target::Target& target) {
  if (target.trainium) return {"model.py", codegen::nki::kWeightsFile};
  if (target.gpu) return {fmt::format("model.{}", extension_of(target.gpu->dialect)), "host.ll"};
  return {"model.ll"};
}

std::vector<SourceFile> source_files(const Forms& forms, const target::Target& target) {
  const std::vector<std::string> names = emitted_names(target);
  if (target.trainium) return {{names[0], generate_nki(forms, target).nki->text}};
  ir::Module module;
  if (!target.gpu) {
    module = forms.lowered.module;
    lower::legalize(module, target.cpu);
    return {{names[0], codegen::emit_llvm_ir(module, target.cpu)}};
  }
  const codegen::Sources sources = device_kernels(forms, *target.gpu, module).sources;
  std::string text = sources.prelude;
  for (const codegen::KernelSource& kernel : sources.kernels) text += '\n' + kernel.text;
  return {{names[0], std::move(text)}, {names[1], codegen::emit_llvm_ir(module, target.cpu)}};
}

}  // namespace plait::driver
