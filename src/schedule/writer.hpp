// Writes loop trees with state and branches in the order that they run, as one would write C.
#pragma once

#include <functional>

#include "ir/function.hpp"

namespace plait::schedule {

/// Each call appends to the innermost open block, which at first is host code.
class BlockWriter {
 public:
  using Code = std::function<void()>;
  using IndexedCode = std::function<void(ir::Expr)>;

  explicit BlockWriter(ir::Context& context) : context_(context) {}
  ir::Context& context() const { return context_; }
  ir::Block finish();

  void add(ir::Stmt stmt) { open_.back().push_back(std::move(stmt)); }
  /// Names the value that an expression has now.
  ir::Expr let(const char* name, ir::Expr value);
  /// A mutable variable. A scalar value is repeated across its lanes.
  ir::Expr variable(const char* name, ir::Expr value, int lanes = 1);

  void when(ir::Expr condition, const Code& then, const Code& otherwise = [] {});
  /// Over [begin, end), and if `proceed` is defined, only while that holds after each iteration.
  void loop(ir::Expr begin, ir::Expr end, const IndexedCode& body, ir::Expr proceed = {});
  /// While the condition holds, which it must not do forever.
  void loop_while(ir::Expr condition, const Code& body);

  /// Memory that regions share.
  ir::Expr global(const char* name, DType dtype, ir::Expr count);

 protected:
  ir::Block block_of(const Code& code);

 private:
  ir::Context& context_;
  std::vector<ir::Block> open_{1};
  ir::Block globals_;
};

}  // namespace plait::schedule
