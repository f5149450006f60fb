#include "fuse/trainium/formula.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/expr_printer.hpp"
#include "ir/print.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

std::string Formula::text(const Kernel& kernel) const {
  ExprPrinter print;
  const std::string loops = print.axes(axes);
  return fmt::format("  on the chip, as {}[{}] = {}\n", name_of(kernel.root()), loops,
                     print(value));
}

void Formula::verify(const Kernel& kernel) const {
  const std::string name = name_of(kernel.root());
  ensure(std::ranges::count(kernel.stages, true, &Stage::is_result) == 1,
         "the kernel of {} has a second result", name);
  ensure(mapped(axes, extent_of) == kernel.root().shape() && value.dtype() == kernel.root().dtype(),
         "the formula of {} is not of its type", name);
  for (Expr read : reads_in(value)) {
    ensure(!kernel.computes(tensor_of(read)), "the formula of {} reads its own stage {}", name,
           name_of(tensor_of(read)));
  }
  for (Expr var : free_vars(value)) {
    ensure(!is_var(var, VarKind::Axis) || contains(axes, var),
           "the formula of {} has an axis with no loop", name);
  }
}

std::string Formula::why_untiled(const Kernel& /*kernel*/, Tensor product) const {
  return is_product(product.body()) ? "" : "one of its operands is the same for every term";
}

std::string HostWork::text(const Kernel& kernel) const {
  const Tensor result = kernel.root();
  const std::vector<int>& origins = result.label().origins;
  return fmt::format(
      "  on the host, in NumPy: {}{}{}, since {}\n", name_of(result.dtype()),
      ir::to_string(result.shape()),
      origins.empty() ? "" : " for " + result.context().origins()[origins.back()].text(), reason);
}

void HostWork::verify(const Kernel& kernel) const {
  ensure(kernel.stages.size() == 1, "the host is given {} with other stages",
         name_of(kernel.root()));
}

std::string HostWork::why_untiled(const Kernel& /*kernel*/, Tensor /*product*/) const {
  return "it is left to the host, since " + reason;
}

}  // namespace plait::fuse
