// A mask becomes the bits of an integer. AVX-512 has an instruction that lists the lanes that hold,
// and other processors look them up, eight at a time.
#include "codegen/llvm/masks.hpp"

#include <algorithm>
#include <numeric>

#include "codegen/llvm/memory.hpp"

namespace plait::codegen {
namespace {

constexpr int kTableLanes = 8;

Value bits_of(Builder& builder, Value mask) {
  LLVMTypeRef bits = LLVMIntTypeInContext(LLVMGetTypeContext(LLVMTypeOf(mask)), lanes_of(mask));
  return LLVMBuildZExt(builder, LLVMBuildBitCast(builder, mask, bits, ""), builder.type(ir::kIndex),
                       "");
}

/// For each byte, the numbers of the bits that are set in it, as the bytes of a word.
Value table_of_lanes(Builder& builder) {
  constexpr const char* kName = "lanes_of_mask";
  LLVMModuleRef module = LLVMGetGlobalParent(LLVMGetBasicBlockParent(builder.current_block()));
  if (Value known = LLVMGetNamedGlobal(module, kName)) return known;
  Values words;
  for (int mask = 0; mask < 1 << kTableLanes; ++mask) {
    int64_t word = 0;
    for (int lane = kTableLanes; lane-- > 0;) {
      if ((mask >> lane & 1) != 0) word = word << 8 | lane;
    }
    words.push_back(builder.index(word));
  }
  Value contents = LLVMConstArray2(builder.type(ir::kIndex), words.data(), words.size());
  Value table = LLVMAddGlobal(module, LLVMTypeOf(contents), kName);
  LLVMSetInitializer(table, contents);
  LLVMSetGlobalConstant(table, 1);
  LLVMSetLinkage(table, LLVMPrivateLinkage);
  return table;
}

/// The numbers of the lanes that hold, and then any others.
Value lanes_that_hold(Builder& builder, Value mask) {
  const int lanes = lanes_of(mask);
  const ir::Type type = ir::Type(DType::I32).with_lanes(lanes);
  if (lanes == 1) return builder.integer(type, 0);
  if (lanes > kTableLanes) {
    Value all = builder.ramp(type, 1);
    return builder.intrinsic("llvm.x86.avx512.mask.compress", {builder.type(type)},
                             {all, all, mask});
  }
  Value word =
      element_address(builder, DType::I64, table_of_lanes(builder), bits_of(builder, mask));
  Value bytes =
      LLVMBuildLoad2(builder, builder.type(ir::Type(DType::U8).with_lanes(lanes)), word, "");
  return LLVMBuildZExt(builder, bytes, builder.type(type), "");
}

}  // namespace

Value count_lanes(Builder& builder, Value mask) {
  return builder.intrinsic("llvm.ctpop", {builder.type(ir::kIndex)}, {bits_of(builder, mask)});
}

Value list_lanes(Builder& builder, Value to, Value first, Value mask) {
  const int lanes = lanes_of(mask);
  const int width = std::min(lanes, std::max(builder.cpu().lanes(DType::I32), kTableLanes));
  Value count = builder.index(0);
  for (int done = 0; done < lanes; done += width) {
    std::vector<int> positions(width);
    std::iota(positions.begin(), positions.end(), done);
    Value part = width == lanes ? mask : builder.shuffle(mask, mask, positions);
    Value start = LLVMBuildAdd(builder, first, builder.integer(DType::I32, done), "");
    Value listed =
        LLVMBuildAdd(builder, builder.splat(start, width), lanes_that_hold(builder, part), "");
    LLVMSetAlignment(
        LLVMBuildStore(builder, listed, element_address(builder, DType::I32, to, count)), 1);
    count = LLVMBuildAdd(builder, count, count_lanes(builder, part), "");
  }
  return count;
}

Value no_lane(Builder& builder, Value mask) {
  return LLVMBuildIsNull(builder, bits_of(builder, mask), "");
}

Value at_first_lane(Builder& builder, Value mask, Value values) {
  if (lanes_of(mask) == 1) return values;
  Value lane = builder.intrinsic(
      "llvm.cttz", {builder.type(ir::kIndex)},
      {bits_of(builder, mask), /*zero_is_poison=*/builder.integer(DType::Bool, 1)});
  return LLVMBuildExtractElement(builder, values, lane, "");
}

}  // namespace plait::codegen
