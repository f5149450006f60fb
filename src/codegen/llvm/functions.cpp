#include "codegen/llvm/functions.hpp"

#include <algorithm>
#include <variant>

#include "base/support.hpp"
#include "codegen/llvm/atomics.hpp"
#include "codegen/llvm/expressions.hpp"
#include "codegen/llvm/memory.hpp"
#include "codegen/llvm/operations.hpp"
#include "ir/shortcut.hpp"

namespace plait::codegen {
namespace {

using ir::Expr;

/// A `plait_kernel`.
Value declare_kernel(Builder& builder, const std::string& name) {
  return builder.declare(
      name, builder.void_type(),
      {builder.pointer_type(), builder.pointer_type(), builder.type(ir::kIndex)});
}

Value slot_address(Builder& builder, Value slots, size_t position) {
  return element_address(builder, DType::I64, slots, builder.index(static_cast<int64_t>(position)));
}

/// Spells the statements of one function.
class Body {
 public:
  Body(Builder& builder, Caller caller)
      : builder_(builder), caller_(caller), expressions_(builder, caller) {}

  /// The first parameters of `definition` are those of `function`.
  void fill(Value definition, const ir::Function& function) {
    builder_.begin(definition);
    for (size_t i = 0; i < function.params.size(); ++i) {
      expressions_.define(function.params[i], LLVMGetParam(definition, i));
    }
    reserve_launch_slots(function.body);
    exit_ = builder_.new_block("exit");
    emit(function.body);
    LLVMBuildBr(builder_, exit_);
    builder_.enter(exit_);
    if (has_streams_) finish_streams(builder_);
    LLVMBuildRetVoid(builder_);
  }

 private:
  /// One array serves every launch.
  void reserve_launch_slots(const ir::Block& body) {
    if (caller_.call == nullptr) return;
    size_t most = 1;
    ir::walk(body, [&](const ir::Stmt& stmt) {
      const auto* launch = std::get_if<ir::Launch>(&stmt.base());
      if (launch != nullptr) most = std::max(most, launch->args.size());
    });
    launch_slots_ = builder_.stack_slot(LLVMArrayType2(builder_.type(ir::kIndex), most));
  }

  void emit(const ir::Block& block) {
    for (const ir::Stmt& stmt : block) {
      expressions_.forget();
      std::visit([&](const auto& kind) { this->emit(kind); }, stmt.base());
    }
  }

  void emit(const ir::Let& let) {
    Value value = expressions_.value(let.value, let.var.type().lanes);
    if (let.is_mutable) {
      expressions_.define_mutable(let.var, value);
    } else {
      expressions_.define(let.var, value);
    }
  }

  void emit(const ir::Assign& assign) {
    const Values values = expressions_.values(assign.values);
    for (size_t i = 0; i < values.size(); ++i) {
      expressions_.assign(assign.vars[i], builder_.splat(values[i], assign.vars[i].type().lanes));
    }
    if (fills_wide_registers(assign.values)) {
      const std::string in_registers = join(values, ",", [](Value) { return "v"; });
      builder_.barrier(in_registers, builder_.void_type(), values);
    }
  }

  /// A step of AVX-512 that updates many sums has to end before the next one's loads begin.
  /// Otherwise LLVM starts the loads of several unrolled steps at once, and spills the sums.
  bool fills_wide_registers(const ir::Exprs& values) const {
    const target::Cpu& cpu = builder_.cpu();
    const auto is_register = [&](Expr value) {
      const DType dtype = value.dtype();
      return (dtype == DType::F32 || dtype == DType::F64 || dtype == DType::I32) &&
             value.type().lanes == cpu.lanes(dtype);
    };
    const int64_t count = std::ssize(values);
    return cpu.vector_bytes == 64 && builder_.has_wide_registers() && 3 * count > cpu.registers &&
           count < cpu.registers && std::ranges::all_of(values, is_register);
  }

  void emit(const ir::Store& store) {
    const int lanes =
        std::max({store.index.type().lanes, store.value.type().lanes, store.guard.type().lanes});
    Value value = expressions_.value(store.value, lanes);
    const Access target = expressions_.access(store.pointer, store.index, store.guard, lanes);
    (store.streams ? stream : codegen::store)(builder_, target, value);
    has_streams_ |= store.streams;
  }

  void emit(const ir::For& loop) {
    if (loop.kind == ir::For::Kind::Thread) {
      emit_tasks(loop);
    } else {
      emit_serial(loop);
    }
  }

  /// The test is at the bottom, so LLVM knows that the body runs, and may hoist its loads.
  void emit_serial(const ir::For& loop) {
    Value begin = expressions_.value(loop.begin);
    Value end = expressions_.value(loop.end);
    builder_.only_if(builder_.compare(LLVMIntSLT, begin, end), [&] {
      LLVMBasicBlockRef before = builder_.current_block();
      LLVMBasicBlockRef top = builder_.new_block("loop");
      LLVMBuildBr(builder_, top);
      builder_.enter(top);
      Value counter = LLVMBuildPhi(builder_, LLVMTypeOf(begin), "");
      LLVMAddIncoming(counter, &begin, &before, 1);
      expressions_.define(loop.var, counter);
      emit(loop.body);

      Value next = LLVMBuildNSWAdd(builder_, counter, builder_.index(1), "");
      Value again = builder_.compare(LLVMIntNE, next, end);
      expressions_.forget();
      if (loop.proceed.defined())
        again = LLVMBuildAnd(builder_, again, expressions_.value(loop.proceed), "");
      LLVMBasicBlockRef bottom = builder_.current_block();
      LLVMAddIncoming(counter, &next, &bottom, 1);
      LLVMBasicBlockRef done = builder_.new_block("done");
      LLVMBuildCondBr(builder_, again, top, done);
      builder_.enter(done);
    });
  }

  void emit_tasks(const ir::For& loop) {
    ensure(caller_.worker != nullptr, "only a kernel has a thread axis");
    LLVMBasicBlockRef top = builder_.new_block("next_task");
    LLVMBasicBlockRef body = builder_.new_block("task");
    LLVMBasicBlockRef done = builder_.new_block("done");
    LLVMBuildBr(builder_, top);
    builder_.enter(top);
    Value task = builder_.call("plait_rt_next_task", builder_.type(ir::kIndex), {caller_.worker});
    LLVMBuildCondBr(builder_, builder_.compare(LLVMIntSGE, task, builder_.index(0)), body, done);
    builder_.enter(body);
    expressions_.define(loop.var, task);
    emit(loop.body);
    LLVMBuildBr(builder_, top);
    builder_.enter(done);
  }

  void emit(const ir::If& branch) {
    Value condition = expressions_.value(branch.condition);
    LLVMBasicBlockRef then = builder_.new_block("then");
    LLVMBasicBlockRef otherwise = builder_.new_block("else");
    LLVMBasicBlockRef after = builder_.new_block("after");
    LLVMBuildCondBr(builder_, condition, then, otherwise);
    builder_.enter(then);
    emit(branch.then);
    LLVMBuildBr(builder_, after);
    builder_.enter(otherwise);
    emit(branch.otherwise);
    LLVMBuildBr(builder_, after);
    builder_.enter(after);
  }

  void emit(const ir::Allocate& allocate) {
    ensure(allocate.memory == ir::Allocate::Memory::Stack && allocate.count.is_literal(),
           "{} has not been given its memory", quote(allocate.pointer.name()));
    LLVMTypeRef element = builder_.stored_type(allocate.pointer.dtype());
    Value slot = builder_.stack_slot(LLVMArrayType2(element, allocate.count.bits()));
    LLVMSetAlignment(slot, target::kCacheLine);
    expressions_.define(allocate.pointer, slot);
  }

  void emit(const ir::Atomic& atomic) {
    ensure(atomic.implementation == Atomics::Cpu, "an atomic has not been retargeted to the CPU");
    const DType dtype = atomic.pointer.dtype();
    Value element = expressions_.value(address(atomic.pointer, atomic.index));
    Value previous =
        atomic_update(builder_, atomic.op, dtype, element, expressions_.value(atomic.value));
    if (atomic.previous.defined()) expressions_.define(atomic.previous, previous);
  }

  void emit(const ir::Evaluate& evaluate) {
    Values args = expressions_.values(evaluate.call.args());
    if (evaluate.call.name() == ir::kTally) args.insert(args.begin(), caller_.worker);
    // The calling conventions let a caller ignore any scalar result, so void suits every callee.
    builder_.call(evaluate.call.name(), builder_.void_type(), args);
  }

  void emit(const ir::Prefetch& prefetch) {
    const auto option = [&](int value) { return builder_.integer(DType::I32, value); };
    builder_.intrinsic(
        "llvm.prefetch", {builder_.pointer_type()},
        {expressions_.value(prefetch.address), /*write=*/option(0),
         /*locality=*/option(builder_.cpu().prefetches_into_l1 ? 3 : 2), /*data=*/option(1)});
  }

  void emit(const ir::Check& check) {
    ensure(caller_.call != nullptr, "only a host function has checks");
    Value holds = expressions_.value(check.condition);
    if (check.check == ir::Check::kAlreadyReported) {
      return_unless(holds);
      return;
    }
    LLVMBasicBlockRef failed = builder_.new_block("failed");
    LLVMBasicBlockRef after = builder_.new_block("checked");
    LLVMBuildCondBr(builder_, holds, after, failed);
    builder_.enter(failed);
    builder_.call("plait_rt_fail", builder_.void_type(),
                  {caller_.call, builder_.index(check.check), expressions_.value(check.found),
                   expressions_.value(check.limit)});
    LLVMBuildBr(builder_, exit_);
    builder_.enter(after);
  }

  void emit(const ir::Launch& launch) {
    ensure(caller_.call != nullptr, "only a host function launches kernels");
    for (size_t i = 0; i < launch.args.size(); ++i) {
      const ir::Type type = launch.args[i].type();
      Value value = to_stored(builder_, expressions_.value(launch.args[i]), type);
      Value slot = slot_address(builder_, launch_slots_, i);
      const bool narrow = !type.is_pointer() && size_of(type.element) < size_of(DType::I64);
      if (narrow) LLVMBuildStore(builder_, builder_.index(0), slot);
      LLVMBuildStore(builder_, value, slot);
    }
    Value status = launch.reach.defined() ? enqueue(launch) : run(launch);
    return_unless(LLVMBuildIsNull(builder_, status, ""));
  }

  Value run(const ir::Launch& launch) {
    return builder_.call(
        "plait_rt_launch", builder_.type(ir::kIndex),
        {caller_.call, builder_.index(launch.kernel), declare_kernel(builder_, launch.function),
         launch_slots_, expressions_.value(ir::product(launch.extents))});
  }

  /// For a GPU.
  Value enqueue(const ir::Launch& launch) {
    return builder_.call(
        "plait_rt_enqueue", builder_.type(ir::kIndex),
        {caller_.call, builder_.index(launch.kernel), launch_slots_,
         expressions_.value(launch.extents.front()), expressions_.value(launch.reach)});
  }

  static void emit(const ir::Device& region) {
    ensure(false, "kernel {} has not been split from the host function", region.kernel);
  }

  static void emit(const ir::Copy&) { ensure(false, "only a GPU has wide copies"); }
  static void emit(const ir::Barrier&) { ensure(false, "only a GPU has barriers"); }

  void return_unless(Value condition) {
    LLVMBasicBlockRef after = builder_.new_block("ok");
    LLVMBuildCondBr(builder_, condition, after, exit_);
    builder_.enter(after);
  }

  Builder& builder_;
  Caller caller_;
  Expressions expressions_;
  Value launch_slots_ = nullptr;
  LLVMBasicBlockRef exit_ = nullptr;
  bool has_streams_ = false;
};

void mark(Builder& builder, Value function, std::string_view attribute) {
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, builder.attribute(attribute));
}

/// Declares `name` with the parameters of `function`, followed by `more`.
Value declare(Builder& builder, const std::string& name, const ir::Function& function,
              const Types& more = {}) {
  Types params = mapped(function.params, [&](Expr param) { return builder.type(param.type()); });
  append(params, more);
  Value declared = builder.declare(name, builder.void_type(), params);
  ensure(LLVMIsDeclaration(declared) != 0 && LLVMCountParams(declared) == params.size(),
         "{} is defined twice, or called with the wrong arguments", quote(name));
  // The runtime reaches a host function's one parameter from other threads too.
  if (!function.no_alias || function.kind == ir::Function::Kind::Host) return declared;
  for (size_t i = 0; i < function.params.size(); ++i) {
    if (!function.params[i].type().is_pointer()) continue;
    LLVMAddAttributeAtIndex(declared, i + 1, builder.attribute("noalias"));
  }
  return declared;
}

void define_host(Builder& builder, const ir::Function& function) {
  ensure(function.params.size() == 1, "a host function has one parameter");
  Value host = declare(builder, function.name, function);
  mark(builder, host, "noinline");
  mark(builder, host, "optnone");
  Body(builder, {.call = LLVMGetParam(host, 0)}).fill(host, function);
}

void define_shared(Builder& builder, const ir::Function& function) {
  Value shared = declare(builder, function.name, function);
  mark(builder, shared, "noinline");
  Body(builder, {}).fill(shared, function);
}

/// Only parameters can be `noalias`. So the body is a function of its own until it has been
/// optimised, and is then inlined into the `plait_kernel` that unpacks its arguments.
void define_kernel(Builder& builder, const ir::Function& function) {
  ensure(function.thread_axes.size() <= 1, "a CPU kernel has at most one thread axis");
  const std::string body_name = function.name + ".body";
  Value body =
      declare(builder, body_name, function, {builder.pointer_type(), builder.type(ir::kIndex)});
  LLVMSetLinkage(body, LLVMInternalLinkage);
  mark(builder, body, "alwaysinline");
  const size_t count = function.params.size();
  Body(builder,
       {.worker = LLVMGetParam(body, count), .worker_index = LLVMGetParam(body, count + 1)})
      .fill(body, function);

  Value kernel = declare_kernel(builder, function.name);
  builder.begin(kernel);
  Values args;
  for (size_t i = 0; i < count; ++i) {
    const ir::Type type = function.params[i].type();
    Value slot = slot_address(builder, LLVMGetParam(kernel, 0), i);
    Value stored = LLVMBuildLoad2(builder, builder.stored_type(type), slot, "");
    args.push_back(from_stored(builder, stored, type));
  }
  args.push_back(LLVMGetParam(kernel, 1));
  args.push_back(LLVMGetParam(kernel, 2));
  builder.call(body_name, builder.void_type(), args);
  LLVMBuildRetVoid(builder);
}

}  // namespace

void define_function(Builder& builder, const ir::Function& function) {
  switch (function.kind) {
    case ir::Function::Kind::Host: define_host(builder, function); break;
    case ir::Function::Kind::Device: define_kernel(builder, function); break;
    case ir::Function::Kind::Shared: define_shared(builder, function); break;
    case ir::Function::Kind::Mixed:
      ensure(false, "{} has not been split into host and device code", quote(function.name));
  }
}

}  // namespace plait::codegen
