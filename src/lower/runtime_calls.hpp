#pragma once

#include <string>

#include "ir/function.hpp"

namespace plait::lower {

/// Calls from a host function to the `plait_rt_` functions of runtime/abi.h.
struct RuntimeCalls {
  ir::Expr call;  ///< The host function's parameter.

  ir::Expr operator()(ir::Type result, const std::string& function, ir::Exprs args = {}) const {
    args.insert(args.begin(), call);
    return ir::call(*call.context(), result, "plait_rt_" + function, std::move(args));
  }

  /// Returns from the host function if a call has failed.
  ir::Check succeeded() const {
    return {eq((*this)(ir::kIndex, "status"), 0), ir::Check::kAlreadyReported};
  }
};

}  // namespace plait::lower
