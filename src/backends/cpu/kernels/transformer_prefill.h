#pragma once

// Attention for many queries, as in an encoder or a prefill.
//
// A tile of queries lies along the lanes, and the elements of the keys and values are broadcast. So those are read in
// place whatever their strides, and the softmax needs no reduction across lanes. It is an online softmax: the positions
// come in blocks, and when a block raises a query's highest score, its sums so far are scaled down to match.

#include "backends/cpu/kernels/transformer_scores.h"
#include "backends/cpu/simd/mac.h"

namespace junco::cpu {
namespace {

// Twelve sums, three vectors of queries and one broadcast fill AVX2's 16 registers.
constexpr int query_tile_vectors = 3;
constexpr int query_tile = query_tile_vectors * lanes;
#if defined(JUNCO_NEON)
constexpr int broadcast_rows = lanes;
#else
constexpr int broadcast_rows = registers / 4;
#endif

/// A block's scores take 12 KiB at most, so they stay in the L1 cache beside the queries and the sums.
constexpr int64_t position_block = lanes == 16 ? 64 : 128;

JUNCO_INLINE int64_t in_whole_tiles(int64_t rows) {
  return (rows + broadcast_rows - 1) / broadcast_rows * broadcast_rows;
}

#if defined(JUNCO_NEON)
/// Multiplies `columns` columns of a tile of rows, four at a time and by lane. Either each row is contiguous, or, if
/// `ByColumn`, each column is and the columns lie `stride` apart.
template <bool ByColumn, int Vectors>
JUNCO_INLINE void add_squares(F32 (&sums)[lanes * Vectors], const float* const (&rows)[lanes], ptrdiff_t stride,
                              int64_t columns, const F32*& b, ptrdiff_t& at) {
  for (; columns >= lanes; columns -= lanes, at += lanes * stride, b += lanes * Vectors) {
    I32 square[lanes];
    JUNCO_UNROLL
    for (int i = 0; i < lanes; ++i) square[i] = load<I32>(ByColumn ? rows[0] + at + i * stride : rows[i] + at);
    F32 next = b[0];
    repeat<lanes * Vectors>([&]<int I>() JUNCO_BODY {
      const F32 factor = next;
      if constexpr (I + 1 < lanes * Vectors) next = b[I + 1];
      repeat<lanes>([&]<int Row>() JUNCO_BODY {
        F32& sum = sums[Row * Vectors + I % Vectors];
        sum = FloatMac::add_step<(ByColumn ? Row : I / Vectors)>(sum, square[ByColumn ? I / Vectors : Row], factor);
      });
    });
  }
}
#endif

/// product = a * b, plus the old product times `keep` unless that is null. The rows of `b` and `product` are `Vectors`
/// vectors long, and `product` is padded to whole tiles.
template <int Vectors, int MR = broadcast_rows>
[[gnu::noinline]] void multiply_by_lanes(const StridedMatrix& a, const F32* b, F32* product, const F32* keep) {
  const ptrdiff_t stride = a.column_stride;
  const F32* const b_end = b + a.columns * Vectors;
  for (int64_t first = 0; first < a.rows; first += MR, product += MR * Vectors) {
    if constexpr (MR > 4) {
      if (a.rows - first <= 4) return multiply_by_lanes<Vectors, 4>(rows_between(a, first, a.rows), b, product, keep);
    }
    const float* rows[MR];
    F32 sums[MR * Vectors];
    JUNCO_UNROLL
    for (int r = 0; r < MR; ++r) rows[r] = a.data + min(first + r, a.rows - 1) * a.row_stride;
    JUNCO_UNROLL
    for (int i = 0; i < MR * Vectors; ++i) sums[i] = keep == nullptr ? F32{} : product[i] * keep[i % Vectors];
    ptrdiff_t at = 0;
    const F32* b_row = b;
#if defined(JUNCO_NEON)
    if (stride == 1) {
      add_squares<false, Vectors>(sums, rows, 1, a.columns, b_row, at);
    } else if (a.row_stride == 1 && first + lanes <= a.rows) {
      add_squares<true, Vectors>(sums, rows, stride, a.columns, b_row, at);
    }
#endif
    while (b_row != b_end) {
      F32 factors[Vectors];
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) factors[v] = b_row[v];
      JUNCO_UNROLL
      for (int r = 0; r < MR; ++r) {
        const F32 element = splat(rows[r][at]);
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r * Vectors + v] = fma(element, factors[v], sums[r * Vectors + v]);
      }
      at += stride;
      b_row += Vectors;
    }
    JUNCO_UNROLL
    for (int i = 0; i < MR * Vectors; ++i) product[i] = sums[i];
  }
}

/// Copies `count` columns, from `first` on, of `width` rows to or from `tile`, where each column is `width` floats.
template <bool ToTile>
[[gnu::noinline]] void transpose_rows(float* const* rows, int64_t width, int64_t first, int64_t count, F32* tile) {
  for (int64_t row = 0; row < width; row += 4) {
    float* const starts[] = {rows[row] + first, rows[row + 1] + first, rows[row + 2] + first, rows[row + 3] + first};
    float* columns = reinterpret_cast<float*>(tile) + row;
    int64_t at = 0;
    for (; at + 4 <= count; at += 4, columns += 4 * width) {
      FourFloats in[4];
      JUNCO_UNROLL
      for (int i = 0; i < 4; ++i) in[i] = load<FourFloats>(ToTile ? starts[i] + at : columns + i * width);
      const FourFloats low[] = {zip<false>(in[0], in[2]), zip<false>(in[1], in[3])};
      const FourFloats high[] = {zip<true>(in[0], in[2]), zip<true>(in[1], in[3])};
      const FourFloats out[] = {zip<false>(low[0], low[1]), zip<true>(low[0], low[1]), zip<false>(high[0], high[1]),
                                zip<true>(high[0], high[1])};
      JUNCO_UNROLL
      for (int i = 0; i < 4; ++i) store(ToTile ? columns + i * width : starts[i] + at, out[i]);
    }
    for (; at < count; ++at, columns += width) {
      for (int i = 0; i < 4; ++i) (ToTile ? columns[i] : starts[i][at]) = ToTile ? starts[i][at] : columns[i];
    }
  }
}

/// Masks the scores of `count` positions, from `first` on.
[[gnu::noinline]] inline void mask_query_tile(const AttentionArgs& args, bool is_shared, int64_t vectors, int64_t first,
                                              int64_t count, F32* scores) {
  constexpr int64_t piece = 16;
  F32 mask[piece * query_tile_vectors];
  const bool replaces = args.mask_replaces;
  if (is_shared) {
    for (const float* number = args.masks[0] + first; count > 0; --count, ++number, scores += vectors) {
      const F32 same = splat(*number);
      JUNCO_UNROLL
      for (int v = 0; v < query_tile_vectors; ++v) {
        if (v < 2 || v < vectors) scores[v] = masked(scores[v], same, replaces);
      }
    }
  }
  for (int64_t done = 0; done < count; done += piece, scores += piece * vectors) {
    const int64_t size = min(piece, count - done);
    transpose_rows<true>(args.masks, vectors * lanes, first + done, size, mask);
    for (int64_t i = 0; i < size * vectors; ++i) scores[i] = masked(scores[i], mask[i], replaces);
  }
}

/// The running state of the softmax for one vector of queries.
struct OnlineSoftmax {
  /// Turns a block's scores, which are `stride` vectors apart, into weights. Returns the factor for the earlier sums.
  JUNCO_INLINE F32 add_block(F32* scores, int64_t count, int64_t stride, F32 factor) {
    F32* const end = scores + count * stride;
    F32 high[] = {highest, end[-stride]};
    for (const F32* at = scores; at + stride < end; at += 2 * stride) {
      high[0] = max_number(at[0], high[0]);
      high[1] = max_number(at[stride], high[1]);
    }
    const F32 shift = max(high[1], high[0]);
    const F32 keep = exp2((highest - shift) * factor);
    F32 sum{};
    const auto weight = [&](F32 score) JUNCO_BODY { return exp2((score - shift) * factor); };
    F32* at = scores;
#if defined(JUNCO_NEON)  // As in `fill_row`.
    for (; at + 3 * stride < end; at += 4 * stride) {
      const F32 weights[] = {weight(at[0]), weight(at[stride]), weight(at[2 * stride]), weight(at[3 * stride])};
      JUNCO_UNROLL
      for (int i = 0; i < 4; ++i) at[i * stride] = weights[i];
      sum += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
#endif
    for (; at < end; at += stride) sum += * at = weight(*at);
    highest = shift;
    total = fma(total, keep, sum);
    return keep;
  }

  // Not minus infinity, which would make NaN of a block that is masked with that throughout.
  F32 highest = splat(-__FLT_MAX__);
  F32 total{};
};

inline int64_t query_tile_workspace(const AttentionArgs& args) {
  return (args.keys.columns + position_block + in_whole_tiles(args.values.columns)) * query_tile;
}

inline void attend_query_tile(const AttentionArgs& args, float* workspace) {
  const int64_t vectors = (args.count + lanes - 1) / lanes;
  const auto multiply = vectors == 2 ? multiply_by_lanes<2> : multiply_by_lanes<query_tile_vectors>;
  F32* const queries = reinterpret_cast<F32*>(workspace);
  F32* const scores = queries + args.keys.columns * vectors;
  F32* const sums = scores + position_block * vectors;
  transpose_rows<true>(args.queries, vectors * lanes, 0, args.keys.columns, queries);
  const F32 scale = splat(args.scale);
  for (int64_t i = 0; args.scale != 1 && i < args.keys.columns * vectors; ++i) queries[i] *= scale;

  // A mask of padding is the same for all queries.
  bool shares_mask = args.masks != nullptr;
  for (int64_t query = 1; shares_mask && query < args.count; ++query) shares_mask = args.masks[query] == args.masks[0];

  OnlineSoftmax softmax[query_tile_vectors];
  const int64_t blocks = (args.end - args.begin + position_block - 1) / position_block;
  const int64_t block = in_whole_tiles((args.end - args.begin + blocks - 1) / blocks);
  for (int64_t begin = args.begin; begin < args.end; begin += block) {
    const int64_t end = min(begin + block, args.end);
    multiply(rows_between(args.keys, begin, end), queries, scores, nullptr);
    if (args.cap != 0) apply_soft_cap(scores, (end - begin) * vectors, args.cap);
    if (args.masks != nullptr) {
      const int64_t zeros_begin = min(max(args.zeros_begin, begin), end);
      const int64_t zeros_end = min(max(args.zeros_end, zeros_begin), end);
      mask_query_tile(args, shares_mask, vectors, begin, zeros_begin - begin, scores);
      mask_query_tile(args, shares_mask, vectors, zeros_end, end - zeros_end, scores + (zeros_end - begin) * vectors);
    }
    F32 keep[query_tile_vectors];
    for (int64_t v = 0; v < vectors; ++v)
      keep[v] = softmax[v].add_block(scores + v, end - begin, vectors, splat(args.beta * log2_e));
    multiply(transposed(rows_between(args.values, begin, end)), scores, sums, begin == args.begin ? nullptr : keep);
  }

  for (int64_t v = 0; v < vectors; ++v) {
    store(args.highest_scores + v * lanes, softmax[v].highest);
    const F32 inverse = 1.0f / softmax[v].total;
    for (int64_t column = 0; column < args.values.columns; ++column) sums[column * vectors + v] *= inverse;
  }
  transpose_rows<false>(args.results, vectors * lanes, 0, args.values.columns, sums);
}

}  // namespace
}  // namespace junco::cpu
