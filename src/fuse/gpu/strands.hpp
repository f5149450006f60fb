// A GPU's solution: the loops of a kernel, and the structure that decides its schedule.
#pragma once

#include "fuse/gpu/attention_products.hpp"
#include "fuse/gpu/nest.hpp"
#include "ir/product.hpp"

namespace plait::fuse {

/// Stages that read no others of their kernel. Unless it has a product or attention, it is a
/// reduction, or with no folds a map.
struct Strand {
  Nest nest;
  std::optional<ir::Product> product;
  std::optional<AttentionProducts> attention;
};

/// Nothing if the stages have no nest.
std::optional<Strand> strand_of(const Stages& stages, const target::Gpu& gpu);

struct Strands : Solution {
  /// If there are several, they are products that take the same tiles.
  std::vector<Strand> all;

  explicit Strands(std::vector<Strand> all) : all(std::move(all)) {}
  std::string text(const Kernel& kernel) const override;
  void verify(const Kernel& kernel) const override;
  std::string why_untiled(const Kernel& kernel, ir::Tensor product) const override;
};

}  // namespace plait::fuse
