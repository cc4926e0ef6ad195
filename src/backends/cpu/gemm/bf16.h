#pragma once

// The GEMM for `Precision::half` on x86: operands and weights are rounded to bfloat16, and the sums stay float32.
//
// `Bf16` supplies the instructions: bf16_instructions.h has the real ones, and the tests have a model of them.

#include "backends/cpu/gemm/bf16_packing.h"
#include "backends/cpu/gemm/kernel.h"

namespace junco::cpu {
namespace {

template <typename Bf16>
void stage_bf16(Rows input, Rows output, Extent extent, uint8_t /*flip*/) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    int16_t* to = row_of<int16_t>(output, row);
    for_each_chunk<2 * lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const F32 high = count > lanes ? load_some<F32>(from + at + lanes, count - lanes) : F32{};
      store_some(to + at, Bf16::round(load_some<F32>(from + at, count), high), count);
    });
  }
}

template <typename Bf16>
constexpr GemmMicrokernel bf16_row(double cost, int row_block, const GemmTile (&tiles)[4]) {
  constexpr GemmElement bfloat{GemmElement::bfloat, 16};
  GemmMicrokernel row{"bf16", JUNCO_ISA_NAME, GemmKind::f32, bfloat, bfloat, FloatMac::accumulator,
                      2,      &bf16_packer,   cost};
  for (const GemmTile& tile : tiles) row.tiles[row.tile_count++] = tile;
  row.row_block = row_block;
  row.stage = stage_bf16<Bf16>;
  return row;
}

/// Unlike kernel.h's loop, this one masks the last step of each run.
template <typename Bf16, int MR, int Vectors>
JUNCO_INLINE void bf16_tile(const GemmArgs& args, WindowCursor& cursor, int64_t row, int64_t count) {
  // Rows past the end repeat the first one, and are not stored.
  const std::byte* rows[MR];
  JUNCO_UNROLL
  for (int m = 0; m < MR; ++m) rows[m] = m == 0 || m < count ? cursor.next() : rows[0];
  F32 sums[MR][Vectors];
  start_tile<GemmKind::f32>(sums, args, row, count);
  const std::byte* weights = args.weights + sizeof(Bf16Panel);
  const auto step = [&](ptrdiff_t at, I32 mask) JUNCO_BODY {
    I32 columns[Vectors];
    JUNCO_UNROLL
    for (int v = 0; v < Vectors; ++v, weights += vector_bytes) columns[v] = load<I32>(weights);
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) {
      const I32 pair = splat(load<int32_t>(rows[m] + at)) & mask;
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[m][v] = Bf16::add(sums[m][v], pair, columns[v]);
    }
  };
  const I32 last_mask = splat(reinterpret_cast<const Bf16Panel*>(args.weights)->odd_runs ? 0xffff : -1);
  const Windows& windows = args.windows;
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    ptrdiff_t at = windows.segments[segment];
    for (const ptrdiff_t last = at + 4 * (windows.depth - 1); at != last; at += 4) step(at, splat(-1));
    step(at, last_mask);
  }
  finish_tile<GemmKind::f32>(sums, args, row, count);
}

template <typename Bf16, int MR, int Vectors>
void bf16_gemm(const GemmArgs& args) {
  WindowCursor cursor(args.windows);
  const int64_t rows = args.extent.rows;
  int64_t row = 0;
  // One or two rows are quicker by themselves than as part of a whole tile.
  for (; row + 2 < rows; row += MR) bf16_tile<Bf16, MR, Vectors>(args, cursor, row, min<int64_t>(rows - row, MR));
  for (; row < rows; ++row) bf16_tile<Bf16, 1, Vectors>(args, cursor, row, 1);
}

/// The widest tile's sums and weights, one broadcast and the mask fill 30 of AVX-512's 32 registers.
template <typename Bf16>
constexpr GemmMicrokernel vector_bf16_row = bf16_row<Bf16>(1, 24,
                                                           {{8, lanes, bf16_gemm<Bf16, 8, 1>},
                                                            {8, 2 * lanes, bf16_gemm<Bf16, 8, 2>},
                                                            {8, 3 * lanes, bf16_gemm<Bf16, 8, 3>},
                                                            {6, 4 * lanes, bf16_gemm<Bf16, 6, 4>}});

}  // namespace
}  // namespace junco::cpu
