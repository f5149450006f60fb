// Loop trees for a CPU: vectors, and tasks for its workers.
#pragma once

#include <functional>

#include "ir/ranges.hpp"
#include "schedule/cpu/vector.hpp"
#include "schedule/writer.hpp"

namespace plait::schedule {

/// The elements that are worth waking a worker for, at a few cycles each.
inline constexpr int64_t kTaskElements = 16 << 10;

class Writer : public BlockWriter {
 public:
  Writer(ir::Context& context, const target::Cpu& cpu) : BlockWriter(context), cpu_(cpu) {}
  const target::Cpu& cpu() const { return cpu_; }

  /// Covers [begin, end) with vectors, at most `unroll` at a time, to access the given arrays.
  void vectors(ir::Expr begin, ir::Expr end, int unroll, const ir::Exprs& pointers,
               const std::function<void(const std::vector<Vector>&)>& body);

  /// A Device region that runs `body` for each of [0, count).
  void tasks(ir::Expr count, const IndexedCode& body);
  /// Likewise, with as many jobs to a task as make up its work, if each has that many elements.
  void jobs(ir::Expr count, ir::Expr elements, const IndexedCode& body);
  /// Memory for the worker that runs the current task.
  ir::Expr scratch(const char* name, DType dtype, ir::Expr count);

  /// The subscripts of a vector's lanes.
  ir::Expr lanes_of(const Vector& vector) const;

 private:
  const target::Cpu& cpu_;
  ir::Block scratch_;
};

using ir::Interval;

/// One of the `parts` that `length` is cut into. All but the last have `part_size`, or are empty.
Interval part_of(Writer& writer, ir::Expr length, ir::Expr parts, ir::Expr part);
inline ir::Expr part_size(ir::Expr length, ir::Expr parts) { return ceil_div(length, parts); }

}  // namespace plait::schedule
