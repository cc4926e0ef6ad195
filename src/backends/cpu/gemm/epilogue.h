#pragma once

// Epilogues: what a GEMM, depthwise or Winograd kernel does to its sums while they are still in registers.

#include "backends/cpu/simd/math.h"

#if defined(JUNCO_NEON)
#include "backends/cpu/gemm/neon_requantize.h"
#endif

namespace junco::cpu {
namespace {

/// Applies the epilogue to a tile and stores it. The tile starts at (`row`, `column`) of `output` and of the residual,
/// and only its first `extent` exists. Each option is tested once for the whole tile.
template <typename V, int MR, int Vectors>
JUNCO_INLINE void store_floats(V (&sums)[MR][Vectors], const FloatEpilogue& epilogue, Rows output, int64_t row,
                               int64_t column, Extent extent) {
  constexpr int width = lanes_of<V>;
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
    std::byte* line = row_of(rows, row) + column * ptrdiff_t{sizeof(ElementOf<V>)};
    for_each([&](V& sum, int m, int v) JUNCO_BODY {
      if (m > 0 && v == 0) opaque(line += rows.pitch);
      body(sum, line + v * vector_bytes, v);
    });
  };
  if (const Rows residual = epilogue.residual; residual.data != nullptr) {
    const int64_t columns = epilogue.residual_columns - column;
    if (columns >= int64_t{Vectors} * width) {
      for_each_at(residual, [](V& sum, const std::byte* at, int /*v*/) JUNCO_BODY { sum += load<V>(at); });
    } else {
      for_each_at(residual, [&](V& sum, const std::byte* at, int v) JUNCO_BODY {
        if (const int64_t left = columns - int64_t{v} * width; left > 0) sum += load_some<V>(at, left);
      });
    }
  }
  if (const auto* slopes = reinterpret_cast<const ElementOf<V>*>(epilogue.slopes); slopes != nullptr) {
    for_each([&](V& sum, int /*m*/, int v)
                 JUNCO_BODY { sum = scale_negative(sum, load<V>(slopes + column + v * width)); });
  }
#if defined(JUNCO_NEON)
  // Stores are slow enough to hide the clamp of the next row, if no branch lies between them.
  const auto clamp_and_store = [&](const auto& bounded) JUNCO_BODY {
    std::byte* line = row_of(output, row) + column * ptrdiff_t{sizeof(ElementOf<V>)};
    JUNCO_UNROLL
    for (int m = -1; m < MR; ++m) {
      if (m >= extent.rows) break;
      if (m + 1 < MR) bounded(sums[min(m + 1, MR - 1)]);
      if (m > 0) opaque(line += output.pitch);
      if (m >= 0) store_all(line, sums[max(m, 0)]);
    }
  };
  if (extent.columns == Vectors * width) [[likely]] {
    const V low = splat_as<V>(epilogue.min);
    const auto raise = [&](V(&line)[Vectors])
                           JUNCO_BODY { in_turn(line, [&](int v) JUNCO_BODY { return at_least(line[v], low); }); };
    if (!epilogue.clamps) return clamp_and_store([](V(&/*line*/)[Vectors]) {});
    if (epilogue.max == infinity) return clamp_and_store(raise);
    const V high = splat_as<V>(epilogue.max);
    JUNCO_UNROLL
    for (V(&line)[Vectors] : sums) raise(line);
    return clamp_and_store([&](V(&line)[Vectors])
                               JUNCO_BODY { in_turn(line, [&](int v) JUNCO_BODY { return at_most(line[v], high); }); });
  }
#endif
  if (epilogue.clamps) {
    const V low = splat_as<V>(epilogue.min);
    const V high = splat_as<V>(epilogue.max);
    for_each([&](V& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum = clamp(sum, low, high); });
  }
  const int64_t last = extent.columns - int64_t{Vectors - 1} * width;
  for_each_at(output,
              [&](V sum, std::byte* at, int v) JUNCO_BODY { store_some(at, sum, v + 1 < Vectors ? width : last); });
}

/// Four vectors of sums make one of bytes, so narrow tiles are packed this many rows at a time.
constexpr int rows_packed_at_once(int vectors) { return vectors > 2 ? 1 : 4 / vectors; }

/// The place in a tile, counted along its rows, of the sums for quarter `index` of its bytes.
template <int MR, int Vectors>
JUNCO_INLINE constexpr int packed_source(int index) {
  constexpr int across = 4 / rows_packed_at_once(Vectors);
  return min(index / across, MR - 1) * Vectors + min(index % across, Vectors - 1);
}

/// Stores the first `extent` of a tile of bytes, whose vector number i is `bytes(i)`.
template <int MR, int Vectors>
JUNCO_INLINE void store_packed(const auto& bytes, std::byte* line, ptrdiff_t pitch, Extent extent) {
  constexpr int rows_at_once = rows_packed_at_once(Vectors);
  JUNCO_UNROLL
  for (int m = 0; m < MR; m += rows_at_once) {
    const U8 vector = bytes(m / rows_at_once);
    JUNCO_UNROLL
    for (int piece = 0; piece < rows_at_once; ++piece) {
      if (m + piece >= MR || m + piece >= extent.rows) return;
      if (m + piece > 0) opaque(line += pitch);
      store_piece<rows_at_once>(line, vector, piece, extent.columns);
    }
  }
}

#if defined(JUNCO_NEON)

template <int MR, int Vectors>
JUNCO_INLINE void requantize_and_store(I32 (&sums)[MR][Vectors], const float* scales, const auto& requantizer,
                                       Rows output, int64_t row, int64_t column, Extent extent) {
  I32 flat[MR * Vectors];
  F32 factors[Vectors];
  JUNCO_UNROLL
  for (int i = 0; i < MR * Vectors; ++i) flat[i] = sums[i / Vectors][i % Vectors];
  JUNCO_UNROLL
  for (int v = 0; v < Vectors; ++v) factors[v] = load<F32>(scales + column + v * lanes);
  U8 bytes[(MR - 1) / rows_packed_at_once(Vectors) + 1];
  requantizer(
      flat, [&](int i) JUNCO_BODY { return factors[i % Vectors]; },
      [](int i) JUNCO_BODY { return packed_source<MR, Vectors>(i); }, bytes);
  const auto packed = [&](int i) JUNCO_BODY { return bytes[i]; };
  std::byte* const line = row_of(output, row) + column;
  if (extent.columns == Vectors * lanes) [[likely]] {
    store_packed<MR, Vectors>(packed, line, output.pitch, {extent.rows, Vectors * lanes});
  } else {
    store_packed<MR, Vectors>(packed, line, output.pitch, extent);
  }
}
#endif

/// Requantization: scales, rounds, clamps and stores a tile of integer sums, whose scaled values must fit 32 bits.
template <int MR, int Vectors>
JUNCO_INLINE void requantize_and_store(I32 (&sums)[MR][Vectors], const float* scales, const QuantParams& quant,
                                       Rows output, int64_t row, int64_t column, Extent extent) {
#if defined(JUNCO_NEON)
  requantize_and_store(sums, scales, Requantizer(quant), output, row, column, extent);
#else
  JUNCO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const F32 scale = load<F32>(scales + column + v * lanes);
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) sums[m][v] = round_to_int(to_float(sums[m][v]) * scale);
  }
  const BytePacker writer(quant);
  const auto packed = [&](int index) JUNCO_BODY {
    const auto part = [&](int quarter) JUNCO_BODY {
      const int source = packed_source<MR, Vectors>(4 * index + quarter);
      return sums[source / Vectors][source % Vectors];
    };
    return writer(part(0), part(1), part(2), part(3));
  };
  store_packed<MR, Vectors>(packed, row_of(output, row) + column, output.pitch, extent);
#endif
}

}  // namespace
}  // namespace junco::cpu
