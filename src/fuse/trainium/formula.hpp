// Trainium's two solutions: a kernel is one formula on the chip, or it is left to the host.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// A kernel's result at `axes`, in terms of tensors outside it. Reductions may nest. One that runs
/// along the same elements as another, or as one of `axes`, binds that very axis again, so that
/// equal values are equal expressions. So do not substitute into it blindly.
struct Formula : Solution {
  ir::Exprs axes;
  ir::Expr value;

  Formula(ir::Exprs axes, ir::Expr value) : axes(std::move(axes)), value(value) {}
  std::string text(const Kernel& kernel) const override;
  void verify(const Kernel& kernel) const override;
  std::string why_untiled(const Kernel& kernel, ir::Tensor product) const override;
};

/// The kernel is one stage, which the engines cannot compute.
struct HostWork : Solution {
  std::string reason;  ///< A clause for the user.

  explicit HostWork(std::string reason) : reason(std::move(reason)) {}
  std::string text(const Kernel& kernel) const override;
  void verify(const Kernel& kernel) const override;
  std::string why_untiled(const Kernel& kernel, ir::Tensor product) const override;
};

}  // namespace plait::fuse
