#include "fuse/cpu/tilings.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "fuse/cpu/bounds.hpp"
#include "ir/print.hpp"

namespace plait::fuse {

std::string Tilings::text(const Kernel& /*kernel*/) const {
  return join(cases, "", [](const SizeCase& each) {
    const std::string sizes = join(each.tiling.order, ", ", [&](int axis) {
      const int64_t size = each.tiling.sizes[axis];
      return fmt::format("t{} {}", axis,
                         size == target::Tiling::kWhole ? "whole" : fmt::format("by {}", size));
    });
    const std::string condition =
        each.condition.is_true() ? "" : " if " + ir::to_string(each.condition);
    return fmt::format("  tiles [{}]{}\n", sizes, condition);
  });
}

void Tilings::verify(const Kernel& kernel) const {
  ensure(cases.back().condition.is_true(), "the kernel of {} may do nothing",
         name_of(kernel.root()));
  for (const auto& [tensor, spans, is_result] : kernel.stages) {
    ensure(std::ssize(spans) == tensor.rank(), "{} has no region", name_of(tensor));
    const auto is_own = [](const Span& span) { return span.is_whole() || span.is_exact(); };
    ensure(!is_result || std::ranges::all_of(spans, is_own), "tiles of {} overlap",
           name_of(tensor));
  }
}

std::string Tilings::why_untiled(const Kernel& kernel, ir::Tensor product) const {
  const auto c = as_packed(product);
  if (!c) return product.method() ? product.method()->why_not : "";
  const ir::Expr is_unpacked = is_left_unpacked(tensor_of(c->b), kernel.stages);
  if (is_unpacked.is_false()) return "";
  return fmt::format("{} {} rows or fewer{}, which do not pay for packing its other operand",
                     is_unpacked.is_true() ? "it has" : "at sizes that give it", c->unpacked_rows,
                     has_one_column(*c).is_false() ? "" : ", or one column");
}

}  // namespace plait::fuse
