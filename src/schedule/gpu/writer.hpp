// Loop trees for a GPU: groups of threads, their registers and their shared memory.
#pragma once

#include <initializer_list>
#include <unordered_set>

#include "schedule/writer.hpp"
#include "target/gpu.hpp"

namespace plait::schedule::gpu {

using target::kGroupThreads;

class Writer : public BlockWriter {
 public:
  Writer(ir::Context& context, const target::Gpu& gpu) : BlockWriter(context), gpu_(gpu) {}
  const target::Tuning& tuning() const { return gpu().tuning; }
  const target::Gpu& gpu() const { return gpu_; }

  /// A Device region of `groups` groups, each of that many threads.
  void kernel(ir::Expr groups, int threads, const Code& body);
  /// Of the kernel being written.
  ir::Expr group() const { return group_; }
  ir::Expr thread() const { return thread_; }
  int threads() const { return threads_; }

  /// One branch of a tree of size conditions.
  struct Case {
    ir::Expr condition;
    Code code;
  };
  /// The first whose condition holds. The last one's must.
  void choose(std::span<const Case> cases);
  void choose(std::initializer_list<Case> cases) { choose(std::span(cases.begin(), cases.end())); }

  /// Likewise in a kernel, on conditions that its threads agree on. The cases use the same shared
  /// memory, if they ask for the same.
  void choose_for_group(std::span<const Case> cases);

  /// Over [0, count), with a counter that the algebra knows to be so.
  void repeat(ir::Expr count, const IndexedCode& body, const char* name = "i");
  /// Likewise, for subscripts of registers.
  void unrolled(int count, const IndexedCode& body, const char* name = "j");
  /// Names an index that is in [0, extent).
  ir::Expr index(const char* name, ir::Expr value, ir::Expr extent);
  /// Runs `body` on that index, if it is below `extent`. It is not negative.
  void within(const char* name, ir::Expr value, ir::Expr extent, const IndexedCode& body);

  /// An array that is private to each thread.
  ir::Expr registers(const char* name, DType dtype, int count);
  bool is_registers(ir::Expr pointer) const { return registers_.contains(pointer); }
  /// An array for the whole group. Throws a DeviceError if the kernel's arrays no longer fit.
  ir::Expr shared(const char* name, DType dtype, int count);
  /// Names a place in an array as the start of another, which may have other elements.
  ir::Expr view(const char* name, DType dtype, ir::Expr address);

  /// Converts an index to the array's integers.
  void store(ir::Expr pointer, ir::Expr index, ir::Expr value);
  /// Every thread of the group must reach it.
  void barrier() { add(ir::Barrier{}); }

 private:
  void count_up(ir::Expr count, const IndexedCode& body, const char* name, ir::For::Kind kind);

  const target::Gpu& gpu_;
  ir::Expr group_;
  ir::Expr thread_;
  int threads_ = 0;
  std::unordered_set<ir::Expr> registers_;
  ir::Block shared_;
  int shared_bytes_ = 0;
  ir::Block spare_;  ///< Of `shared_`, what only another case uses.
};

/// Whether the algebra can tell that `factor` divides `index`.
bool is_multiple(ir::Expr index, ir::Expr factor);

}  // namespace plait::schedule::gpu
