// LLVM's instruction builder, with shorthands for types, constants, calls and branches.
#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/llvm/handles.hpp"
#include "ir/expr.hpp"
#include "target/cpu.hpp"

namespace plait::codegen {

using Value = LLVMValueRef;
using Values = std::vector<Value>;
using Types = std::vector<LLVMTypeRef>;

int lanes_of(Value value);

class Builder {
 public:
  Builder(LLVMModuleRef module, const target::Cpu& cpu);
  operator LLVMBuilderRef() const { return builder_.get(); }  // NOLINT(*-explicit-*)
  const target::Cpu& cpu() const { return cpu_; }
  /// Whether the code is for AVX-512, and not only scheduled for it.
  bool has_wide_registers() const { return cpu_.features.find("+avx512f") != std::string::npos; }

  /// In a register, where a bool is one bit.
  LLVMTypeRef type(ir::Type type) const;
  /// In memory, where a bool is a byte.
  LLVMTypeRef stored_type(ir::Type type) const;
  LLVMTypeRef pointer_type() const;
  LLVMTypeRef void_type() const;

  /// Constants with the same value in every lane.
  Value integer(ir::Type type, int64_t value);
  Value real(ir::Type type, double value);
  Value index(int64_t value) { return integer(ir::kIndex, value); }
  /// The vector 0, step, 2 * step, ...
  Value ramp(ir::Type type, int64_t step);

  /// Repeats a scalar across the lanes, and leaves a vector as it is.
  Value splat(Value value, int lanes);
  /// A scalar is its own every lane.
  Value lane(Value value, int position);
  /// The vector, or for one lane the scalar, whose lanes `element` gives.
  Value each_lane(ir::Type type, const std::function<Value(int)>& element);
  Value shuffle(Value a, Value b, const std::vector<int>& positions);
  Value select(Value condition, Value a, Value b);
  Value compare(LLVMIntPredicate predicate, Value a, Value b);
  Value compare(LLVMRealPredicate predicate, Value a, Value b);

  /// The function of this name, which is declared if the module has none yet.
  Value declare(const std::string& name, LLVMTypeRef result, Types params);
  Value call(const std::string& name, LLVMTypeRef result, Values args);
  Value intrinsic(std::string_view name, Types overloads, Values args);
  /// An empty piece of assembly, which nothing that touches memory is moved across.
  Value barrier(std::string_view constraints, LLVMTypeRef result, Values args);
  LLVMAttributeRef attribute(std::string_view name, uint64_t value = 0) const;

  /// Makes `function` the one being built.
  void begin(Value function);
  /// Memory in the frame of that function, wherever the request is made.
  Value stack_slot(LLVMTypeRef type);
  LLVMBasicBlockRef new_block(const char* name);
  LLVMBasicBlockRef current_block() const;
  void enter(LLVMBasicBlockRef block);
  /// Branches to `rare` if the condition does not hold, and keeps that path out of the way.
  void expect(Value condition, LLVMBasicBlockRef usual, LLVMBasicBlockRef rare);
  /// Runs the code that `body` builds only if the condition holds.
  void only_if(Value condition, const std::function<void()>& body);
  /// Likewise, with a result.
  Value only_if(Value condition, const std::function<Value()>& body, Value otherwise);

 private:
  LLVMModuleRef module_;
  LLVMContextRef context_;
  const target::Cpu& cpu_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
  Value function_ = nullptr;
};

}  // namespace plait::codegen
