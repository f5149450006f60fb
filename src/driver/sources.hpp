// Lowered forms as text: for a vendor's compiler, or for a person.
#pragma once

#include "driver/pipeline.hpp"

namespace plait::driver {

/// `host` is left with the host function alone, whose launches have their reaches.
DeviceKernels device_kernels(const Forms& forms, const target::Gpu& gpu, ir::Module& host);

/// Of the files that `emit` gives.
std::vector<std::string> emitted_names(const target::Target& target);
/// The kernels' file comes first.
std::vector<SourceFile> source_files(const Forms& forms, const target::Target& target);

}  // namespace plait::driver
