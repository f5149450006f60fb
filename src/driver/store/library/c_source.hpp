// A program as C: the image of runtime/standalone/image.h, and the header for its users.
#pragma once

#include "driver/program/variant.hpp"
#include "driver/store/archive.hpp"

namespace plait::driver {

struct Contents {
  std::string name;  ///< An identifier.
  std::string target;
  const Parameters& parameters;
  std::vector<Compiled> variants;
  std::vector<Piece> weights;
  std::map<Digest, int64_t> weight_offsets;  ///< By key.
  int64_t weight_bytes = 0;
  std::string side_file;  ///< Empty if the weights are inside.
};

/// The file of weights that the source takes in, unless they are in a side file.
inline constexpr const char* kWeightsFile = "weights";
/// What the source expects before the names of a variant's functions.
std::string prefix_of_variant(size_t number);

std::string source_of(const Contents& contents);
std::string header_of(const Contents& contents);

}  // namespace plait::driver
