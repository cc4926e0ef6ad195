#pragma once

// Attention for a few queries, as in a decode step, where reading the cache is most of the work.
//
// Whichever axis of the keys or values is contiguous lies along the lanes. They are read once, four rows at a time,
// for all the queries.

#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/transformer_scores.h"

namespace junco::cpu {
namespace {

/// Where the kernel's three matrices are in its workspace. Each has a row for each query, padded with a spare vector.
struct FewQueriesLayout {
  explicit FewQueriesLayout(const AttentionArgs& args)
      : query_pitch(padded(args.keys.columns)),
        score_pitch(padded(args.keys.rows)),
        result_pitch(padded(args.values.columns)),
        scores(args.count * query_pitch),
        results(scores + args.count * score_pitch),
        zeros(results + args.count * result_pitch),
        size(zeros + max(score_pitch, result_pitch)) {}

  static int64_t padded(int64_t count) { return (count + 2 * lanes - 1) / lanes * lanes; }

  int64_t query_pitch, score_pitch, result_pitch;
  int64_t scores, results, zeros, size;
};

/// Four rows of the keys or values. Those past the end of the matrix are `spare`.
class FourRows {
 public:
  JUNCO_INLINE FourRows(const StridedMatrix& matrix, int64_t first, const float* spare) : length_(matrix.columns) {
    JUNCO_UNROLL
    for (int i = 0; i < 4; ++i)
      rows_[i] = first + i < matrix.rows ? matrix.data + (first + i) * matrix.row_stride : spare;
  }

  JUNCO_INLINE F32 read(int row, int64_t at, int64_t count) const {
    return count >= lanes ? load_once<F32>(rows_[row] + at) : load_some<F32>(rows_[row] + at, count);
  }

  /// Calls `body(at, count)` for each vector of a row, and prefetches what lies `ahead` floats further on: after the
  /// weights of a whole model have passed through the CPU's caches, no key or value is left there. The rows of a
  /// transposed KV cache lie a power of two apart, so in L1 they would evict one another.
  JUNCO_INLINE void for_each_vector(ptrdiff_t ahead, const auto& body) const {
    for_each_chunk<lanes>(length_, [&](int64_t at, int64_t count) JUNCO_BODY {
      if (at % floats_per_line == 0) {
        JUNCO_UNROLL
        for (int i = 0; i < 4; ++i) prefetch_to_l2(rows_[i] + ahead + at);
      }
      body(at, count);
    });
  }

 private:
  const float* rows_[4];
  int64_t length_;
};

/// Sums of lanes `Distance` apart: those of `a` where that bit of the lane's number is clear, and else those of `b`.
template <int Distance>
JUNCO_INLINE F32 add_pairs(F32 a, F32 b) {
  const I32 of_b = (lane_numbers & Distance) != 0;
  return (of_b ? b : a) + exchange<Distance>(of_b ? a : b, std::make_index_sequence<lanes>());
}

/// The total of each of four vectors.
JUNCO_INLINE FourFloats four_totals(const F32* sums) {
  F32 totals = add_pairs<2>(add_pairs<1>(sums[0], sums[1]), add_pairs<1>(sums[2], sums[3]));
  if constexpr (lanes > 4) totals += exchange<4 % lanes>(totals, std::make_index_sequence<lanes>());
  if constexpr (lanes > 8) totals += exchange<8 % lanes>(totals, std::make_index_sequence<lanes>());
  return __builtin_shufflevector(totals, totals, 0, 1, 2, 3);
}

/// product = a * transposed(b). It spoils up to three numbers after each row of the product.
template <int Queries>
void dot_with_rows(QueryRows a, StridedMatrix b, ptrdiff_t ahead, QueryRows product, const float* /*zeros*/) {
  for (int64_t first = 0; first < b.rows; first += 4) {
    const FourRows rows(b, first, b.data);
    F32 sums[Queries * 4];
    JUNCO_UNROLL
    for (F32& sum : sums) sum = F32{};
    rows.for_each_vector(ahead, [&](int64_t at, int64_t count) JUNCO_BODY {
      F32 factors[Queries];
      JUNCO_UNROLL
      for (int q = 0; q < Queries; ++q) factors[q] = load<F32>(a.data + q * a.pitch + at);
      JUNCO_UNROLL
      for (int row = 0; row < 4; ++row) {
        const F32 elements = rows.read(row, at, count);
        JUNCO_UNROLL
        for (int q = 0; q < Queries; ++q) sums[q * 4 + row] = fma(factors[q], elements, sums[q * 4 + row]);
      }
    });
    JUNCO_UNROLL
    for (int q = 0; q < Queries; ++q) store(product.data + q * product.pitch + first, four_totals(sums + q * 4));
  }
}

/// product += a * b. `zeros` stands in for rows past the end of `b`, since zero times an infinity would be NaN.
template <int Queries>
void add_weighted_rows(QueryRows a, StridedMatrix b, ptrdiff_t ahead, QueryRows product, const float* zeros) {
  for (int64_t first = 0; first < b.rows; first += 4) {
    const FourRows rows(b, first, zeros);
    F32 weights[Queries * 4];
    JUNCO_UNROLL
    for (int i = 0; i < Queries * 4; ++i) weights[i] = splat(a.data[i / 4 * a.pitch + first + i % 4]);
    rows.for_each_vector(ahead, [&](int64_t at, int64_t count) JUNCO_BODY {
      F32 sums[Queries];
      JUNCO_UNROLL
      for (int q = 0; q < Queries; ++q) sums[q] = load<F32>(product.data + q * product.pitch + at);
      JUNCO_UNROLL
      for (int row = 0; row < 4; ++row) {
        const F32 elements = rows.read(row, at, count);
        JUNCO_UNROLL
        for (int q = 0; q < Queries; ++q) sums[q] = fma(weights[q * 4 + row], elements, sums[q]);
      }
      JUNCO_UNROLL
      for (int q = 0; q < Queries; ++q) store(product.data + q * product.pitch + at, sums[q]);
    });
  }
}

/// product = a * b, for `queries` rows of `a` that are padded with zeros. `zeros` is room for one row of the product.
[[gnu::noinline]] inline void multiply_few_rows(QueryRows a, int64_t queries, const StridedMatrix& b, QueryRows product,
                                                float* zeros) {
  using Kernel = void (*)(QueryRows, StridedMatrix, ptrdiff_t, QueryRows, const float*);
  constexpr int64_t most_queries = 3;
  static constexpr Kernel kernels[2][most_queries] = {
      {add_weighted_rows<1>, add_weighted_rows<2>, add_weighted_rows<3>},
      {dot_with_rows<1>, dot_with_rows<2>, dot_with_rows<3>}};
  const bool by_dots = b.row_stride == 1;
  const StridedMatrix stored = by_dots ? transposed(b) : b;
  for (int64_t at = 0; !by_dots && at < b.columns; at += lanes) {
    store(zeros + at, F32{});
    for (int64_t q = 0; q < queries; ++q) store(product.data + q * product.pitch + at, F32{});
  }
  // A block stays in the L1 cache for all the queries, while the next is prefetched.
  constexpr int64_t block_floats = 2048;
  const int64_t block = max<int64_t>(4, block_floats / stored.columns / 4 * 4);
  for (int64_t first = 0; first < stored.rows; first += block) {
    const int64_t end = min(first + block, stored.rows);
    const ptrdiff_t ahead = min(block, stored.rows - end) * stored.row_stride;
    for (int64_t q = 0; q < queries; q += most_queries) {
      kernels[by_dots][min(queries - q, most_queries) - 1](
          {a.data + q * a.pitch + (by_dots ? 0 : first), a.pitch}, rows_between(stored, first, end), ahead,
          {product.data + q * product.pitch + (by_dots ? first : 0), product.pitch}, zeros);
    }
  }
}

/// Turns one query's scores into weights that are padded with zeros, and returns their sum.
inline float weigh_scores(const AttentionArgs& args, int64_t query, F32* scores) {
  const int64_t length = args.end - args.begin;
  const int64_t vectors = (length + lanes - 1) / lanes;
  if (args.cap != 0) apply_soft_cap(scores, vectors, args.cap);
  if (args.masks != nullptr && (args.zeros_begin > args.begin || args.zeros_end < args.end)) {
    const float* mask = args.masks[query] + args.begin;
    for (int64_t i = 0; i < vectors; ++i)
      scores[i] = masked(scores[i], load_some<F32>(mask + i * lanes, length - i * lanes), args.mask_replaces);
  }
  F32& last = scores[vectors - 1];
  last = lane_numbers < static_cast<int32_t>(length - (vectors - 1) * lanes) ? last : splat(-infinity);
  F32 highest = last;
  for (int64_t i = 0; i < vectors - 1; ++i) highest = max(scores[i], highest);
  highest = reduce_lanes(highest, Largest());
  args.highest_scores[query] = highest[0];
  const F32 factor = splat(args.beta * log2_e);
  F32 total{};
  for (int64_t i = 0; i < vectors; ++i) total += scores[i] = exp2((scores[i] - highest) * factor);
  return reduce_lanes(total, Total())[0];
}

[[gnu::noinline]] inline void scale_row(const float* from, float* to, int64_t length, float factor) {
  for_each_chunk<lanes>(length, [&](int64_t at, int64_t count) JUNCO_BODY {
    store_some(to + at, load_some<F32>(from + at, count) * factor, count);
  });
}

/// Starts to fetch the first 8 KiB or so, which nothing else prefetches.
inline void prefetch_start(const StridedMatrix& matrix) {
  const StridedMatrix stored = matrix.row_stride == 1 ? transposed(matrix) : matrix;
  const int64_t columns = min<int64_t>(stored.columns, 512);
  for (int64_t row = 0; row < stored.rows && row * columns < 2048; ++row) {
    for (int64_t at = 0; at < columns; at += floats_per_line)
      prefetch_to_l2(stored.data + row * stored.row_stride + at);
  }
  asm volatile("");  // g++ drops calls of a function that only prefetches.
}

inline void score_few_queries(const AttentionArgs& args, float* workspace) {
  const FewQueriesLayout layout(args);
  const QueryRows queries{workspace, layout.query_pitch};
  prefetch_start(rows_between(args.keys, args.begin, args.end));
  for (int64_t q = 0; q < args.count; ++q) {
    float* const query = queries.data + q * queries.pitch;
    store(query + args.keys.columns, F32{});
    scale_row(args.queries[q], query, args.keys.columns, args.scale);
  }
  multiply_few_rows(queries, args.count, transposed(rows_between(args.keys, args.begin, args.end)), args.scores,
                    workspace + layout.zeros);
}

inline void attend_few_queries(AttentionArgs args, float* workspace) {
  const FewQueriesLayout layout(args);
  const QueryRows scores{workspace + layout.scores, layout.score_pitch};
  const QueryRows results{workspace + layout.results, layout.result_pitch};
  if (args.scores.data == nullptr) {
    args.scores = scores;
    prefetch_start(rows_between(args.values, args.begin, args.end));
    score_few_queries(args, workspace);
  } else {
    for (int64_t q = 0; q < args.count; ++q)
      scale_row(args.scores.data + q * args.scores.pitch, scores.data + q * scores.pitch, args.end - args.begin, 1);
  }
  float totals[lanes];
  for (int64_t q = 0; q < args.count; ++q)
    totals[q] = weigh_scores(args, q, reinterpret_cast<F32*>(scores.data + q * scores.pitch));
  multiply_few_rows(scores, args.count, rows_between(args.values, args.begin, args.end), results,
                    workspace + layout.zeros);
  for (int64_t q = 0; q < args.count; ++q)
    scale_row(results.data + q * results.pitch, args.results[q], args.values.columns, 1.0f / totals[q]);
}

}  // namespace
}  // namespace junco::cpu
