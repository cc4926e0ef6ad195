#pragma once

// Epilogues: what a GEMM, depthwise or Winograd kernel does to its sums while they are still in registers.

#include "backends/cpu/simd/math.h"

namespace junco::cpu {
namespace {

/// Applies the epilogue to a tile and stores it. The tile starts at (`row`, `column`) of `output` and of the residual,
/// and only its first `extent` exists. Each option is tested once for the whole tile.
template <int MR, int Vectors>
JUNCO_INLINE void store_floats(F32 (&sums)[MR][Vectors], const FloatEpilogue& epilogue, Rows output, int64_t row,
                               int64_t column, Extent extent) {
  const auto for_each = [&](const auto& body) JUNCO_BODY {
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) {
      if (m >= extent.rows) break;
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) body(sums[m][v], m, v);
    }
  };
  // Calls `body(sum, address, v)` for the tile's place in `rows`.
  const auto for_each_at = [&](Rows rows, const auto& body) JUNCO_BODY {
    std::byte* line = row_of(rows, row) + column * ptrdiff_t{sizeof(float)};
    for_each([&](F32& sum, int m, int v) JUNCO_BODY {
      if (m > 0 && v == 0) opaque(line += rows.pitch);
      body(sum, line + v * vector_bytes, v);
    });
  };
  if (const Rows residual = epilogue.residual; residual.data != nullptr) {
    const int64_t columns = epilogue.residual_columns - column;
    if (columns >= int64_t{Vectors} * lanes) {
      for_each_at(residual, [](F32& sum, const std::byte* at, int /*v*/) JUNCO_BODY { sum += load<F32>(at); });
    } else {
      for_each_at(residual, [&](F32& sum, const std::byte* at, int v) JUNCO_BODY {
        if (const int64_t left = columns - int64_t{v} * lanes; left > 0) sum += load_some<F32>(at, left);
      });
    }
  }
  if (const float* slopes = epilogue.slopes; slopes != nullptr) {
    for_each([&](F32& sum, int /*m*/, int v)
                 JUNCO_BODY { sum = sum < 0.0f ? sum * load<F32>(slopes + column + v * lanes) : sum; });
  }
  if (epilogue.clamps) {
    const F32 low = splat(epilogue.min);
    const F32 high = splat(epilogue.max);
    for_each([&](F32& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum = clamp(sum, low, high); });
  }
  const int64_t last = extent.columns - int64_t{Vectors - 1} * lanes;
  for_each_at(output,
              [&](F32 sum, std::byte* at, int v) JUNCO_BODY { store_some(at, sum, v + 1 < Vectors ? lanes : last); });
}

/// Requantization: scales, rounds, clamps and stores a tile of integer sums, whose scaled values must fit 32 bits. Four
/// vectors of sums make one of bytes, so narrow tiles are packed several rows at a time.
template <int MR, int Vectors>
JUNCO_INLINE void requantize_and_store(I32 (&sums)[MR][Vectors], const float* scales, const QuantParams& quant,
                                       Rows output, int64_t row, int64_t column, Extent extent) {
  constexpr int rows_at_once = Vectors > 2 ? 1 : 4 / Vectors;
  JUNCO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const F32 scale = load<F32>(scales + column + v * lanes);
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) sums[m][v] = round_to_int(to_float(sums[m][v]) * scale);
  }
  const BytePacker writer(quant);
  std::byte* line = row_of(output, row) + column;
  JUNCO_UNROLL
  for (int m = 0; m < MR; m += rows_at_once) {
    const auto part = [&](int index) JUNCO_BODY {
      return sums[min(m + index * rows_at_once / 4, MR - 1)][min(index % (4 / rows_at_once), Vectors - 1)];
    };
    const U8 bytes = writer(part(0), part(1), part(2), part(3));
    JUNCO_UNROLL
    for (int piece = 0; piece < rows_at_once; ++piece) {
      if (m + piece >= MR || m + piece >= extent.rows) return;
      if (m + piece > 0) opaque(line += output.pitch);
      store_piece<rows_at_once>(line, bytes, piece, extent.columns);
    }
  }
}

}  // namespace
}  // namespace junco::cpu
