// What is behind a builder, and behind its sizes and tensors.
#pragma once

#include <map>

#include "base/support.hpp"
#include "frontend/source.hpp"
#include "frontend/text/values.hpp"
#include "ir/graph.hpp"
#include "plait/builder.hpp"

namespace plait::build {

struct State : std::enable_shared_from_this<State> {
  ir::Graph graph{std::make_shared<ir::Context>()};
  std::map<std::string, ir::Expr> sizes;

  ir::Context& context() const { return *graph.context; }

  static State& of(const Tensor& x) { return *x.state_; }
  /// Null for a number.
  static State* of(const Size& size) { return size.state_.get(); }

  // From the handles, which must be this builder's.
  ir::Tensor operator()(const Tensor& x) const;
  ir::Tensor operator()(const MaybeTensor& x) const { return x ? (*this)(*x) : ir::Tensor(); }
  ir::Expr operator()(const Size& size) const;
  template <class Handle>
  auto operator()(const std::vector<Handle>& handles) const {
    return mapped(handles, [&](const Handle& handle) { return (*this)(handle); });
  }
  /// For an operand that is no tensor. A size is taken as `beside` is, if that is a float.
  text::Operand scalar(const Operand& operand, DType beside) const;

  Tensor wrap(ir::Tensor tensor);
  Size wrap(ir::Expr size);
};

/// All that has been built. `Builder::finish` makes a model of it.
frontend::Source source_of(const State& state);

}  // namespace plait::build
