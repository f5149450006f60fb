// NumPy's files: .npy holds one array, and .npz is a zip archive of those.
#pragma once

#include <string>
#include <string_view>

#include "plait/plait.hpp"

namespace plait::cli {

/// Reads format versions 1 to 3, in either byte order and either axis order.
/// `expected` gives the type of a file of opaque elements, which is how NumPy saves those it lacks.
Array read_npy(const std::string& path, DType expected);
/// Likewise, from the file's bytes.
Array parse_npy(std::string_view bytes, DType expected);

/// What precedes the array's elements in a .npy file.
std::string npy_header(const Array& array);

void write_npz(const std::string& path, const NamedArrays& arrays);

}  // namespace plait::cli
