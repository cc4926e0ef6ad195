#pragma once

// Staging: converts 8-bit activations to the operands that the integer dot product takes.

#include "backends/cpu/gemm/kernel.h"

namespace junco::cpu {
namespace {

/// Writes the `count` bytes of a vector as 16-bit numbers.
JUNCO_INLINE void store_widened(std::byte* output, U8 bytes, int64_t count) {
  constexpr int64_t half = vector_bytes / 2;
#if defined(JUNCO_NEON)
  store_some(output, bits<I16>(vmovl_u8(vget_low_u8(bytes))), count);
  if (count > half) store_some(output + vector_bytes, bits<I16>(vmovl_high_u8(bytes)), count - half);
#else
  using Half = uint8_t __attribute__((vector_size(half)));
  struct Halves {
    Half low, high;
  };
  const auto halves = bits<Halves>(bytes);
  store_some(output, __builtin_convertvector(halves.low, I16), count);
  if (count > half) store_some(output + vector_bytes, __builtin_convertvector(halves.high, I16), count - half);
#endif
}

template <int OperandSize>
void stage(Rows input, Rows output, Extent extent, uint8_t flip) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    std::byte* to = row_of(output, row);
    const auto read = [&](int64_t at, int64_t count) JUNCO_BODY { return load_some<U8>(from + at, count) ^ flip; };
    if constexpr (OperandSize == 1) {
      fill_row<U8>(to, extent.columns, read);
    } else {
      for_each_chunk<vector_bytes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
        store_widened(to + 2 * at, read(at, count), count);
      });
    }
  }
}

/// This reads whole vectors, so the staged operands need a vector of padding after them.
template <typename Mac>
void sum_windows(const Windows& windows, int64_t count, int64_t run, int32_t factor, int32_t* sums) {
  const auto ones = bits<I32>(splat(uint8_t{1}));
  const int64_t whole = (run - 1) / vector_bytes * vector_bytes;
  const auto last_ones = bits<I32>(load_some<U8>(&ones, run - whole));
  WindowCursor cursor(windows);
  for (int64_t first = 0; first < count; first += lanes) {
    const std::byte* rows[lanes];
    cursor.next(rows, min<int64_t>(count - first, lanes));
    I32 totals[lanes] = {};
    for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
      const ptrdiff_t last = windows.segments[segment] + whole;
      for (ptrdiff_t at = windows.segments[segment]; at <= last; at += vector_bytes) {
        const I32 weights = at == last ? last_ones : ones;
        I32 bytes[lanes];
        JUNCO_UNROLL
        for (int i = 0; i < lanes; ++i) bytes[i] = load<I32>(rows[i] + at);
        JUNCO_UNROLL
        for (int i = 0; i < lanes; ++i) totals[i] = Mac::add(totals[i], bytes[i], weights);
      }
    }
    // A transposing reduction, which leaves each window's total in its own lane.
#if defined(JUNCO_NEON)
    totals[0] = vpaddq_s32(vpaddq_s32(totals[0], totals[1]), vpaddq_s32(totals[2], totals[3]));
#else
    JUNCO_UNROLL
    for (int half = lanes / 2; half > 0; half /= 2) {
      JUNCO_UNROLL
      for (int i = 0; i < half; ++i) {
        totals[i] = wrapping_add(zip<false>(totals[i], totals[i + half]), zip<true>(totals[i], totals[i + half]));
      }
    }
#endif
    store_some(sums + first, bits<U32>(totals[0]) * static_cast<uint32_t>(factor), count - first);
  }
}

}  // namespace
}  // namespace junco::cpu
