// The tensors that packing adds to a graph.
#pragma once

#include <unordered_map>

#include "ir/contraction.hpp"

namespace plait::optimize {

/// `sum(depth..., a * weight)`, as `packing` describes it.
struct Factors {
  ir::Expr a;
  ir::Expr weight;
  ir::Exprs depth;
  ir::Packing packing;
};

/// Whether packing should evaluate an operand's formula, such as a scaling, rather than read it.
bool is_worth_repeating(ir::Tensor tensor);
/// What a contraction's panels are made from.
ir::Expr source_of(const ir::Contraction& c);

class Copies {
 public:
  explicit Copies(ir::Context& context) : context_(context) {}

  /// Equal ones, as of weights that two nodes share, are made once.
  ir::Tensor make(const ir::Exprs& axes, ir::Expr body) { return make(axes, body, label); }
  ir::Tensor make(const ir::Exprs& axes, ir::Expr body, const ir::Label& its_label);

  /// A read of `value`, laid out over those depth axes, and with any others inside each column. The
  /// last panel is filled out with values that no result depends on.
  ir::Expr in_panels(const ir::Contraction& c, const ir::Exprs& depth, ir::Expr value, int width,
                     const ir::Exprs& inside = {});

  /// For those that are made from now on.
  ir::Label label;

 private:
  ir::Context& context_;
  std::unordered_map<ir::Expr, std::vector<ir::Tensor>> made_;  ///< By their formulas.
};

}  // namespace plait::optimize
