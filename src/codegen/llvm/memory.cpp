#include "codegen/llvm/memory.hpp"

#include <algorithm>

#include "codegen/llvm/operations.hpp"
#include "target/cpu/strides.hpp"

namespace plait::codegen {
namespace {

/// 0 if it is not a constant.
int64_t constant_stride(const Access& access) {
  const bool is_constant = access.stride != nullptr && LLVMIsAConstantInt(access.stride) != nullptr;
  return is_constant ? LLVMConstIntGetSExtValue(access.stride) : 0;
}

bool is_dense(const Access& access) {
  return !access.type.is_vector() || constant_stride(access) == 1;
}

bool is_masked(const Access& access) {
  return access.guard != nullptr && lanes_of(access.guard) > 1;
}

Access unguarded(Access access) {
  access.guard = nullptr;
  return access;
}

/// The address of an element that is certain to be accessed.
Value valid_address(Builder& builder, const Access& access, Value pointer, Value index) {
  LLVMTypeRef element = builder.stored_type(access.type.element);
  return LLVMBuildInBoundsGEP2(builder, element, pointer, &index, 1, "");
}

/// Of each lane of a strided access without a mask. Scalar addresses fold into the instructions.
Values lane_addresses(Builder& builder, const Access& access) {
  Values addresses = {valid_address(builder, access, access.pointer, access.index)};
  for (int i = 1; i < access.type.lanes; ++i) {
    addresses.push_back(valid_address(builder, access, addresses.back(), access.stride));
  }
  return addresses;
}

/// What the masked intrinsics take: one address if the access is dense, else a vector of them.
Value masked_address(Builder& builder, const Access& access) {
  Value address = element_address(builder, access.type.element, access.pointer, access.index);
  if (is_dense(access) || access.stride == nullptr) return address;
  const int lanes = access.type.lanes;
  Value offsets = LLVMBuildMul(builder, builder.splat(access.stride, lanes),
                               builder.ramp(ir::kIndex.with_lanes(lanes), 1), "");
  return element_address(builder, access.type.element, address, offsets);
}

/// The same mask, through a vector register that LLVM cannot see into.
Value opaque(Builder& builder, Value mask) {
  const int lanes = lanes_of(mask);
  LLVMContextRef context = LLVMGetTypeContext(builder.void_type());
  LLVMTypeRef filled =
      LLVMVectorType(LLVMIntTypeInContext(context, 8 * builder.cpu().vector_bytes / lanes), lanes);
  Value hidden = builder.barrier("=x,0", filled, {LLVMBuildSExt(builder, mask, filled, "")});
  return builder.compare(LLVMIntSLT, hidden, LLVMConstNull(filled));
}

Value mask_of(Builder& builder, const Access& access) {
  const ir::Type type = access.type;
  if (access.guard == nullptr)
    return builder.integer(ir::Type(DType::Bool).with_lanes(type.lanes), 1);
  // With AVX2, LLVM 19 splits an access that is wider than a register. If it can then tell that a
  // half of a variable mask is all false, it may load that half with no mask at all.
  const target::Cpu& cpu = builder.cpu();
  const bool is_split =
      cpu.masked_bytes > 1 && cpu.has_masks(type.element) && type.lanes > cpu.lanes(type.element);
  return is_split && LLVMIsConstant(access.guard) == 0 ? opaque(builder, access.guard)
                                                       : access.guard;
}

bool needs_intrinsic(const Access& access) {
  return is_masked(access) || lanes_of(access.index) > 1;
}

Value load_at(Builder& builder, ir::Type type, Value address) {
  Value loaded = LLVMBuildLoad2(builder, builder.stored_type(type), address, "");
  LLVMSetAlignment(loaded, 1);
  return from_stored(builder, loaded, type);
}

void store_at(Builder& builder, Value stored, Value address) {
  LLVMSetAlignment(LLVMBuildStore(builder, stored, address), 1);
}

/// A strided load, from the dense vectors between its lowest element and its highest. The last one
/// overlaps its neighbour, so that it ends there. A mask leaves out all that lies between lanes.
Value load_and_shuffle(Builder& builder, const Access& access, Value fill) {
  const int lanes = access.type.lanes;
  const auto stride = static_cast<int>(constant_stride(access));
  const int lowest = std::min(stride * (lanes - 1), 0);
  const int highest = std::max(stride * (lanes - 1), 0);
  Value result = nullptr;
  for (int next = lowest; next <= highest; next += lanes) {
    const int start = std::min(next, highest + 1 - lanes);
    std::vector<int> positions(lanes);
    std::vector<int> owners(lanes, lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const int offset = lane * stride;
      const bool is_here = offset >= next && offset < next + lanes;
      positions[lane] = is_here ? lanes + offset - start : lane;
      if (is_here) owners[offset - start] = lane;
    }
    Access dense = access;
    dense.index = LLVMBuildAdd(builder, access.index, builder.index(start), "");
    dense.stride = builder.index(1);
    if (access.guard != nullptr)
      dense.guard = builder.shuffle(access.guard, LLVMConstNull(LLVMTypeOf(access.guard)), owners);
    Value part = load(builder, dense, LLVMConstNull(builder.type(access.type)));
    result = builder.shuffle(result != nullptr ? result : part, part, positions);
  }
  return access.guard != nullptr ? builder.select(access.guard, result, fill) : result;
}

}  // namespace

Value element_address(Builder& builder, DType element, Value pointer, Value index) {
  // From one pointer and offsets that prove to be all 0, LLVM would make one address.
  Value pointers = builder.splat(pointer, lanes_of(index));
  return LLVMBuildGEP2(builder, builder.stored_type(element), pointers, &index, 1, "");
}

Value load(Builder& builder, const Access& access, Value fill) {
  const ir::Type type = access.type;
  if (access.guard != nullptr && !is_masked(access)) {
    return builder.only_if(
        access.guard, [&] { return load(builder, unguarded(access), fill); }, fill);
  }
  if (target::is_shuffled(constant_stride(access), type.lanes) &&
      (!is_masked(access) || builder.cpu().has_masks(type.element))) {
    return load_and_shuffle(builder, access, fill);
  }
  if (needs_intrinsic(access)) {
    Value address = masked_address(builder, access);
    Value loaded = builder.intrinsic(is_dense(access) ? "llvm.masked.load" : "llvm.masked.gather",
                                     {builder.stored_type(type), LLVMTypeOf(address)},
                                     {address, /*alignment=*/builder.integer(DType::I32, 1),
                                      mask_of(builder, access), to_stored(builder, fill, type)});
    return from_stored(builder, loaded, type);
  }
  if (is_dense(access)) {
    return load_at(builder, type, valid_address(builder, access, access.pointer, access.index));
  }
  const Values addresses = lane_addresses(builder, access);
  return builder.each_lane(type,
                           [&](int i) { return load_at(builder, type.scalar(), addresses[i]); });
}

void stream(Builder& builder, const Access& access, Value value) {
  const int bytes = builder.cpu().vector_bytes;
  if (access.guard != nullptr || needs_intrinsic(access) || !is_dense(access) ||
      access.type.lanes * size_of(access.type.element) % bytes != 0) {
    store(builder, access, value);
    return;
  }
  Value stored = to_stored(builder, value, access.type);
  Value address = valid_address(builder, access, access.pointer, access.index);
  Value excess =
      LLVMBuildAnd(builder, LLVMBuildPtrToInt(builder, address, builder.type(ir::kIndex), ""),
                   builder.index(bytes - 1), "");
  LLVMBasicBlockRef aligned = builder.new_block("aligned");
  LLVMBasicBlockRef unaligned = builder.new_block("unaligned");
  LLVMBasicBlockRef after = builder.new_block("stored");
  builder.expect(LLVMBuildIsNull(builder, excess, ""), aligned, unaligned);

  builder.enter(aligned);
  Value streaming = LLVMBuildStore(builder, stored, address);
  LLVMSetAlignment(streaming, bytes);
  // LLVM merges two plain stores that end the arms of a branch, and drops the hint.
  LLVMSetVolatile(streaming, 1);
  LLVMContextRef context = LLVMGetTypeContext(builder.void_type());
  LLVMMetadataRef one = LLVMValueAsMetadata(builder.integer(DType::I32, 1));
  constexpr std::string_view kHint = "nontemporal";
  LLVMSetMetadata(streaming, LLVMGetMDKindIDInContext(context, kHint.data(), kHint.size()),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &one, 1)));
  LLVMBuildBr(builder, after);

  builder.enter(unaligned);
  store_at(builder, stored, address);
  LLVMBuildBr(builder, after);
  builder.enter(after);
}

void finish_streams(Builder& builder) {
  // Elsewhere they are ordered like any other stores.
  if (builder.cpu().triple.starts_with("x86")) builder.intrinsic("llvm.x86.sse.sfence", {}, {});
}

void store(Builder& builder, const Access& access, Value value) {
  if (access.guard != nullptr && !is_masked(access)) {
    builder.only_if(access.guard, [&] { store(builder, unguarded(access), value); });
    return;
  }
  Value stored = to_stored(builder, value, access.type);
  if (needs_intrinsic(access)) {
    Value address = masked_address(builder, access);
    builder.intrinsic(
        is_dense(access) ? "llvm.masked.store" : "llvm.masked.scatter",
        {LLVMTypeOf(stored), LLVMTypeOf(address)},
        {stored, address, /*alignment=*/builder.integer(DType::I32, 1), mask_of(builder, access)});
  } else if (is_dense(access)) {
    store_at(builder, stored, valid_address(builder, access, access.pointer, access.index));
  } else {
    const Values addresses = lane_addresses(builder, access);
    for (int i = 0; i < access.type.lanes; ++i) {
      store_at(builder, builder.lane(stored, i), addresses[i]);
    }
  }
}

}  // namespace plait::codegen
