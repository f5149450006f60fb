// Writes loop trees with state and branches in the order that they run, as one would write C.
#pragma once

#include <functional>

#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// The elements that are worth waking a worker for, at a few cycles each.
inline constexpr int64_t kTaskElements = 16 << 10;

/// Each call appends to the innermost open block, which at first is host code.
class Writer {
 public:
  using Code = std::function<void()>;
  using IndexedCode = std::function<void(ir::Expr)>;

  Writer(ir::Context& context, const target::Cpu& cpu) : context_(context), cpu_(cpu) {}
  const target::Cpu& cpu() const { return cpu_; }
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
  /// Covers [begin, end) with vectors, at most `unroll` at a time, to access the given arrays.
  void vectors(ir::Expr begin, ir::Expr end, int unroll, const ir::Exprs& pointers,
               const std::function<void(const std::vector<Vector>&)>& body);

  /// A Device region that runs `body` for each of [0, count).
  void tasks(ir::Expr count, const IndexedCode& body);
  /// Likewise, with as many jobs to a task as make up its work, if each has that many elements.
  void jobs(ir::Expr count, ir::Expr elements, const IndexedCode& body);
  /// Memory for the worker that runs the current task.
  ir::Expr scratch(const char* name, DType dtype, ir::Expr count);
  /// Memory that regions share.
  ir::Expr global(const char* name, DType dtype, ir::Expr count);

  /// The subscripts of a vector's lanes.
  ir::Expr lanes_of(const Vector& vector) const;

 private:
  ir::Block block_of(const Code& code);

  ir::Context& context_;
  const target::Cpu& cpu_;
  std::vector<ir::Block> open_{1};
  ir::Block globals_;
  ir::Block scratch_;
};

/// [begin, end)
struct Interval {
  ir::Expr begin;
  ir::Expr end;
};

/// One of the `parts` that `length` is cut into. All but the last have `part_size`, or are empty.
Interval part_of(Writer& writer, ir::Expr length, ir::Expr parts, ir::Expr part);
inline ir::Expr part_size(ir::Expr length, ir::Expr parts) { return ceil_div(length, parts); }

}  // namespace plait::schedule
