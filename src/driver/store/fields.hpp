// The structs that are stored, or are part of the cache's key. Each lists all its fields, so one
// that gains a field does not compile until it is named here.
//
// Only the build of plait that wrote these reads them, so they are free to change.
#pragma once

#include "driver/program/variant.hpp"
#include "driver/store/archive.hpp"
#include "target/target.hpp"

namespace plait::driver {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLAIT_FIELDS(Type, ...)                \
  inline auto fields_of(Stored, Type& value) { \
    auto& [__VA_ARGS__] = value;               \
    return std::tie(__VA_ARGS__);              \
  }
// NOLINTEND(bugprone-macro-parentheses)

PLAIT_FIELDS(target::Policy, deterministic, exact, precision)
PLAIT_FIELDS(target::ProductInstruction, name, a, b, sum, terms, lanes, per_cycle, latency,
             is_paired, most_rows, most_vectors, temporaries, intrinsic, call)
PLAIT_FIELDS(target::Cycles, kernel, parallel_launch, task, stage, row, straggle, l2_byte,
             streamed_byte, shared_byte, shared_run, reread_byte, memory_byte, saturating_threads,
             excess_memory, store, operation, transposed_element, gathered_element, fold_result,
             fold_operation, load, sum_stored, lane_added, packed_element, term_along_columns,
             term_along_depth, transformed_vector, scaled_element, scaled_row)
PLAIT_FIELDS(target::Cpu, name, description, triple, processor, features, vector_bytes, registers,
             spare_registers, fma_latency, fma_ports, has_fma, masked_bytes, l1_bytes, l2_bytes,
             l3_bytes, prefetches_into_l1, products, cycles, threads, policy)
PLAIT_FIELDS(target::Digit, of, divisor, count, step)
PLAIT_FIELDS(target::Fragment, slots, row, column)
PLAIT_FIELDS(target::MatrixInstruction, name, operands, m, n, k, a, b, c)
PLAIT_FIELDS(target::TileShape, rows, columns, depth, grid, buffers)
PLAIT_FIELDS(target::Tuning, most_stages, most_tensors, most_siblings, longest_lone_row, fma_tiles,
             leanest_fma_tile, most_sums_at_full_depth, most_sum_bytes, matrix_tiles, wgmma_tiles,
             most_plain_rows, fewest_steps_to_split, band_rows, largest_attention_tile,
             attention_bytes_per_element, largest_heads, fewest_keys_per_group, fewest_keys_to_skip,
             fewest_for_wide_accesses, short_row, longest_unrolled, row_threads, most_runs_abreast,
             most_held, resident_groups, fewest_lines_abreast, short_line, fewest_scan_blocks,
             fewest_scan_tuples, most_searched_updates, most_copy_bytes, updates_per_copy,
             most_resident_work, most_prefetched_bytes)
PLAIT_FIELDS(target::Gpu, name, description, dialect, architecture, subgroup, shared_bytes,
             static_shared_bytes, units, parameter_bytes, has_f64, has_wide_atomics,
             has_async_copies, has_matrix_loads, has_dependent_launch, matrices, tuning, policy)
PLAIT_FIELDS(target::Trainium, name, description, sbuf_bytes, has_constant_bias, transposes_exactly,
             partitions, bank_width, quadrant)
PLAIT_FIELDS(target::Target, cpu, gpu, trainium)

PLAIT_FIELDS(TensorInfo, name, dtype, shape, has_shape, is_sequence, is_optional)
PLAIT_FIELDS(Labels, of, items)
PLAIT_FIELDS(frontend::Signature, inputs, defaults, outputs, labels)

PLAIT_FIELDS(KernelInfo, name, source, origins)
PLAIT_FIELDS(CheckInfo, message, is_about_sizes)
PLAIT_FIELDS(lower::Overlaps::Output, first_write, takes_over, base)
PLAIT_FIELDS(lower::Overlaps, last_reads, outputs)
PLAIT_FIELDS(Manifest, target, inputs, outputs, kernels, kernel_of_launch, checks, overlaps)
PLAIT_FIELDS(Processor, machine, extensions)
PLAIT_FIELDS(runtime::KernelForm, pointers, scalars, threads, dynamic_shared_bytes, checks,
             starts_early, padding)
inline auto fields_of(Stored, codegen::KernelSource& value) {
  return std::tie(static_cast<runtime::KernelForm&>(value), value.name, value.text);
}
PLAIT_FIELDS(codegen::Sources, prelude, kernels)
PLAIT_FIELDS(DeviceKernels::Binary, first, count, bytes)
PLAIT_FIELDS(DeviceKernels, gpu, sources, options, source_of_launch, is_apart, built_for, binaries)
PLAIT_FIELDS(NkiModule, generation, text, weights)
/// Its bytes are stored apart: see stored_weights.hpp.
inline auto fields_of(Stored, Weight& value) { return std::tie(value.id.key, value.id.bytes); }
PLAIT_FIELDS(Artifact, manifest, objects, weights, device, nki, processor)
PLAIT_FIELDS(Compiled, binding, artifact, cache_name)

#undef PLAIT_FIELDS

}  // namespace plait::driver
