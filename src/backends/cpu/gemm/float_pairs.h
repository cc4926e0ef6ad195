#pragma once

// Float tiles whose NR is a multiple of half a vector, for layers such as those of 8, 24 or 40 channels, which would
// leave many of AVX-512's lanes idle.
//
// Each column has two neighbouring lanes, for the even and the odd steps of K, and they are added at the end. If a run
// is odd, both lanes take its last operand, with half of the weight each. A weight of zero would turn an infinity into
// NaN.

#include "backends/cpu/gemm/kernel.h"

namespace junco::cpu {
namespace {

struct FloatPairMac : FloatMac {
  static constexpr int kr = 2;

  JUNCO_INLINE static F32 broadcast(const std::byte* address) {
    return bits<F32>(_mm512_set1_epi64(load<int64_t>(address)));
  }
};

/// The sums of neighbouring lanes: those of `low`, and then those of `high`.
JUNCO_INLINE F32 add_neighbours(F32 low, F32 high) {
  const auto every_other = [&](int first)
                               JUNCO_BODY { return _mm512_permutex2var_ps(low, raw(2 * lane_numbers + first), high); };
  return every_other(0) + every_other(1);
}

constexpr int float_pair_mr = 8;

template <int Vectors>
void gemm_of_float_pairs(const GemmArgs& args) {
  constexpr int mr = float_pair_mr;
  const Windows& windows = args.windows;
  const ptrdiff_t paired_bytes = args.run / 2 * 8;
  WindowCursor cursor(windows);
  for (int64_t row = 0; row < args.extent.rows; row += mr) {
    const int64_t count = min<int64_t>(args.extent.rows - row, mr);
    const std::byte* rows[mr];
    cursor.next(rows, count);
    F32 parts[mr][Vectors] = {};
    const std::byte* weights = args.weights;
    const auto add_step = [&]<typename Mac>(ptrdiff_t at, Mac /*mac*/) JUNCO_BODY {
      F32 columns[Vectors];
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v, weights += vector_bytes) columns[v] = load_once<F32>(weights);
      opaque(weights);
      for_each_sum(parts, [&](F32& part, int m, int v)
                              JUNCO_BODY { part = fma(Mac::broadcast(rows[m] + at), columns[v], part); });
    };
    for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
      ptrdiff_t at = windows.segments[segment];
      for (const ptrdiff_t end = at + paired_bytes; at < end; at += 8) add_step(at, FloatPairMac());
      if (args.run % 2 != 0) add_step(at, FloatMac());
    }
    opaque(row);
    F32 sums[mr][(Vectors + 1) / 2];
    start_tile<GemmKind::f32>(sums, args, row, count);
    for_each_sum(sums, [&](F32& sum, int m, int v) JUNCO_BODY {
      sum += add_neighbours(parts[m][2 * v], parts[m][min(2 * v + 1, Vectors - 1)]);
    });
    finish_tile<GemmKind::f32>(sums, args, row, count);
  }
}

constexpr GemmMicrokernel float_pairs_row() {
  GemmMicrokernel row{"f32_pairs",       JUNCO_ISA_NAME,     GemmKind::f32,
                      FloatMac::operand, FloatMac::weight,   FloatMac::accumulator,
                      FloatPairMac::kr,  &float_pair_packer, 1};
  row.suits_any_layer = false;
  for (const auto run : {gemm_of_float_pairs<1>, gemm_of_float_pairs<2>, gemm_of_float_pairs<3>}) {
    row.tiles[row.tile_count] = {float_pair_mr, (row.tile_count + 1) * lanes / 2, run};
    ++row.tile_count;
  }
  return row;
}

}  // namespace
}  // namespace junco::cpu
