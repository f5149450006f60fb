// Telling models apart by their contents, and builds of plait by their code.
#pragma once

#include "driver/store/digest.hpp"
#include "frontend/source.hpp"

namespace plait::driver {

/// The linker's digest of the library that holds this code. Empty if the linker left none.
const std::string& build_identity();

/// Of all that importing the model reads. Every byte is read each time: a file's size and time say
/// too little, and reading takes a small part of the time that any use of its weights does.
Digest content_of(const frontend::Source& source);
/// Of the part of that which lies in other files.
Digest external_data_of(const frontend::Source& source);

}  // namespace plait::driver
