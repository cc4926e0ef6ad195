#pragma once

// Softmax and LayerNorm along rows. They can run in place.

#include "backends/cpu/kernels/reduce.h"

namespace junco::cpu {
namespace {

/// Each of the three passes handles several rows, so that their long dependency chains overlap.
inline void softmax(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  constexpr int64_t rows_at_once = 8;
  const F32 factor = splat(parameters.alpha * log2_e);
  const int64_t whole = extent.columns / lanes * lanes;
  const auto left = static_cast<int32_t>(extent.columns - whole);
  for (int64_t first = 0; first < extent.rows; first += rows_at_once) {
    const int64_t count = min(extent.rows - first, rows_at_once);
    F32 largest[rows_at_once];
    F32 inverse[rows_at_once];
    // The remainder of each row is kept here, since loading part of a vector that was just stored would stall.
    F32 rest[rows_at_once] = {};
    for (int64_t i = 0; i < count; ++i)
      largest[i] = reduce_row<Largest>(row_of<float>(input, first + i), extent.columns);
    for (int64_t i = 0; i < count; ++i) {
      const float* from = row_of<float>(input, first + i);
      auto* to = row_of<float>(output, first + i);
      const F32 shift = largest[i];
      if (left > 0) rest[i] = lane_numbers < left ? exp2((load_some<F32>(from + whole, left) - shift) * factor) : F32{};
      F32 total = rest[i];
      for (int64_t at = 0; at < whole; at += lanes) {
        const F32 weights = exp2((load<F32>(from + at) - shift) * factor);
        store(to + at, weights);
        total += weights;
      }
      inverse[i] = splat(1.0f / reduce_lanes(total, Total())[0]);
    }
    for (int64_t i = 0; i < count; ++i) {
      auto* to = row_of<float>(output, first + i);
      const F32 scale = inverse[i];
      for (int64_t at = 0; at < whole; at += lanes) store(to + at, load<F32>(to + at) * scale);
      if (left > 0) store_first(to + whole, rest[i] * scale, left * ptrdiff_t{sizeof(float)});
    }
  }
}

/// This too takes several rows through each pass.
inline void layer_norm(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  constexpr int64_t rows_at_once = 8;
  const float inverse_count = 1.0f / static_cast<float>(extent.columns);
  for (int64_t first = 0; first < extent.rows; first += rows_at_once) {
    const int64_t count = min(extent.rows - first, rows_at_once);
    float means[rows_at_once];
    float factors[rows_at_once];
    for (int64_t i = 0; i < count; ++i)
      means[i] = reduce_row<Total>(row_of<float>(input, first + i), extent.columns)[0] * inverse_count;
    for (int64_t i = 0; i < count; ++i) {
      const F32 mean = splat(means[i]);
      const F32 squares = reduce_row<Total>(row_of<float>(input, first + i), extent.columns,
                                            [&](F32 x) JUNCO_BODY { return (x - mean) * (x - mean); });
      factors[i] = 1.0f / __builtin_sqrtf(squares[0] * inverse_count + parameters.alpha);
    }
    for (int64_t i = 0; i < count; ++i) {
      const float* from = row_of<float>(input, first + i);
      const F32 mean = splat(means[i]), factor = splat(factors[i]);
      fill_row<F32>(row_of(output, first + i), extent.columns, [&](int64_t at, int64_t left) JUNCO_BODY {
        return (load_some<F32>(from + at, left) - mean) * factor;
      });
    }
  }
}

}  // namespace
}  // namespace junco::cpu
