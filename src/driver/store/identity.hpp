// Telling models apart by their contents, and builds of plait by their code.
#pragma once

#include "driver/store/digest.hpp"
#include "frontend/source.hpp"

namespace plait::driver {

/// The linker's digest of the library that holds this code. Empty if the linker left none.
const std::string& build_identity();

/// Of all that importing the model reads. It is of every byte: a file's size and time say too
/// little, and reading takes a small part of the time that any use of its weights does.
Digest content_of(const frontend::Source& source);
/// The same for an ONNX model, from the digests of its bytes and of each external file's parts.
Digest content_of(const std::vector<Digest>& files);

}  // namespace plait::driver
