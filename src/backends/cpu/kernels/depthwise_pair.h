#pragma once

// Float depthwise convolution of two output lines at once, for a stride of 1. They share all but one of their rows,
// which seldom fit the L1 cache. It needs 32 registers.

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/kernels/conv_api.h"

namespace junco::cpu {
namespace {

/// As `depthwise_tile`, whose order of summation it keeps.
template <int Taps, int Width, bool Edge>
JUNCO_INLINE void depthwise_pair_tile(const DepthwiseArgs& args, int64_t x) {
  const int64_t count = Edge ? min<int64_t>(Width, args.extent.rows - x) : Width;
  const int64_t first = args.first_column + x;
  const ptrdiff_t step = args.pixel_step;
  const int64_t channels = args.extent.columns;
  const int64_t last_row = args.row_count - 1;
  const auto* weights = reinterpret_cast<const F32*>(args.weights);
  for (int64_t next = 0; next < channels; next += lanes, weights += last_row * Taps) {
    const int64_t channel = min(next, channels - lanes);
    F32 sums[2][Width][1];
    JUNCO_UNROLL
    for (int i = 0; i < 2 * Width; ++i)
      sums[i / Width][i % Width][0] = load<F32>(static_cast<const float*>(args.bias) + channel);
    const auto add_row = [&](int64_t row, int first_line, int last_line) JUNCO_BODY {
      if (args.rows[row] == nullptr) return;
      const std::byte* input = args.rows[row] + first * step + channel * 4;
      F32 filter[2][Taps];
      JUNCO_UNROLL
      for (int i = first_line * Taps; i < (last_line + 1) * Taps; ++i)
        filter[i / Taps][i % Taps] = load_once<F32>(weights + (row - i / Taps) * Taps + i % Taps);
      JUNCO_UNROLL
      for (int column = 0; column < Width - 1 + Taps; ++column, input += step) {
        opaque(input);
        if (Edge && static_cast<uint64_t>(first + column) >= static_cast<uint64_t>(args.columns)) continue;
        const auto value = load_once<F32>(input);
        JUNCO_UNROLL
        for (int i = first_line * Taps; i < (last_line + 1) * Taps; ++i) {
          if (const int pixel = column - i % Taps; pixel >= 0 && pixel < Width)
            sums[i / Taps][pixel][0] = fma(value, filter[i / Taps][i % Taps], sums[i / Taps][pixel][0]);
        }
      }
    };
    add_row(0, 0, 0);
    for (int64_t row = 1; row < last_row; ++row) add_row(row, 0, 1);
    add_row(last_row, 1, 1);
    const FloatEpilogue clamp{.min = args.epilogue.min, .max = args.epilogue.max, .clamps = args.epilogue.clamps};
    store_floats(sums[0], clamp, args.output, x, channel, {count, lanes});
    store_floats(sums[1], clamp, {args.output.data + args.second_line, args.output.pitch}, x, channel, {count, lanes});
  }
}

template <int Taps>
[[gnu::noinline]] void depthwise_row_pair(const DepthwiseArgs& shared) {
  constexpr int width = 8;
  const DepthwiseArgs args = shared;
  for (int64_t x = 0; x < args.extent.rows; x += width) {
    const int64_t first = args.first_column + x;
    if (x + width <= args.extent.rows && first >= 0 && first + width + Taps - 2 < args.columns) {
      depthwise_pair_tile<Taps, width, false>(args, x);
    } else if (x + 1 < args.extent.rows) {
      depthwise_pair_tile<Taps, width, true>(args, x);
    } else {
      depthwise_pair_tile<Taps, 1, true>(args, x);
    }
  }
}

inline void depthwise_pair(const DepthwiseArgs& args) {
  if (args.taps == 3) return depthwise_row_pair<3>(args);
  args.taps == 5 ? depthwise_row_pair<5>(args) : depthwise_row_pair<7>(args);
}

}  // namespace
}  // namespace junco::cpu
