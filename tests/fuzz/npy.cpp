#include "cli/npy.hpp"

#include "fuzz/reader.hpp"

void plait::fuzz::read(std::string_view bytes) { cli::parse_npy(bytes, DType::BF16); }
