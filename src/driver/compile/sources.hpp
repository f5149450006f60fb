// Lowered forms as text: for a vendor's compiler, or for a person.
#pragma once

#include "driver/compile/pipeline.hpp"

namespace plait::driver {

/// One function of a program, as the report shows it.
struct Listing {
  std::string name;
  std::string_view language;
  std::string text;
  std::vector<std::string> calls;  ///< The other listings that it needs.
};

struct Printer {
  /// The graph's files for `emit`, with the kernels' first; and their names, without compiling.
  std::vector<SourceFile> (*files)(const ir::Graph& graph, const target::Target& target,
                                   const Reporter& report);
  std::vector<std::string> (*file_names)(const target::Target& target);
  /// The text of the kernels' file.
  std::string (*source)(const Forms& forms, const target::Target& target);
  /// Null if another compiler takes the source from there.
  std::string (*assembly)(const Forms& forms, const target::Target& target);
  std::vector<Listing> (*listings)(const Forms& forms, const target::Target& target);
};
extern const Printer kLlvmPrinter;
extern const Printer kCFamilyPrinter;
extern const Printer kNkiPrinter;

/// The module, with nothing left that the processor has no instruction for.
ir::Module legal_module(const Forms& forms, const target::Cpu& cpu);
/// `host` is left with the host function alone, whose launches have their reaches.
DeviceKernels device_kernels(const Forms& forms, const target::Gpu& gpu, ir::Module& host);

}  // namespace plait::driver
