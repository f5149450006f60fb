// The named architectures. Each is described by the largest device that has it; a device that is
// present replaces those figures with its own.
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

/// The layouts are those of "Matrix Fragments for mma.m16n8k16" and "m16n8k8" in the PTX manual.
std::vector<MatrixInstruction> tensor_cores() {
  const Fragment c{4, {lane(4, 8, 1), slot(2, 2, 8)}, {lane(1, 4, 2), slot(1, 2, 1)}};
  const Fragment a{8, c.row, {lane(1, 4, 2), slot(1, 2, 1), slot(4, 2, 8)}};
  const Fragment b{4, {lane(1, 4, 2), slot(1, 2, 1), slot(2, 2, 8)}, {lane(4, 8, 1)}};
  const Fragment wide_a{4, {lane(4, 8, 1), slot(1, 2, 8)}, {lane(1, 4, 1), slot(2, 2, 4)}};
  const Fragment wide_b{2, {lane(1, 4, 1), slot(1, 2, 4)}, {lane(4, 8, 1)}};
  return {{"mma_m16n8k16_f16", DType::F16, 16, 8, 16, a, b, c},
          {"mma_m16n8k16_bf16", DType::BF16, 16, 8, 16, a, b, c},
          {"mma_m16n8k8_tf32", DType::F32, 16, 8, 8, wide_a, wide_b, c}};
}

/// V_MFMA_F32_16X16X16 on f16 and bf16, as in the CDNA 2 and CDNA 3 instruction set manuals.
std::vector<MatrixInstruction> matrix_cores() {
  const Coordinate across{lane(1, 16, 1)};
  const Coordinate along{lane(16, 4, 4), slot(1, 4, 1)};
  const Fragment a{4, across, along};
  const Fragment b{4, along, across};
  return {{"mfma_16x16x16_f16", DType::F16, 16, 16, 16, a, b, b},
          {"mfma_16x16x16_bf16", DType::BF16, 16, 16, 16, a, b, b}};
}

Gpu nvidia(int capability, const std::string& family, int units) {
  const std::string architecture = fmt::format("sm_{}", capability);
  Gpu gpu{"cuda:" + architecture, "NVIDIA " + family, Dialect::Cuda, architecture};
  gpu.units = units;
  gpu.static_shared_bytes = 48 << 10;
  if (capability < 80) return gpu;
  gpu.shared_bytes = 96 << 10;
  gpu.has_async_copies = gpu.has_matrix_loads = true;
  gpu.has_dependent_launch = capability >= 90;
  gpu.matrices = tensor_cores();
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

Gpu amd(const std::string& architecture, const std::string& family, int subgroup, int units) {
  Gpu gpu{"hip:" + architecture, "AMD " + family, Dialect::Hip, architecture, subgroup, 64 << 10};
  gpu.units = units;
  if (subgroup != 64) return gpu;
  gpu.matrices = matrix_cores();
  // Only reasoned. The next operands wait in registers, where the large tile has room for less.
  gpu.tuning.matrix_tiles = {{.rows = 128, .columns = 128, .depth = 2, .grid = {2, 2, 1}},
                             {.rows = 64, .columns = 64, .depth = 4, .grid = {2, 2, 1}}};
  return gpu;
}

Gpu intel(const std::string& architecture, const std::string& family, int units, bool has_f64) {
  return {.name = "opencl:" + architecture,
          .description = "Intel " + family,
          .dialect = Dialect::OpenCl,
          .subgroup = 16,
          .shared_bytes = 64 << 10,
          .units = units,
          .has_f64 = has_f64};
}

/// NVIDIA's later generations have all that the earlier ones do.
int capability_in(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  if (!name.starts_with(kPrefix)) return 0;
  int capability = 0;
  const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), capability);
  return end == name.end() ? capability : 0;
}

}  // namespace

const MatrixInstruction* Gpu::matrix_for(DType operands) const {
  if (operands == DType::F32 && policy.precision != Precision::Tf32) return nullptr;
  const auto found = std::ranges::find(matrices, operands, &MatrixInstruction::operands);
  return found != matrices.end() ? &*found : nullptr;
}

std::vector<Gpu> all_gpus() {
  return {nvidia(75, "Turing", 72),
          nvidia(80, "Ampere", 108),
          nvidia(86, "Ampere", 84),
          nvidia(89, "Ada", 142),
          nvidia(90, "Hopper", 132),
          nvidia(100, "Blackwell", 148),
          nvidia(120, "Blackwell", 188),
          amd("gfx90a", "CDNA 2", 64, 110),
          amd("gfx942", "CDNA 3", 64, 304),
          amd("gfx1100", "RDNA 3", 32, 96),
          amd("gfx1201", "RDNA 4", 32, 64),
          intel("dg2", "Arc", 32, false),
          intel("pvc", "Data Center GPU Max", 128, true)};
}

Gpu find_gpu(std::string_view name) {
  const std::vector<Gpu> gpus = all_gpus();
  if (const auto found = std::ranges::find(gpus, name, &Gpu::name); found != gpus.end())
    return *found;
  if (const int capability = capability_in(name); capability >= 80)
    return nvidia(capability, "GPU", 128);
  fail<InputError>("unknown target {}; the GPU architectures are {}", quote(name),
                   join(gpus, ", ", [](const Gpu& gpu) { return gpu.name; }));
}

}  // namespace plait::target
