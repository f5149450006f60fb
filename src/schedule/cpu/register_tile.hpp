// The inner loops of every contraction: one pass of some rows of `a` over one panel of `b`, with a
// tile of accumulators held in registers. Kernels share these functions, so each is compiled once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// One loop of a sum: its steps, and how far each moves through `a`. Through `b` they are dense.
struct DepthLoop {
  ir::Expr count;
  ir::Expr stride;
};

struct Pass {
  ir::Expr a;  ///< Row r starts `a_rows[r]` elements from here.
  ir::Expr a_rows;
  ir::Expr b;  ///< One panel's steps, one after another.
  ir::Expr c;  ///< Likewise with `c_rows`. A whole panel's width is written.
  ir::Expr c_rows;
  ir::Expr rows;                 ///< At least 1.
  std::vector<DepthLoop> depth;  ///< Outermost first.
  ir::Expr accumulates;          ///< Whether to add to `c`, or else to replace it.
  ir::Expr next_b;               ///< What the next pass will read, to be prefetched meanwhile.
  int width;
};

class RegisterTiles {
 public:
  RegisterTiles(ir::Context& context, const target::Cpu& cpu) : context_(context), cpu_(cpu) {}

  ir::Expr call(const Pass& pass);
  /// Those that `call` has referred to.
  std::vector<ir::Function> functions() const;

 private:
  ir::Context& context_;
  const target::Cpu& cpu_;
  std::map<std::string, ir::Function> functions_;
};

}  // namespace plait::schedule
