#pragma once

// RMSNorm and rotary embedding.

#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/transformer_api.h"

namespace junco::cpu {
namespace {

inline void rms_norm(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  const float inverse_count = 1.0f / static_cast<float>(extent.columns);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    auto* to = row_of<float>(output, row);
    const F32 squares = reduce_row<Total>(from, extent.columns, [](F32 x) JUNCO_BODY { return x * x; });
    const F32 factor = splat(1.0f / __builtin_sqrtf(squares[0] * inverse_count + parameters.alpha));
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      store_some(to + at, load_some<F32>(from + at, count) * factor, count);
    });
  }
}

inline void rotary_embedding(RowHalves x, RowHalves cosines, RowHalves sines, Rows output, Extent extent) {
  const int64_t half = extent.columns / 2;
  for (int64_t row = 0; row < extent.rows; ++row) {
    auto* to = row_of<float>(output, row);
    for_each_chunk<lanes>(half, [&](int64_t at, int64_t count) JUNCO_BODY {
      const auto low = [&](RowHalves of) JUNCO_BODY { return load_some<F32>(of.rows[row] + at, count); };
      const auto high = [&](RowHalves of) JUNCO_BODY { return load_some<F32>(of.rows[row] + of.to_high + at, count); };
      const F32 first = low(x) * low(cosines) - high(x) * low(sines);
      const F32 second = high(x) * high(cosines) + low(x) * high(sines);
      store_some(to + at, first, count);
      store_some(to + half + at, second, count);
    });
  }
}

}  // namespace
}  // namespace junco::cpu
