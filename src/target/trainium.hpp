// AWS Trainium, as its scheduler sees it: two on-chip memories of 128 partitions each, and engines
// that work on whole tiles of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::target {

struct Trainium {
  std::string name;  ///< "nki:trn2"
  std::string description;
  int64_t sbuf_bytes = 0;  ///< In each partition, as far as a kernel may use them.
  bool has_constant_bias = true;
  /// Whether the tensor engine's transpose keeps its type, and infinities and NaN in their places.
  bool transposes_exactly = true;

  int64_t partitions = 128;
  /// The f32 elements of a PSUM bank in each partition, and so the widest product.
  int64_t bank_width = 512;
  /// The partitions that one shuffle, or one transpose on the vector engine, reaches.
  int64_t quadrant = 32;

  /// As AWS's tools name it: "trn2".
  std::string generation() const { return name.substr(name.find(':') + 1); }
};

std::vector<Trainium> all_trainiums();
/// For "nki" or "nki:<generation>"; nothing if the name is of another family of targets.
std::optional<Trainium> find_trainium(std::string_view name);

}  // namespace plait::target
