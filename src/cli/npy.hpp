// NumPy's files: .npy holds one array, and .npz is a zip archive of those.
#pragma once

#include <string>
#include <string_view>

#include "plait/plait.hpp"

namespace plait::cli {

/// Reads format versions 1 to 3, in either byte order and either axis order.
/// `expected` gives the type of a file of opaque elements, which is how NumPy saves those it lacks.
Array parse_npy(std::string_view bytes, DType expected);

/// Arrays of strings: the last axis of each holds a string's code points as u32, and then zeros.
using NamedTexts = NamedArrays;

/// What precedes the array's elements in a .npy file.
std::string npy_header(const Array& array);
/// Likewise, for an array of strings.
std::string npy_text_header(const Array& text);

/// The name itself, unless NumPy could not read it back, or an unzipping tool might print its
/// control characters or be led out of its folder. Then it is percent-encoded.
std::string npz_key(const std::string& name);

/// Each array's key and its .npy file, from what numpy.savez or savez_compressed wrote.
std::vector<std::pair<std::string, std::string>> read_npz(const std::string& path);
void write_npz(const std::string& path, const NamedArrays& arrays, const NamedTexts& texts = {});

}  // namespace plait::cli
