// Written from NVIDIA's "Parallel Thread Execution ISA" and AMD's CDNA instruction set manuals, in
// their terms, and on purpose not from the compiler's own description of the fragments.
#include "gpu/emulation/instructions.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>

namespace plait::emulation {
namespace {

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

float from_f16(uint16_t bits) { return std::bit_cast<Half>(bits); }
uint16_t to_f16(float x) { return std::bit_cast<uint16_t>(static_cast<Half>(x)); }
float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
/// The instruction ignores the low 13 bits.
float from_tf32(uint32_t bits) { return std::bit_cast<float>(bits & ~0x1fffU); }

uint16_t to_bf16(float x) {
  if (std::isnan(x)) return 0x7fff;
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t kept = bits >> 16;
  const uint32_t dropped = bits & 0xffff;
  return kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2 == 1) ? 1 : 0);
}

/// To the nearest, with ties away from zero.
uint32_t to_tf32(float x) {
  return std::isnan(x) ? 0x7fffe000 : (std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffU;
}

template <auto Convert, class From>
void convert(Lane& lane) {
  lane.set(0, Convert(lane.get<From>(1)));
}

/// With .NaN, a NaN in either operand gives one. +0 is greater than -0.
template <bool IsMax>
void extreme(Lane& lane) {
  const auto a = lane.get<float>(1);
  const auto b = lane.get<float>(2);
  const bool is_less = a < b || (a == b && std::signbit(a));
  lane.set<float>(0, std::isnan(a) || std::isnan(b) ? NAN : is_less == IsMax ? b : a);
}

void add_f16_atomically(Lane& lane) {
  auto* at = lane.get<uint16_t*>(1);
  lane.set(0, *at);
  *at = to_f16(from_f16(*at) + from_f16(lane.get<uint16_t>(2)));
}

// Shared memory.

void to_shared_address(Lane& lane) {
  const size_t offset = lane.get<std::byte*>(1) - lane.shared_memory.data();
  require(offset < lane.shared_memory.size(), "an address is not in shared memory");
  lane.set(0, offset);
}

std::byte* shared_at(const Lane& lane, size_t operand, size_t bytes) {
  const auto offset = lane.get<uint32_t>(operand);
  require(offset + bytes <= lane.shared_memory.size(), "an access runs past shared memory");
  require(offset % bytes == 0, "a misaligned access to shared memory");
  return &lane.shared_memory[offset];
}

/// The destination is spoilt at once, since the copy might land at any time.
template <size_t Least>
void begin_copy(Lane& lane) {
  const auto bytes = lane.get<uint32_t>(2);
  require(bytes >= Least && bytes <= 16 && std::has_single_bit(bytes), "cp.async of a bad size");
  const PendingCopy copy{shared_at(lane, 0, bytes), lane.get<void*>(1), bytes,
                         lane.get<uint32_t>(3)};
  require(copy.read <= bytes, "cp.async reads more than it writes");
  require(copy.read == 0 || lane.get<uintptr_t>(1) % bytes == 0,
          "cp.async from a misaligned address");
  std::memset(copy.to, kPoison, bytes);
  lane.uncommitted.push_back(copy);
}

void commit_copies(Lane& lane) {
  lane.batches.push_back(lane.uncommitted);
  lane.uncommitted.clear();
}

void await_copies(Lane& lane) {
  for (; lane.batches.size() > lane.get<uint32_t>(0); lane.batches.pop_front()) {
    for (const PendingCopy& copy : lane.batches.front()) {
      std::memset(copy.to, 0, copy.bytes);
      if (copy.read > 0) std::memcpy(copy.to, copy.from, copy.read);
    }
  }
}

// Whole subgroups.

template <bool IsButterfly>
void shuffle(std::span<Lane> lanes) {
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const size_t source = lanes[lane].get<uint32_t>(2) ^ (IsButterfly ? lane : 0);
    require(source < lanes.size(), "a shuffle from outside the subgroup");
    lanes[lane].set(0, lanes[source].get<uint32_t>(1));
  }
}

/// Threads 0 to 7 give the rows of the first matrix, 8 to 15 of the second, and so on. Each four
/// consecutive threads receive one row, or with .trans one column, two elements apiece.
template <bool IsTransposed>
void load_matrices(std::span<Lane> lanes) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t rows[8][8];
    for (int row = 0; row < 8; ++row)
      std::memcpy(rows[row], shared_at(lanes[8 * matrix + row], 4, 16), 16);
    for (int lane = 0; lane < 32; ++lane) {
      for (int half = 0; half < 2; ++half) {
        const int along = lane % 4 * 2 + half;
        lanes[lane].set(matrix, IsTransposed ? rows[along][lane / 4] : rows[lane / 4][along], half);
      }
    }
  }
}

using Matrix = std::array<std::array<float, 16>, 16>;

float dot(const Matrix& a, int row, const Matrix& b, int column, float addend) {
  double sum = addend;
  for (int k = 0; k < 16; ++k) sum += double{a[row][k]} * b[k][column];
  return static_cast<float>(sum);
}

/// The operands are d (0 to 3), a (4 to 7), b (8 and 9) and c (10 to 13), unless `c` says
/// otherwise.
void accumulate_m16n8(std::span<Lane> lanes, const Matrix& a, const Matrix& b, int c = 10) {
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int in_group = lane % 4;
    for (int i = 0; i < 4; ++i) {
      const int row = i < 2 ? group : group + 8;
      lanes[lane].set(i, dot(a, row, b, in_group * 2 + (i & 1), lanes[lane].get<float>(c + i)));
    }
  }
}

template <float (*Decode)(uint16_t)>
void mma_m16n8k16(std::span<Lane> lanes) {
  Matrix a{};
  Matrix b{};
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int in_group = lane % 4;
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      const int column = in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0);
      a[row][column] = Decode(lanes[lane].get<uint16_t>(4 + i / 2, i % 2));
    }
    for (int i = 0; i < 4; ++i) {
      const int row = in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0);
      b[row][group] = Decode(lanes[lane].get<uint16_t>(8 + i / 2, i % 2));
    }
  }
  accumulate_m16n8(lanes, a, b);
}

/// The operands are d (0 to 3), a (4 and 5), b (6) and c (7 to 10).
void mma_m16n8k8_f16(std::span<Lane> lanes) {
  Matrix a{};
  Matrix b{};
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    for (int i = 0; i < 2; ++i) {
      const int along = lane % 4 * 2 + i;
      a[group][along] = from_f16(lanes[lane].get<uint16_t>(4, i));
      a[group + 8][along] = from_f16(lanes[lane].get<uint16_t>(5, i));
      b[along][group] = from_f16(lanes[lane].get<uint16_t>(6, i));
    }
  }
  accumulate_m16n8(lanes, a, b, 7);
}

/// By row of A, or by column of B.
using Bytes = std::array<std::array<int8_t, 32>, 16>;

/// It wraps.
uint32_t dot(const Bytes& a, int row, const Bytes& b, int column, uint32_t addend) {
  for (int k = 0; k < 32; ++k) addend += a[row][k] * b[column][k];
  return addend;
}

void mma_m16n8k32_s8(std::span<Lane> lanes) {
  Bytes a{};
  Bytes b{};
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int in_group = lane % 4;
    for (int i = 0; i < 16; ++i) {
      const int row = i < 4 || (i >= 8 && i < 12) ? group : group + 8;
      a[row][in_group * 4 + (i & 3) + (i >= 8 ? 16 : 0)] =
          lanes[lane].get<int8_t>(4 + i / 4, i % 4);
    }
    for (int i = 0; i < 8; ++i)
      b[group][in_group * 4 + (i & 3) + (i >= 4 ? 16 : 0)] =
          lanes[lane].get<int8_t>(8 + i / 4, i % 4);
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = (lane >> 2) + (i < 2 ? 0 : 8);
      lanes[lane].set(i, dot(a, row, b, lane % 4 * 2 + (i & 1), lanes[lane].get<uint32_t>(10 + i)));
    }
  }
}

void mma_m16n8k8_tf32(std::span<Lane> lanes) {
  Matrix a{};
  Matrix b{};
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int in_group = lane % 4;
    const auto operand = [&](int position) {
      return from_tf32(lanes[lane].get<uint32_t>(position));
    };
    a[group][in_group] = operand(4);
    a[group + 8][in_group] = operand(5);
    a[group][in_group + 4] = operand(6);
    a[group + 8][in_group + 4] = operand(7);
    b[in_group][group] = operand(8);
    b[in_group + 4][group] = operand(9);
  }
  accumulate_m16n8(lanes, a, b);
}

/// A[i][k] is item k % 4 of lane 16 * (k / 4) + i, and B[k][j] likewise with j for i. C[i][j] and
/// D[i][j] are item i % 4 of lane 16 * (i / 4) + j.
template <float (*Decode)(uint16_t)>
void mfma_16x16x16(std::span<Lane> lanes) {
  require(lanes.size() == 64, "MFMA needs a wavefront of 64");
  Matrix a{};
  Matrix b{};
  for (int i = 0; i < 16; ++i) {
    for (int k = 0; k < 16; ++k) {
      a[i][k] = Decode(lanes[16 * (k / 4) + i].get<uint16_t>(1, k % 4));
      b[k][i] = Decode(lanes[16 * (k / 4) + i].get<uint16_t>(2, k % 4));
    }
  }
  for (int i = 0; i < 16; ++i) {
    for (int j = 0; j < 16; ++j) {
      const Lane& lane = lanes[16 * (i / 4) + j];
      lane.set(0, dot(a, i, b, j, lane.get<float>(3, i % 4)), i % 4);
    }
  }
}

/// Likewise, with K / 4 bytes in each lane.
template <int K>
void mfma_16x16_i8(std::span<Lane> lanes) {
  require(lanes.size() == 64, "MFMA needs a wavefront of 64");
  constexpr int kEach = K / 4;
  Bytes a{};
  Bytes b{};
  for (int i = 0; i < 16; ++i) {
    for (int k = 0; k < K; ++k) {
      a[i][k] = lanes[16 * (k / kEach) + i].get<int8_t>(1, k % kEach);
      b[i][k] = lanes[16 * (k / kEach) + i].get<int8_t>(2, k % kEach);
    }
  }
  for (int i = 0; i < 16; ++i) {
    for (int j = 0; j < 16; ++j) {
      const Lane& lane = lanes[16 * (i / 4) + j];
      lane.set(0, dot(a, i, b, j, lane.get<uint32_t>(3, i % 4)), i % 4);
    }
  }
}

// Warpgroups.

/// A matrix in one of the canonical layouts with a swizzle of 128 bytes.
struct SharedMatrix {
  std::span<std::byte> memory;
  uint64_t descriptor;
  bool is_mn_major;

  uint16_t at(size_t mn, size_t k) const {
    require(descriptor >> 62 == 1 && (descriptor >> 49 & 7) == 0,
            "the emulation lacks that swizzle");
    const auto field = [&](int first_bit) { return (descriptor >> first_bit & 0x3fff) << 4; };
    const size_t leading = field(16);
    const size_t stride = field(32);
    size_t offset =
        field(0) + (is_mn_major ? mn % 64 * 2 + mn / 64 * leading + k % 8 * 128 + k / 8 * stride
                                : mn % 8 * 128 + mn / 8 * stride + k * 2);
    offset ^= (offset >> 7 & 7) << 4;
    require(offset + 2 <= memory.size(), "a matrix runs past shared memory");
    uint16_t bits = 0;
    std::memcpy(&bits, &memory[offset], sizeof bits);
    return bits;
  }
};

/// The operands are d, two descriptors, three scales and two transpositions.
template <float (*Decode)(uint16_t)>
void begin_product(Lane& lane) {
  const size_t count = lane.operands.size() - 7;
  for (size_t scale = 2; scale < 5; ++scale)
    require(lane.get<uint32_t>(count + scale) == 1, "the emulation lacks that scale");
  const SharedMatrix a{lane.shared_memory, lane.get<uint64_t>(count),
                       lane.get<uint32_t>(count + 5) == 1};
  const SharedMatrix b{lane.shared_memory, lane.get<uint64_t>(count + 1),
                       lane.get<uint32_t>(count + 6) == 1};
  PendingProduct& product = lane.uncommitted_products.emplace_back();
  for (size_t i = 0; i < count; ++i) product.sums.push_back(static_cast<float*>(lane.operands[i]));
  product.compute = [a, b, count, thread = size_t{lane.thread % 128}] {
    std::vector<double> addends(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
      const size_t column = i / 4 * 8 + thread % 4 * 2 + i % 2;
      for (size_t k = 0; k < 16; ++k)
        addends[i] += double{Decode(a.at(row, k))} * Decode(b.at(column, k));
    }
    return addends;
  };
  product.addends = product.compute();
}

void commit_products(Lane& lane) {
  lane.product_batches.push_back(std::exchange(lane.uncommitted_products, {}));
}

void await_products(Lane& lane) {
  for (; lane.product_batches.size() > lane.get<uint32_t>(0); lane.product_batches.pop_front()) {
    for (const auto& [sums, addends, compute] : lane.product_batches.front()) {
      require(std::memcmp(compute().data(), addends.data(), addends.size() * sizeof(double)) == 0,
              "the operands of a wgmma change while it runs");
      for (size_t i = 0; i < sums.size(); ++i) *sums[i] = static_cast<float>(*sums[i] + addends[i]);
    }
  }
}

void prefetch(Lane& lane) {
  require(lane.get<uintptr_t>(0) % 16 == 0 && lane.get<uint32_t>(1) % 16 == 0,
          "a misaligned prefetch");
}

/// Kernels run one after another here, and memory has one view.
void nothing(Lane&) {}

constexpr Instruction kInstructions[] = {
    {"cvt.f32.f16", 2, convert<from_f16, uint16_t>},
    {"cvt.rn.f16.f32", 2, convert<to_f16, float>},
    {"cvt.rn.bf16.f32", 2, convert<to_bf16, float>},
    {"cvt.rna.tf32.f32", 2, convert<to_tf32, float>},
    {"ex2.approx.ftz.f32", 2, convert<exp2f, float>},
    {"min.NaN.f32", 3, extreme<false>},
    {"max.NaN.f32", 3, extreme<true>},
    {"atom.add.noftz.f16", 3, add_f16_atomically},
    {"cvta.to.shared", 2, to_shared_address},
    {"cp.async.ca.shared.global", 4, begin_copy<4>},
    {"cp.async.cg.shared.global", 4, begin_copy<16>},
    {"cp.async.commit_group", 0, commit_copies},
    {"cp.async.wait_group", 1, await_copies},
    {"shfl.bfly", 3, nullptr, shuffle<true>},
    {"shfl.idx", 3, nullptr, shuffle<false>},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", 5, nullptr, load_matrices<false>},
    {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", 5, nullptr, load_matrices<true>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 14, nullptr, mma_m16n8k16<from_f16>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 14, nullptr, mma_m16n8k16<from_bf16>},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 14, nullptr, mma_m16n8k8_tf32},
    {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", 11, nullptr, mma_m16n8k8_f16},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", 14, nullptr, mma_m16n8k32_s8},
    {"wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16", 39, begin_product<from_f16>},
    {"wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16", 39, begin_product<from_bf16>},
    {"wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16", 71, begin_product<from_f16>},
    {"wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16", 71, begin_product<from_bf16>},
    {"wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16", 135, begin_product<from_f16>},
    {"wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16", 135, begin_product<from_bf16>},
    {"wgmma.commit_group.sync.aligned", 0, commit_products},
    {"wgmma.wait_group.sync.aligned", 1, await_products},
    {"wgmma.fence.sync.aligned", 0, nothing},
    {"fence.proxy.async.shared::cta", 0, nothing},
    {"griddepcontrol.wait", 0, nothing},
    {"griddepcontrol.launch_dependents", 0, nothing},
    {"", 0, nothing},
    {"cp.async.bulk.prefetch.L2.global", 2, prefetch},
    {"v_mfma_f32_16x16x16f16", 4, nullptr, mfma_16x16x16<from_f16>},
    {"v_mfma_f32_16x16x16bf16_1k", 4, nullptr, mfma_16x16x16<from_bf16>},
    {"v_mfma_i32_16x16x16i8", 4, nullptr, mfma_16x16_i8<16>},
    {"v_mfma_i32_16x16x32_i8", 4, nullptr, mfma_16x16_i8<32>},
};

}  // namespace

std::span<const Instruction> instructions() { return kInstructions; }

}  // namespace plait::emulation
