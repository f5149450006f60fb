// The one traversal that every pass shares: rebuild each tensor in terms of its operands'
// successors.
#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace plait::optimize {

/// Replaces the axis at `position` by two new ones, of which the inner has the given extent.
/// Returns the old axis in terms of them.
ir::Expr split_axis(ir::Exprs& axes, int position, ir::Expr inner_extent);

/// A tensor being rebuilt, which may be given other axes on the way.
struct Draft {
  ir::Exprs axes;
  ir::Expr body;  ///< Over `axes`. It reads rebuilt tensors. Undefined for inputs and constants.
  ir::Label label;
  /// Where each element of the original ends up: subscripts over the original's axes.
  ir::Exprs placement;
  std::shared_ptr<const ir::Method> method;

  /// As `split_axis`.
  void split(int position, ir::Expr inner_extent);
  /// Keeps these axes, in this order. The formula must be the same all along any other.
  void arrange(const ir::Exprs& order);

 private:
  void substitute(ir::Expr axis, ir::Expr value);
};

/// A tensor with the formula `body` over `axes`, which need not be shared ones.
ir::Tensor define_over(ir::Context& context, const ir::Exprs& axes, ir::Expr body,
                       const ir::Label& label);

/// `value`, a formula on one read of a constant, as a read of a copy that has these axes. Nothing
/// if it is stored so already, or if the copy would be larger or not constant.
std::optional<ir::Expr> store_in_order(ir::Expr value, const ir::Exprs& order,
                                       const ir::Label& label);

/// A tensor of `value`, over those of the draft's axes that it needs and any others, and its read.
ir::Expr stored(const Draft& draft, ir::Expr value, const ir::Exprs& others = {});

/// A reduction of `term` over these axes, which stay free for other uses.
ir::Expr fold_over(ir::Context& context, ir::Op op, const ir::Exprs& axes, ir::Expr term);
ir::Expr sum_over(ir::Context& context, const ir::Exprs& axes, ir::Expr term);

/// Changes the draft of a tensor's successor; or returns the successor, with the same axes.
using Rule = std::function<ir::Tensor(ir::Tensor original, Draft& draft)>;

/// Tensors that come out equal are merged. The rule does not see the results of operations, nor
/// their bodies, which stay as they are unless `pass` is given.
ir::Graph rewrite_graph(const ir::Graph& graph, const Rule& rule,
                        const std::function<ir::Graph(const ir::Graph&)>& pass = {});

/// What stands for an earlier tensor in a graph that is being rebuilt.
using Replacement = std::function<ir::Tensor(ir::Tensor)>;

/// For passes that make their tensors themselves. `replace` sees each tensor in order, and returns
/// one of the same shape, or none. Operations that it leaves are made anew on what it has returned.
ir::Graph replace_tensors(ir::Graph graph,
                          const std::function<ir::Tensor(ir::Tensor, const Replacement&)>& replace);

/// A new tensor with the same elements.
ir::Tensor copy_of(ir::Tensor tensor);

}  // namespace plait::optimize
