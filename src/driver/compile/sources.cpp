#include "driver/compile/sources.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "codegen/nki/module.hpp"
#include "driver/compile/trainium.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ir/verify.hpp"
#include "lower/legalize.hpp"

namespace plait::driver {
namespace {

using target::Target;
using Files = std::vector<SourceFile>;
using Names = std::vector<std::string>;

// LLVM, for a CPU.

Names llvm_names(const Target& /*target*/) { return {"model.ll"}; }

std::string llvm_source(const Forms& forms, const Target& target) {
  return codegen::emit_llvm_ir(legal_module(forms, target.cpu), target.cpu);
}

std::string llvm_assembly(const Forms& forms, const Target& target) {
  return codegen::emit_assembly(legal_module(forms, target.cpu), target.cpu);
}

Files llvm_files(const ir::Graph& graph, const Target& target, const Reporter& report) {
  return {{llvm_names(target)[0], llvm_source(forms_of(graph, target, report), target)}};
}

/// The shared functions that `function` calls.
Names callees_of(const ir::Function& function, const ir::Module& module) {
  Names names;
  ir::walk(function.body, [&](const ir::Stmt& stmt) {
    for (ir::Expr e : ir::subexpressions(uses_of(stmt))) {
      if (e.op() == ir::Op::Call &&
          std::ranges::count(module.functions, e.name(), &ir::Function::name) > 0)
        add_unique(names, e.name());
    }
  });
  return names;
}

/// The loops say more to a person than LLVM's form of them.
std::vector<Listing> loop_listings(const Forms& forms, const Target& /*target*/) {
  const ir::Module& module = forms.lowered.module;
  return mapped(std::span(module.functions).subspan(1), [&](const ir::Function& function) {
    return Listing{function.name, "lowered loops", ir::to_string(function),
                   callees_of(function, module)};
  });
}

// CUDA, HIP and OpenCL C.

Names c_family_names(const Target& target) {
  return {fmt::format("model.{}", codegen::language_of(*target.gpu).extension), "host.ll"};
}

std::string as_one_file(const codegen::Sources& sources) {
  std::string text = sources.prelude;
  for (const codegen::KernelSource& kernel : sources.kernels) text += '\n' + kernel.text;
  return text;
}

std::string c_family_source(const Forms& forms, const Target& target) {
  ir::Module host;
  return as_one_file(device_kernels(forms, *target.gpu, host).sources);
}

Files c_family_files(const ir::Graph& graph, const Target& target, const Reporter& report) {
  const Names names = c_family_names(target);
  ir::Module host;
  const DeviceKernels kernels = device_kernels(forms_of(graph, target, report), *target.gpu, host);
  return {{names[0], as_one_file(kernels.sources)},
          {names[1], codegen::emit_llvm_ir(host, target.cpu)}};
}

std::vector<Listing> c_family_listings(const Forms& forms, const Target& target) {
  const std::string_view language = codegen::language_of(*target.gpu).name;
  ir::Module host;
  const codegen::Sources sources = device_kernels(forms, *target.gpu, host).sources;
  std::vector<Listing> listings{{"prelude", language, sources.prelude}};
  for (const codegen::KernelSource& kernel : sources.kernels)
    listings.push_back({kernel.name, language, kernel.text, {"prelude"}});
  return listings;
}

// NKI, for Trainium.

Names nki_names(const Target& /*target*/) { return {"model.py", codegen::nki::kWeightsFile}; }

std::string nki_source(const Forms& forms, const Target& target) {
  return generate_nki(forms, target).nki->text;
}

Files nki_files(const ir::Graph& graph, const Target& target, const Reporter& report) {
  const Names names = nki_names(target);
  Artifact artifact = compile_graph(graph, target, report).artifact;
  const NkiModule module = module_with_weights(artifact);
  return {{names[0], module.text}, {names[1], std::string(bytes_of(module.weights))}};
}

std::vector<Listing> nki_listings(const Forms& forms, const Target& target) {
  return mapped(generate_nki(forms, target).manifest.kernels, [](const KernelInfo& kernel) {
    return Listing{kernel.name, "Python", kernel.source};
  });
}

}  // namespace

const Printer kLlvmPrinter{llvm_files, llvm_names, llvm_source, llvm_assembly, loop_listings};
const Printer kCFamilyPrinter{c_family_files, c_family_names, c_family_source, nullptr,
                              c_family_listings};
const Printer kNkiPrinter{nki_files, nki_names, nki_source, nullptr, nki_listings};

ir::Module legal_module(const Forms& forms, const target::Cpu& cpu) {
  ir::Module module = forms.lowered.module;
  lower::legalize(module, cpu);
  ir::verify(module);
  return module;
}

DeviceKernels device_kernels(const Forms& forms, const target::Gpu& gpu, ir::Module& host) {
  host = forms.lowered.module;
  lower::legalize(host, gpu);
  ir::verify(host);
  DeviceKernels kernels{gpu, codegen::emit_sources(host, gpu), codegen::compiler_options(gpu)};
  host.functions.resize(1);
  const auto names = mapped(kernels.sources.kernels, std::mem_fn(&codegen::KernelSource::name));
  kernels.source_of_launch = mapped(launches_of(host), [&](const ir::Launch& launch) {
    return position_of(names, launch.function);
  });
  kernels.is_apart = forms.lowered.placement == lower::Placement::Apart;
  return kernels;
}

}  // namespace plait::driver
