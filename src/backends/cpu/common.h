#pragma once

#include <algorithm>

#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels/api.h"
#include "base/arithmetic.h"
#include "ops/elements.h"

namespace junco::cpu {

inline Rows rows_of(const StepContext& context, ValueId id) {
  return {context.views[id].data, context.views[id].pitch};
}

/// Rows that kernels only read. With no pitch, one row is repeated.
inline Rows constant_rows(const void* elements, ptrdiff_t pitch = 0) {
  return {static_cast<std::byte*>(const_cast<void*>(elements)), pitch};
}

/// `rows`, starting at row `row` and byte `offset`.
inline Rows from(Rows rows, int64_t row, ptrdiff_t offset = 0) {
  return {rows.data + row * rows.pitch + offset, rows.pitch};
}

/// The epilogue for a kernel whose output starts `row` rows and `column` columns further on.
inline FloatEpilogue offset_by(FloatEpilogue params, int64_t row, int64_t column) {
  if (params.residual.data != nullptr) params.residual = from(params.residual, row, column * params.element_size);
  if (params.slopes != nullptr) params.slopes += column * params.element_size;
  params.residual_columns -= column;
  return params;
}

inline ptrdiff_t element_size(const Value& value) { return static_cast<ptrdiff_t>(size_of(value.dtype())); }

inline ptrdiff_t row_size(const Value& value) { return value.shape.back() * element_size(value); }

inline int64_t row_count(const Value& value) { return value.shape.product(0, value.shape.rank() - 1); }

/// Calls `kernel(input, output, extent)`, with the rows merged into one if both sides are contiguous.
template <typename Kernel>
void run_flat(Rows input, ptrdiff_t input_size, Rows output, ptrdiff_t output_size, Extent extent,
              const Kernel& kernel) {
  const bool dense = input.pitch == extent.columns * input_size && output.pitch == extent.columns * output_size;
  kernel(input, output, dense ? Extent{1, extent.rows * extent.columns} : extent);
}

inline uint8_t flip_of(DType dtype) { return dtype == DType::int8 ? 0x80 : 0; }

inline QuantParams quant_of(const ElementType& type) {
  const uint8_t flip = flip_of(type.dtype);
  return {type.quantization.scale(), static_cast<int16_t>(type.quantization.zero_point() + flip), flip};
}

inline QuantParams inverse_quant_of(const ElementType& type) {
  QuantParams quant = quant_of(type);
  quant.scale = 1.0f / quant.scale;
  return quant;
}

/// The most tasks that leave each at least `least` of `total`, as a multiple of the threads.
inline int64_t most_tasks(const StepContext& context, int64_t total, int64_t least) {
  const int64_t threads = context.pool.threads();
  return std::max<int64_t>(total / (least * threads) * threads, context.pool.least_tasks());
}

/// Calls `body(range, scratch)` for pieces of [0, total), split at multiples of `grain`, on as many threads as help.
template <typename Body>
void parallel_for(const StepContext& context, int64_t total, int64_t cycles, int64_t grain, const Body& body) {
  const int64_t tasks = context.pool.task_count(divide_up(total, grain), cycles);
  context.pool.run(tasks,
                   [&](int64_t task, Scratch& scratch) { body(split_range(total, tasks, task, grain), scratch); });
}

template <typename Body>
void parallel_for(const StepContext& context, int64_t total, int64_t cycles, const Body& body) {
  parallel_for(context, total, cycles, 1, body);
}

/// Calls `body(piece)` for near-equal pieces of `range`, of about `size` at most, cut at multiples of `grain`.
template <typename Body>
void for_each_piece(Interval range, int64_t size, int64_t grain, const Body& body) {
  if (range.size() <= size) return body(range);
  const int64_t step = round_up(divide_up(range.size(), divide_up(range.size(), size)), grain);
  for (int64_t begin = range.begin; begin < range.end; begin += step)
    body(Interval{begin, std::min(begin + step, range.end)});
}

/// How many bytes of a core's L1 and L2 caches a step plans to fill. Only the blocking of loops may depend on this:
/// results, algorithms and fusions must be the same on every machine.
struct CacheBudget {
  int64_t l1, l2;
};

/// This was tuned at 24 KiB of a 32 KiB L1, and 256 KiB of a 512 KiB or 1 MiB L2. The outer limits are for virtual
/// machines, which may report made-up sizes.
inline const CacheBudget& cache_budget() {
  static const CacheBudget budget = [] {
    const int64_t l2 = std::clamp(host_cpu().l2_bytes, 256 << 10, 2 << 20);
    return CacheBudget{std::clamp(host_cpu().l1_bytes, 16 << 10, 64 << 10) * 3 / 4,
                       std::clamp<int64_t>(256 << 10, l2 / 4, l2 / 2)};
  }();
  return budget;
}

/// The size of the widest vector. Scratch rows that kernels read in whole vectors are followed by this much padding.
constexpr int64_t max_simd_bytes = 64;

}  // namespace junco::cpu
