// The named architectures. Each has the units of its largest device, and the shared memory that
// its code can count on in later ones too. A device that is present has its own figures instead.
#include "target/gpu.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::target {
namespace {

constexpr Digit lane(int divisor, int count, int step) {
  return {Digit::Of::Lane, divisor, count, step};
}
constexpr Digit slot(int divisor, int count, int step) {
  return {Digit::Of::Slot, divisor, count, step};
}

/// The layouts are those of the "Matrix Fragments" for each shape in the PTX manual.
std::vector<MatrixInstruction> tensor_cores(int capability) {
  const Coordinate across{lane(4, 8, 1)};
  const Fragment c{4, {lane(4, 8, 1), slot(2, 2, 8)}, {lane(1, 4, 2), slot(1, 2, 1)}};
  if (capability < 80)
    return {{"mma_m16n8k8_f16", DType::F16, 16, 8, 8, c, {2, c.column, across}, c}};
  const Fragment a{8, c.row, {lane(1, 4, 2), slot(1, 2, 1), slot(4, 2, 8)}};
  const Fragment b{4, {lane(1, 4, 2), slot(1, 2, 1), slot(2, 2, 8)}, across};
  const Fragment wide_a{4, {lane(4, 8, 1), slot(1, 2, 8)}, {lane(1, 4, 1), slot(2, 2, 4)}};
  const Fragment wide_b{2, {lane(1, 4, 1), slot(1, 2, 4)}, across};
  const Fragment byte_a{
      16, {lane(4, 8, 1), slot(4, 2, 8)}, {lane(1, 4, 4), slot(1, 4, 1), slot(8, 2, 16)}};
  const Fragment byte_b{8, {lane(1, 4, 4), slot(1, 4, 1), slot(4, 2, 16)}, across};
  return {{"mma_m16n8k16_f16", DType::F16, 16, 8, 16, a, b, c},
          {"mma_m16n8k16_bf16", DType::BF16, 16, 8, 16, a, b, c},
          {"mma_m16n8k8_tf32", DType::F32, 16, 8, 8, wide_a, wide_b, c},
          {"mma_m16n8k32_i8", DType::I8, 16, 8, 32, byte_a, byte_b, c}};
}

/// V_MFMA on a tile of 16 x 16, as in the CDNA instruction set manuals.
MatrixInstruction mfma(DType operands, int k) {
  const int slots = k / 4;
  const Coordinate across{lane(1, 16, 1)};
  const Coordinate along{lane(16, 4, slots), slot(1, slots, 1)};
  const Fragment c{4, {lane(16, 4, 4), slot(1, 4, 1)}, across};
  const std::string name = fmt::format("mfma_16x16x{}_{}", k, name_of(operands));
  return {name, operands, 16, 16, k, {slots, across, along}, {slots, along, across}, c};
}

Gpu nvidia(int capability, const std::string& family, int units) {
  const std::string architecture = fmt::format("sm_{}", capability);
  Gpu gpu{"cuda:" + architecture, "NVIDIA " + family, Dialect::Cuda, architecture};
  gpu.units = units;
  gpu.static_shared_bytes = 48 << 10;
  if (capability < 75) return gpu;
  gpu.shared_bytes = 64 << 10;
  gpu.has_matrix_loads = true;
  gpu.matrices = tensor_cores(capability);
  // Only reasoned. The next operands wait in registers.
  gpu.tuning.matrix_tiles = {{.rows = 128, .columns = 128, .depth = 4, .grid = {2, 4, 1}},
                             {.rows = 64, .columns = 64, .depth = 8, .grid = {2, 2, 2}}};
  if (capability < 80) return gpu;
  gpu.shared_bytes = 96 << 10;
  gpu.has_async_copies = true;
  gpu.has_dependent_launch = capability >= 90;
  // Only reasoned. Each has 96 KB of buffers, and the small one is for few results, so its warps
  // share the depth too.
  gpu.tuning.matrix_tiles = {
      {.rows = 128, .columns = 128, .depth = 4, .grid = {2, 2, 1}, .buffers = 3},
      {.rows = 64, .columns = 64, .depth = 4, .grid = {2, 2, 2}, .buffers = 6}};
  if (capability != 90) return gpu;
  gpu.shared_bytes = 227 << 10;
  // Only reasoned. A warp has 16 whole rows. An SM holds the buffers of one large group, or two of
  // the others.
  gpu.tuning.wgmma_tiles = {
      {.rows = 128, .columns = 256, .depth = 4, .grid = {1, 8, 1}, .buffers = 4},
      {.rows = 128, .columns = 128, .depth = 4, .grid = {1, 8, 1}, .buffers = 3},
      {.rows = 64, .columns = 64, .depth = 4, .grid = {1, 4, 1}, .buffers = 6}};
  return gpu;
}

/// `number` is the architecture's, as 0x90a is gfx90a's.
Gpu amd(int number, const std::string& family, int units) {
  const std::string architecture = fmt::format("gfx{:x}", number);
  const int subgroup = number < 0x1000 ? 64 : 32;
  Gpu gpu{"hip:" + architecture, "AMD " + family, Dialect::Hip, architecture, subgroup, 64 << 10};
  gpu.units = units;
  const bool is_since_cdna3 = number >= 0x940 && number < 0x1000;
  if (number != 0x908 && number != 0x90a && !is_since_cdna3) return gpu;
  gpu.matrices = {mfma(DType::F16, 16), mfma(DType::I8, is_since_cdna3 ? 32 : 16)};
  if (number != 0x908) gpu.matrices.push_back(mfma(DType::BF16, 16));
  // Only reasoned. The next operands wait in registers, where the large tile has room for less.
  gpu.tuning.matrix_tiles = {{.rows = 128, .columns = 128, .depth = 2, .grid = {2, 2, 1}},
                             {.rows = 64, .columns = 64, .depth = 4, .grid = {2, 2, 1}}};
  return gpu;
}

Gpu intel(const std::string& architecture, const std::string& family, int units, bool has_f64) {
  Gpu gpu = any_opencl_gpu();
  gpu.name = "opencl:" + architecture;
  gpu.description = "Intel " + family;
  gpu.subgroup = 16;
  gpu.parameter_bytes = 2048;
  gpu.units = units;
  gpu.has_f64 = has_f64;
  return gpu;
}

/// What follows the prefix, or 0.
int number_in(std::string_view name, std::string_view prefix, int base) {
  if (!name.starts_with(prefix)) return 0;
  int number = 0;
  const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), number, base);
  return end == name.end() ? number : 0;
}

}  // namespace

const MatrixInstruction* Gpu::matrix_for(DType operands) const {
  if (operands == DType::F32 && policy.precision != Precision::Tf32) return nullptr;
  const auto found = std::ranges::find(matrices, operands, &MatrixInstruction::operands);
  return found != matrices.end() ? &*found : nullptr;
}

std::vector<Gpu> all_gpus() {
  return {nvidia(75, "Turing", 72),       nvidia(80, "Ampere", 108),
          nvidia(86, "Ampere", 84),       nvidia(89, "Ada", 142),
          nvidia(90, "Hopper", 132),      nvidia(100, "Blackwell", 148),
          nvidia(120, "Blackwell", 188),  amd(0x908, "CDNA", 120),
          amd(0x90a, "CDNA 2", 110),      amd(0x942, "CDNA 3", 304),
          amd(0x950, "CDNA 4", 256),      amd(0x1030, "RDNA 2", 80),
          amd(0x1100, "RDNA 3", 96),      amd(0x1201, "RDNA 4", 64),
          intel("dg2", "Arc", 32, false), intel("pvc", "Data Center GPU Max", 128, true)};
}

Gpu any_opencl_gpu() {
  // No schedule gains from more shared memory, and a processor would offer megabytes.
  Gpu gpu{.dialect = Dialect::OpenCl, .shared_bytes = 64 << 10, .parameter_bytes = 1024};
  gpu.tuning.most_tensors = 34;  // A pointer takes 16 bytes.
  return gpu;
}

std::optional<Gpu> known_gpu(std::string_view name) {
  const std::vector<Gpu> gpus = all_gpus();
  if (const auto found = std::ranges::find(gpus, name, &Gpu::name); found != gpus.end())
    return *found;
  if (const int capability = number_in(name, "cuda:sm_", 10); capability >= 50)
    return nvidia(capability, "GPU", 128);
  if (const int number = number_in(name, "hip:gfx", 16); number >= 0x900)
    return amd(number, "GPU", 64);
  return std::nullopt;
}

Gpu find_gpu(std::string_view name) {
  if (const std::optional<Gpu> gpu = known_gpu(name)) return *gpu;
  fail<InputError>("unknown target {}; the main GPU architectures are {}", quote(name),
                   join(all_gpus(), ", ", [](const Gpu& gpu) { return gpu.name; }));
}

}  // namespace plait::target
