#include "codegen/llvm/builder.hpp"

#include "base/support.hpp"

namespace plait::codegen {

int lanes_of(Value value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return 1;
  return static_cast<int>(LLVMGetVectorSize(type));
}

Builder::Builder(LLVMModuleRef module, const target::Cpu& cpu)
    : module_(module),
      context_(LLVMGetModuleContext(module)),
      cpu_(cpu),
      builder_(LLVMCreateBuilderInContext(context_)) {}

LLVMTypeRef Builder::type(ir::Type type) const {
  if (type.is_vector()) return LLVMVectorType(this->type(type.scalar()), type.lanes);
  if (type.is_pointer()) return pointer_type();
  switch (type.element) {
    case DType::F32: return LLVMFloatTypeInContext(context_);
    case DType::F64: return LLVMDoubleTypeInContext(context_);
    case DType::Bool: return LLVMInt1TypeInContext(context_);
    default: return LLVMIntTypeInContext(context_, 8 * size_of(type.element));
  }
}

LLVMTypeRef Builder::stored_type(ir::Type type) const {
  return this->type(type.is_bool() ? ir::Type(DType::U8).with_lanes(type.lanes) : type);
}

LLVMTypeRef Builder::pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }
LLVMTypeRef Builder::void_type() const { return LLVMVoidTypeInContext(context_); }

Value Builder::integer(ir::Type type, int64_t value) {
  return splat(LLVMConstInt(this->type(type.scalar()), value, /*SignExtend=*/1), type.lanes);
}

Value Builder::real(ir::Type type, double value) {
  return splat(LLVMConstReal(this->type(type.scalar()), value), type.lanes);
}

Value Builder::ramp(ir::Type type, int64_t step) {
  Values lanes;
  for (int i = 0; i < type.lanes; ++i) lanes.push_back(integer(type.scalar(), i * step));
  return type.is_vector() ? LLVMConstVector(lanes.data(), lanes.size()) : lanes[0];
}

Value Builder::splat(Value value, int lanes) {
  if (lanes_of(value) == lanes) return value;
  ensure(lanes_of(value) == 1, "a vector of {} lanes stands for one of {}", lanes_of(value), lanes);
  if (LLVMIsConstant(value) != 0) return LLVMConstVector(Values(lanes, value).data(), lanes);
  Value blank = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), lanes));
  Value first = LLVMBuildInsertElement(*this, blank, value, index(0), "");
  return shuffle(first, blank, std::vector<int>(lanes, 0));
}

Value Builder::lane(Value value, int position) {
  return lanes_of(value) == 1 ? value : LLVMBuildExtractElement(*this, value, index(position), "");
}

Value Builder::each_lane(ir::Type type, const std::function<Value(int)>& element) {
  if (!type.is_vector()) return element(0);
  Value vector = LLVMGetPoison(this->type(type));
  for (int i = 0; i < type.lanes; ++i) {
    vector = LLVMBuildInsertElement(*this, vector, element(i), index(i), "");
  }
  return vector;
}

Value Builder::shuffle(Value a, Value b, const std::vector<int>& positions) {
  Values mask = mapped(positions, [&](int position) { return integer(DType::I32, position); });
  return LLVMBuildShuffleVector(*this, a, b, LLVMConstVector(mask.data(), mask.size()), "");
}

Value Builder::select(Value condition, Value a, Value b) {
  return LLVMBuildSelect(*this, condition, a, b, "");
}

Value Builder::compare(LLVMIntPredicate predicate, Value a, Value b) {
  return LLVMBuildICmp(*this, predicate, a, b, "");
}

Value Builder::compare(LLVMRealPredicate predicate, Value a, Value b) {
  return LLVMBuildFCmp(*this, predicate, a, b, "");
}

Value Builder::declare(const std::string& name, LLVMTypeRef result, Types params) {
  if (Value known = LLVMGetNamedFunction(module_, name.c_str())) return known;
  LLVMTypeRef signature = LLVMFunctionType(result, params.data(), params.size(), /*IsVarArg=*/0);
  Value function = LLVMAddFunction(module_, name.c_str(), signature);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute("nounwind"));
  return function;
}

Value Builder::call(const std::string& name, LLVMTypeRef result, Values args) {
  Types params = mapped(args, LLVMTypeOf);
  LLVMTypeRef signature = LLVMFunctionType(result, params.data(), params.size(), /*IsVarArg=*/0);
  Value function = declare(name, result, params);
  return LLVMBuildCall2(*this, signature, function, args.data(), args.size(), "");
}

Value Builder::intrinsic(std::string_view name, Types overloads, Values args) {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  ensure(id != 0, "LLVM has no intrinsic {}", name);
  Value function = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  LLVMTypeRef signature = LLVMGlobalGetValueType(function);
  return LLVMBuildCall2(*this, signature, function, args.data(), args.size(), "");
}

Value Builder::barrier(std::string_view constraints, LLVMTypeRef result, Values args) {
  Types params = mapped(args, LLVMTypeOf);
  LLVMTypeRef signature = LLVMFunctionType(result, params.data(), params.size(), /*IsVarArg=*/0);
  Value nothing =
      LLVMGetInlineAsm(signature, "", 0, constraints.data(), constraints.size(),
                       /*HasSideEffects=*/1, /*IsAlignStack=*/0, LLVMInlineAsmDialectATT, 0);
  return LLVMBuildCall2(*this, signature, nothing, args.data(), args.size(), "");
}

LLVMAttributeRef Builder::attribute(std::string_view name, uint64_t value) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  return LLVMCreateEnumAttribute(context_, kind, value);
}

void Builder::begin(Value function) {
  function_ = function;
  // The first block holds the stack slots alone, ahead of its branch.
  enter(new_block("frame"));
  LLVMBasicBlockRef start = new_block("start");
  LLVMBuildBr(*this, start);
  enter(start);
}

Value Builder::stack_slot(LLVMTypeRef type) {
  LLVMBasicBlockRef here = current_block();
  LLVMPositionBuilderBefore(*this, LLVMGetLastInstruction(LLVMGetEntryBasicBlock(function_)));
  Value slot = LLVMBuildAlloca(*this, type, "");
  LLVMPositionBuilderAtEnd(*this, here);
  return slot;
}

LLVMBasicBlockRef Builder::new_block(const char* name) {
  return LLVMAppendBasicBlockInContext(context_, function_, name);
}

LLVMBasicBlockRef Builder::current_block() const { return LLVMGetInsertBlock(*this); }

void Builder::enter(LLVMBasicBlockRef block) {
  // Blocks are kept in the order of entry, so that a listing reads like the program.
  LLVMBasicBlockRef last = LLVMGetLastBasicBlock(function_);
  if (block != last) LLVMMoveBasicBlockAfter(block, last);
  LLVMPositionBuilderAtEnd(*this, block);
}

void Builder::expect(Value condition, LLVMBasicBlockRef usual, LLVMBasicBlockRef rare) {
  constexpr std::string_view kWeights = "branch_weights";
  constexpr std::string_view kProfile = "prof";
  LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context_, kWeights.data(), kWeights.size()),
                               LLVMValueAsMetadata(integer(DType::I32, 1 << 20)),
                               LLVMValueAsMetadata(integer(DType::I32, 1))};
  LLVMSetMetadata(LLVMBuildCondBr(*this, condition, usual, rare),
                  LLVMGetMDKindIDInContext(context_, kProfile.data(), kProfile.size()),
                  LLVMMetadataAsValue(context_, LLVMMDNodeInContext2(context_, weights, 3)));
}

void Builder::only_if(Value condition, const std::function<void()>& body) {
  LLVMBasicBlockRef then = new_block("then");
  LLVMBasicBlockRef after = new_block("after");
  LLVMBuildCondBr(*this, condition, then, after);
  enter(then);
  body();
  LLVMBuildBr(*this, after);
  enter(after);
}

Value Builder::only_if(Value condition, const std::function<Value()>& body, Value otherwise) {
  Value values[] = {otherwise, nullptr};
  LLVMBasicBlockRef sources[] = {current_block(), nullptr};
  only_if(condition, [&] {
    values[1] = body();
    sources[1] = current_block();
  });
  Value result = LLVMBuildPhi(*this, LLVMTypeOf(otherwise), "");
  LLVMAddIncoming(result, values, sources, 2);
  return result;
}

}  // namespace plait::codegen
