#pragma once

// Depthwise convolution, with channels along the lanes. A tile is a run of output pixels: each input is loaded once and
// goes to every output whose window holds it. For 8-bit images each word holds a group of rows (see `interleave`), so
// that one dot product does the work of several filter rows.

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/simd/mac.h"

namespace junco::cpu {
namespace {

/// 8-bit rows are staged with their padding, and with room after them for the rest of a tile.
template <typename Mac>
constexpr bool is_staged = std::is_same_v<typename Mac::Sum, I32>;

/// A `Taps` of 0 handles any filter, stride and dilation. Only `Edge` tiles check for padding and for the row's end.
template <typename Mac, int Taps, int Stride, int Width, bool Edge>
JUNCO_INLINE void depthwise_tile(const DepthwiseArgs& args, int64_t x) {
  using Sum = typename Mac::Sum;
  using Operands = typename Mac::Operands;
  constexpr int width = lanes_of<Sum>;
  constexpr ptrdiff_t word = sizeof(Operands) / width;
  const int64_t count = Edge ? min<int64_t>(Width, args.extent.rows - x) : Width;
  const int64_t first = args.first_column + x * args.stride;
  const ptrdiff_t step = args.pixel_step;
  const auto columns = static_cast<uint64_t>(args.columns);
  const auto inside = [&](int64_t offset) JUNCO_BODY {
    return !Edge || is_staged<Mac> || static_cast<uint64_t>(first + offset) < columns;
  };
  const ptrdiff_t row_size = (Taps > 0 ? Taps : args.taps) * ptrdiff_t{sizeof(Operands)};
  const int64_t channels = args.extent.columns;

  for (int64_t vector = 0; vector * width < channels; ++vector) {
    const int64_t row_count = Mac::size == 1 ? args.rows_used[vector] : args.row_count;
    const std::byte* weights = args.weights + vector * args.row_count * row_size;
    const int64_t channel = min(vector * width, channels - width);
    Sum sums[Width][1];
    JUNCO_UNROLL
    for (auto& sum : sums) sum[0] = load<Sum>(static_cast<const ElementOf<Sum>*>(args.bias) + channel);
    for (int64_t row = 0; row < row_count; ++row, weights += row_size) {
      if (args.rows[row] == nullptr) continue;
      const std::byte* input = args.rows[row] + first * step + channel * word;
      if constexpr (Taps > 0) {
        Operands filter[Taps];
        JUNCO_UNROLL
        for (int tap = 0; tap < Taps; ++tap) filter[tap] = load<Operands>(weights + tap * sizeof(Operands));
        JUNCO_UNROLL
        for (int column = 0; column < (Width - 1) * Stride + Taps; ++column, input += step) {
          // Without this barrier, g++ keeps each multiple of the step in its own register, and then spills them.
          opaque(input);
          if (!inside(column)) continue;
          const auto value = load_once<Operands>(input);
          JUNCO_UNROLL
          for (int tap = 0; tap < Taps; ++tap) {
            const int pixel = (column - tap) / Stride;
            if (column >= tap && (column - tap) % Stride == 0 && pixel < Width) {
              sums[pixel][0] = Mac::add(sums[pixel][0], value, filter[tap]);
            }
          }
        }
      } else {
        for (int64_t tap = 0; tap < args.taps; ++tap) {
          const auto weight = load<Operands>(weights + tap * sizeof(Operands));
          JUNCO_UNROLL
          for (int pixel = 0; pixel < Width; ++pixel) {
            const int64_t column = pixel * args.stride + tap * args.dilation;
            if (inside(column))
              sums[pixel][0] = Mac::add(sums[pixel][0], load<Operands>(input + column * step), weight);
          }
        }
      }
    }
    if constexpr (!is_staged<Mac>) {
      store_floats(sums, args.epilogue, args.output, x, channel, {count, width});
    } else {
      requantize_and_store(sums, args.scales, args.quant, args.output, x, channel, {count, lanes});
    }
  }
}

template <typename Mac, int Taps, int Stride>
[[gnu::noinline]] void depthwise_row(const DepthwiseArgs& shared) {
  // Eight sums hide the latency of two multipliers, and leave 16 registers room for seven taps.
  constexpr int width = 8;
  const DepthwiseArgs args = shared;  // Stores cannot alias a copy, so it is not reloaded after each.
  const int64_t reach = (width - 1) * args.stride + (args.taps - 1) * args.dilation;
  for (int64_t x = 0; x < args.extent.rows; x += width) {
    const int64_t first = args.first_column + x * args.stride;
    const int64_t left = args.extent.rows - x;
    if (left >= width && (is_staged<Mac> || (first >= 0 && first + reach < args.columns))) {
      depthwise_tile<Mac, Taps, Stride, width, false>(args, x);
    } else if (left > width / 2) {
      depthwise_tile<Mac, Taps, Stride, width, true>(args, x);
    } else if (left > 1) {
      depthwise_tile<Mac, Taps, Stride, width / 2, true>(args, x);
    } else {
      depthwise_tile<Mac, Taps, Stride, 1, true>(args, x);
    }
  }
}

template <typename Mac>
void depthwise(const DepthwiseArgs& args) {
  const auto is = [&](int taps, int stride) {
    return args.taps == taps && args.stride == stride && args.dilation == 1;
  };
  if (is(3, 1)) return depthwise_row<Mac, 3, 1>(args);
  if (is(3, 2)) return depthwise_row<Mac, 3, 2>(args);
  if (is(5, 1)) return depthwise_row<Mac, 5, 1>(args);
  if (is(5, 2)) return depthwise_row<Mac, 5, 2>(args);
  if constexpr (!is_staged<Mac>) {
    if (is(7, 1)) return depthwise_row<Mac, 7, 1>(args);
  }
  depthwise_row<Mac, 0, 0>(args);
}

#if !defined(JUNCO_FLOAT_KERNELS)
inline void interleave(const Rows* inputs, Rows output, Extent extent, uint8_t flip) {
  constexpr int kr = DotMac::kr;
  Rows sources[kr];
  JUNCO_UNROLL
  for (int i = 0; i < kr; ++i) sources[i] = inputs[i];
  const auto interleave_vector = [&](int64_t row, int64_t at, int64_t count) JUNCO_BODY {
    // Operands of 16 bits are bytes with a zero after each.
    U8 bytes[4] = {};
    JUNCO_UNROLL
    for (int i = 0; i < kr; ++i) bytes[i * DotMac::size] = load_some<U8>(row_of(sources[i], row) + at, count) ^ flip;
    std::byte* to = row_of(output, row);
    kr == 1 ? store_widened(to + 2 * at, bytes[0], count) : interleave_bytes(bytes, to + 4 * at);
  };
  // Partial loads are slow, so the last vector of a row overlaps the one before it where it can.
  const int64_t last = extent.columns - vector_bytes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t at = 0; at < last; at += vector_bytes) interleave_vector(row, at, vector_bytes);
    last >= 0 ? interleave_vector(row, last, vector_bytes) : interleave_vector(row, 0, extent.columns);
  }
}
#endif

}  // namespace
}  // namespace junco::cpu
