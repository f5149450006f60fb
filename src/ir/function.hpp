// Loop trees, and the functions that hold them: the last form before code generation.
//
// A variable is defined once, and is visible in the rest of the block that defines it. An
// expression is evaluated, loads and all, when its statement runs.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/atomics.hpp"
#include "ir/context.hpp"
#include "ir/expr.hpp"

namespace plait::ir {

struct Stmt;
using Block = std::vector<Stmt>;

/// Defines a variable. A scalar value is repeated across a vector variable's lanes, and a pointer
/// takes the variable's element type.
struct Let {
  Expr var;
  Expr value;
  bool is_mutable = false;
};

/// Changes mutable variables. All the values are evaluated before any variable changes.
struct Assign {
  Exprs vars;
  Exprs values;
};

/// Stores the lanes whose guard holds. A scalar value is repeated across a vector index's lanes.
struct Store {
  Expr pointer;
  Expr index;
  Expr value;
  Expr guard = boolean(true);
  /// A hint that nothing will read the elements soon, so that they need not stay in a cache.
  bool streams = false;
};

/// On a GPU: moves consecutive elements between two addresses, in one access of 4, 8 or 16 bytes.
/// An address in Global or Shared memory is aligned to that many. Where the guard is false, `from`
/// is not touched and zeros are written.
struct Copy {
  Expr to;
  Expr from;
  int count;
  Expr guard = boolean(true);
  /// From Global to Shared memory only. It is complete after `await_copies`.
  bool is_async = false;
};

/// On a GPU: waits for every thread of the group, and makes what each has written to Shared and
/// Global memory visible to the others.
struct Barrier {};

/// `for (var = begin; var < end; ++var)`. The bounds are evaluated once.
struct For {
  enum class Kind : uint8_t {
    Serial,
    /// A thread axis, which starts at 0. Each worker of the enclosing Device region runs some of
    /// the iterations, in any order, and each iteration runs once.
    Thread,
    /// On a GPU, a worker is a group of threads, and this is the second thread axis: the whole body
    /// of the first. It runs from 0 to a literal, and all its iterations run side by side.
    Member,
    /// Serial, with literal bounds. A GPU's compiler unrolls it, so Stack memory that is
    /// subscripted by its counter can stay in registers.
    Unrolled,
  };
  Expr var;
  Expr begin;
  Expr end;
  Block body;
  Kind kind = Kind::Serial;
  /// If defined, a serial loop also ends when this does not hold after an iteration.
  Expr proceed;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

/// Defines a pointer to `count` uninitialised elements, aligned for any access.
struct Allocate {
  enum class Memory : uint8_t {
    Stack,   ///< `count` is a literal. Private to each thread.
    Shared,  ///< `count` is a literal. On a GPU: the same memory in every thread of a group.
    // The rest are planned away before code generation.

    Worker,   ///< In a Device region: private to each worker.
    Global,   ///< In host code: passed from kernel to kernel.
    Carried,  ///< In a host loop: as Global, and it lasts through the next iteration.
  };
  Expr pointer;
  Expr count;
  Memory memory;
};

/// Combines a value into an element, indivisibly, and defines `previous` (unless that is undefined)
/// as what the element held before. Min and Max return NaN if either operand is one.
struct Atomic {
  Op op;  ///< Add, Sub, Mul, Min or Max.
  Expr pointer;
  Expr index;
  Expr value;
  Expr previous;
  Atomics implementation = Atomics::Cpu;
};

/// Runs a Call for its effect.
struct Evaluate {
  Expr call;
};

/// Asks for the cache line at an address, which need not be valid, to be brought into L2 or L1.
struct Prefetch {
  Expr address;
};

/// In host code: unless the condition holds, reports a failure with two indices, and returns.
struct Check {
  Expr condition;
  int check;  ///< From Context::add_check, or kAlreadyReported.
  Expr found = 0;
  Expr limit = 0;

  /// The runtime has recorded the failure itself, so the function only returns.
  static constexpr int kAlreadyReported = -1;
};

/// In a mixed function: code that every worker runs. It holds one Thread loop.
struct Device {
  Block body;
  int kernel;  ///< Numbers the regions of a function, for the runtime to report.
};

/// In a host function: runs a device function, after all that were launched before it. Returns if
/// the run is known to have failed.
struct Launch {
  std::string function;
  Exprs args;
  Exprs extents;  ///< One for each of the function's thread axes.
  int kernel;     ///< As in Device.
  /// For a GPU, once legalized: no index in the kernel, but for those that come from data, is
  /// further from 0 than this. Below 2^31, the kernel may compute them in 32 bits.
  Expr reach;
};

struct Stmt : std::variant<Let, Assign, Store, For, If, Allocate, Atomic, Evaluate, Prefetch, Check,
                           Device, Launch, Copy, Barrier> {
  using variant::variant;
  const variant& base() const { return *this; }
  variant& base() { return *this; }
};

/// What a GPU kernel's statements ask of its signature and its launch.
struct Needs {
  bool checks = false;
  /// Whether it may begin before the earlier kernel ends, and waits for that itself.
  bool starts_early = false;
  bool fixed_subgroup = false;
  /// Whether its shared memory comes from the launch, and not from declarations.
  bool dynamic_shared = false;
  /// The parameters that may be declared `restrict`.
  Exprs restricted;
};

struct Function {
  enum class Kind : uint8_t {
    Mixed,   ///< Host code with Device regions in it.
    Host,    ///< The entry point. Its one parameter is the runtime's `plait_call*`.
    Device,  ///< A kernel. Its Thread loop's `end` is undefined: the launch supplies it.
    Shared,  ///< An ordinary function that kernels call.
  };
  std::string name;
  Kind kind = Kind::Mixed;
  Exprs params;  ///< Variables. For a kernel, pointers come before scalars.
  Exprs thread_axes;
  /// Promises that memory written through one pointer parameter is not reached through another.
  bool no_alias = true;
  Block body;
  Needs needs;  ///< For a GPU, once legalized.
};

struct Module {
  std::shared_ptr<Context> context;
  /// The mixed or host function comes first.
  std::vector<Function> functions;
};

/// Calls `visit` on each statement, outer ones first.
void walk(const Block& block, const std::function<void(const Stmt&)>& visit);
/// The blocks directly inside a statement.
std::vector<Block*> blocks_of(Stmt& stmt);
std::vector<const Block*> blocks_of(const Stmt& stmt);
/// The expressions that a statement itself evaluates or assigns to, in order.
std::vector<Expr*> uses_of(Stmt& stmt);
Exprs uses_of(const Stmt& stmt);
/// The variable that a Let, For, Allocate or Atomic defines; otherwise undefined.
Expr definition_of(const Stmt& stmt);
/// Replaces every expression that `uses_of` lists, at any depth, except the conditions of Checks.
void transform_exprs(Block& block, const std::function<Expr(Expr)>& transform);
/// The variables that a block uses and does not define, in order of first use.
Exprs free_vars(const Block& block);

}  // namespace plait::ir
