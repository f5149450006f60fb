// A position's low bits choose within each part of the row, and its high bits among the parts.
#include "codegen/llvm/look_up.hpp"

#include "codegen/llvm/operations.hpp"
#include "target/cpu/look_ups.hpp"

namespace plait::codegen {

Value look_up(Builder& builder, const Access& row, int length, Value positions) {
  const int lanes = row.type.lanes;
  const ir::Type words = ir::Type(DType::I32).with_lanes(lanes);
  const auto vector_at = [&](int first) {
    Access part = row;
    part.type = words;
    part.index = LLVMBuildAdd(builder, row.index, builder.index(first), "");
    if (first + lanes > length) {
      part.guard = builder.compare(LLVMIntSLT, builder.ramp(words, 1),
                                   builder.integer(words, length - first));
    }
    Value zeros = builder.integer(words, 0);
    return first < length ? load(builder, part, zeros) : zeros;
  };
  Value at = convert(builder, positions, ir::kIndex.with_lanes(lanes), words);
  const int part_size = target::permuted_at_once(builder.cpu());
  Values parts;
  for (int first = 0; first < length; first += part_size) {
    parts.push_back(part_size == lanes
                        ? builder.intrinsic("llvm.x86.avx2.permd", {}, {vector_at(first), at})
                        : builder.intrinsic("llvm.x86.avx512.vpermi2var.d.512", {},
                                            {vector_at(first), at, vector_at(first + lanes)}));
  }
  for (int bit = part_size; parts.size() > 1; bit *= 2) {
    Value is_even =
        LLVMBuildIsNull(builder, LLVMBuildAnd(builder, at, builder.integer(words, bit), ""), "");
    Values chosen;
    for (size_t n = 0; n < parts.size(); n += 2)
      chosen.push_back(n + 1 < parts.size() ? builder.select(is_even, parts[n], parts[n + 1])
                                            : parts[n]);
    parts = std::move(chosen);
  }
  return LLVMBuildBitCast(builder, parts[0], builder.type(row.type), "");
}

}  // namespace plait::codegen
