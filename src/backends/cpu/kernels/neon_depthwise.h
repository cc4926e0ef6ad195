#pragma once

// Depthwise convolution on NEON. Without x86's indexed loads and with twice its registers, a tile is two vectors of
// channels wide, and has no branch: where its outermost columns lie in the padding, it reads them from other memory.

#include "backends/cpu/kernels/depthwise.h"

namespace junco::cpu {
namespace {

/// The input columns under `Width` output pixels.
template <int Taps, int Stride, int Width>
class TileColumns {
 public:
  static constexpr int count = (Width - 1) * Stride + Taps;

  JUNCO_INLINE TileColumns(const DepthwiseArgs& args, int64_t x)
      : first(args.first_column + x * Stride), remaining_(args.columns - first) {}

  /// `inside`, or `padding` if the column lies outside the image.
  JUNCO_INLINE const std::byte* choose(int64_t column, const std::byte* inside, const std::byte* padding) const {
    if (column < Taps / 2)
      asm("cmn %1, %2\n\tcsel %0, %0, %3, ge" : "+r"(inside) : "r"(first), "rI"(column), "r"(padding) : "cc");
    if (column >= count - Taps / 2)
      asm("cmp %1, %2\n\tcsel %0, %0, %3, gt" : "+r"(inside) : "r"(remaining_), "rI"(column), "r"(padding) : "cc");
    return inside;
  }

  /// Calls `body(pixel, tap)` for each output that reads the column.
  JUNCO_INLINE static void for_each_reader(int column, const auto& body) {
    JUNCO_UNROLL
    for (int tap = Taps - 1; tap >= 0; --tap) {
      const int pixel = (column - tap) / Stride;
      if (column >= tap && (column - tap) % Stride == 0 && pixel < Width) body(pixel, tap);
    }
  }

  int64_t first;

 private:
  int64_t remaining_;
};

/// Whether a row has at least four pixels, and no more padding than `TileColumns` allows for.
JUNCO_INLINE bool suits_tiles(const DepthwiseArgs& args, int taps, int stride) {
  const int64_t last = args.first_column + (args.extent.rows - 1) * stride + taps - 1;
  return args.taps == taps && args.stride == stride && args.dilation == 1 && args.extent.rows >= 4 &&
         args.first_column >= -(taps / 2) && last < args.columns + taps / 2;
}

/// Covers a row with tiles of 8, 7, 6 and 4 pixels, as `tile<Width>(x)`. The last may overlap the one before it.
JUNCO_INLINE void for_each_tile(int64_t pixels, const auto& tile) {
  for (int64_t x = 0; x < pixels;) {
    const int64_t left = pixels - x;
    const auto run = [&]<int Width>() JUNCO_BODY {
      tile.template operator()<Width>(min(x, pixels - Width));
      x += Width;
    };
    if (left % 8 == 0 || left > 56 || left == 15) {
      run.template operator()<8>();
    } else if (left == 7 || left == 11 || left > 12) {
      run.template operator()<7>();
    } else if (left > 4 && pixels > 5) {
      run.template operator()<6>();
    } else {
      run.template operator()<4>();
    }
  }
}

template <typename Mac, int Taps, int Stride, int Width, int Vectors>
JUNCO_INLINE void wide_depthwise_tile(const DepthwiseArgs& args, int64_t x, int64_t vector, int64_t channel) {
  using Sum = typename Mac::Sum;
  using Operands = typename Mac::Operands;
  using Columns = TileColumns<Taps, Stride, Width>;
  constexpr int size = sizeof(Operands);
  static constexpr std::byte zeros[2 * vector_bytes] = {};
  const Columns columns(args, x);
  const ptrdiff_t step = args.pixel_step;
  const ptrdiff_t start = columns.first * step + channel * (size / lanes_of<Sum>);
  const ptrdiff_t filter_size = args.row_count * Taps * size;
  const std::byte* weights = args.weights + vector * filter_size;
  const int64_t row_count =
      Mac::size == 1 ? max(args.rows_used[vector], args.rows_used[vector + Vectors - 1]) : args.row_count;

  Sum sums[Width][Vectors];
  JUNCO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Sum bias = load<Sum>(static_cast<const ElementOf<Sum>*>(args.bias) + channel + v * lanes_of<Sum>);
    JUNCO_UNROLL
    for (auto& sum : sums) sum[v] = bias;
  }
  const std::byte* const* row = args.rows;
  do {
    if (const std::byte* input = *row; is_staged<Mac> || input != nullptr) [[likely]] {
      input += start;
      Operands values[Columns::count][Vectors], filter[Taps][Vectors];
      const auto read = [&](int column) JUNCO_BODY {
        const std::byte* address = is_staged<Mac> ? input : columns.choose(column, input, zeros);
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v) values[column][v] = load<Operands>(address + v * size);
        opaque(input += step);
      };
      read(0);
      JUNCO_UNROLL
      for (int i = 0; i < Taps * Vectors; ++i)
        filter[i % Taps][i / Taps] = load<Operands>(weights + i / Taps * filter_size + i % Taps * size);
      JUNCO_UNROLL
      for (int column = 0; column < Columns::count; ++column) {
        if (column + 1 < Columns::count) read(column + 1);
        Columns::for_each_reader(column, [&](int pixel, int tap) JUNCO_BODY {
          JUNCO_UNROLL
          for (int v = 0; v < Vectors; ++v)
            sums[pixel][v] = Mac::add(sums[pixel][v], values[column][v], filter[tap][v]);
        });
      }
    }
    weights += Taps * size;
  } while (++row != args.rows + row_count);
  if constexpr (is_staged<Mac>) {
    requantize_and_store(sums, args.scales, args.quant, args.output, x, channel, {Width, Vectors * lanes});
  } else {
    store_floats(sums, args.epilogue, args.output, x, channel, {Width, Vectors * lanes_of<Sum>});
  }
}

template <typename Mac, int Taps, int Stride>
[[gnu::noinline]] void wide_depthwise_row(const DepthwiseArgs& shared) {
  constexpr int width = lanes_of<typename Mac::Sum>;
  const DepthwiseArgs args = shared;
  const int64_t channels = args.extent.columns;
  for_each_tile(args.extent.rows, [&]<int Width>(int64_t x) JUNCO_BODY {
    int64_t vector = 0;
    for (; (vector + 2) * width <= channels; vector += 2)
      wide_depthwise_tile<Mac, Taps, Stride, Width, 2>(args, x, vector, vector * width);
    for (; vector * width < channels; ++vector)
      wide_depthwise_tile<Mac, Taps, Stride, Width, 1>(args, x, vector, min(vector * width, channels - width));
  });
}

template <typename Mac>
void wide_depthwise(const DepthwiseArgs& args) {
  // 8-bit filters of three taps have a kernel of their own.
  if constexpr (!is_staged<Mac>) {
    if (suits_tiles(args, 3, 1)) return wide_depthwise_row<Mac, 3, 1>(args);
    if (suits_tiles(args, 3, 2)) return wide_depthwise_row<Mac, 3, 2>(args);
    if (args.taps == 7 && args.stride == 1 && args.dilation == 1) return depthwise_row<Mac, 7, 1>(args);
  }
  if (suits_tiles(args, 5, 1)) return wide_depthwise_row<Mac, 5, 1>(args);
  if (suits_tiles(args, 5, 2)) return wide_depthwise_row<Mac, 5, 2>(args);
  depthwise_row<Mac, 0, 0>(args);
}

}  // namespace
}  // namespace junco::cpu
