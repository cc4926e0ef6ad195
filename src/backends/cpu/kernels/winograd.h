#pragma once

// Winograd's transforms for a 3 x 3 filter and tiles of `Tile` x `Tile` outputs, at the points 0, 1, -1 (and 2, -2 for
// the larger tile) and infinity. The filter's transform is in steps/winograd_filter.cpp, which also says why the
// integer ones are exact.

#include <type_traits>

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/microkernel.h"
#include "backends/cpu/kernels/conv_api.h"

namespace junco::cpu {
namespace {

/// `Factor * a + b`
template <int Factor, typename V>
JUNCO_INLINE V add_times(V a, V b) {
  if constexpr (std::is_same_v<V, F32>) {
    return fma(a, splat(float{Factor}), b);
  } else if constexpr (Factor < 0) {
    return b - a * -Factor;
  } else {
    return b + a * Factor;
  }
}

template <typename V>
JUNCO_INLINE void transform_input(const V (&d)[4], V (&out)[4]) {
  out[0] = d[0] - d[2];
  out[1] = d[1] + d[2];
  out[2] = d[2] - d[1];
  out[3] = d[1] - d[3];
}

template <typename V>
JUNCO_INLINE void transform_input(const V (&d)[6], V (&out)[6]) {
  const V even_far = add_times<-4>(d[2], d[4]);
  const V odd_far = add_times<-4>(d[1], d[3]);
  const V even_near = d[4] - d[2];
  const V odd_near = d[3] - d[1];
  out[0] = add_times<4>(d[0] - d[2], even_near);
  out[1] = even_far + odd_far;
  out[2] = even_far - odd_far;
  out[3] = add_times<2>(odd_near, even_near);
  out[4] = add_times<-2>(odd_near, even_near);
  out[5] = add_times<-4>(odd_near, d[5] - d[3]);
}

template <typename V>
JUNCO_INLINE void transform_output(const V (&m)[4], V (&out)[2]) {
  out[0] = m[0] + m[1] + m[2];
  out[1] = m[1] - m[2] - m[3];
}

template <typename V>
JUNCO_INLINE void transform_output(const V (&m)[6], V (&out)[4]) {
  const V sum_one = m[1] + m[2];
  const V difference_one = m[1] - m[2];
  const V sum_two = m[3] + m[4];
  const V difference_two = m[3] - m[4];
  out[0] = m[0] + sum_one + sum_two;
  out[1] = add_times<2>(difference_two, difference_one);
  out[2] = add_times<4>(sum_two, sum_one);
  // An integer filter's last transformed row is divided by 4, which is made up for here.
  out[3] = add_times<8>(difference_two, difference_one) + (std::is_same_v<V, F32> ? m[5] : m[5] * 4);
}

/// Applies `transform` down each column of `read(row, column)` and then along each row, which goes to `write`.
template <typename V, int In, int Out, typename Read, typename Transform, typename Write>
JUNCO_INLINE void transform_tile(const Read& read, const Transform& transform, const Write& write) {
  V half_done[Out][In];
  V result[Out];
  JUNCO_UNROLL
  for (int column = 0; column < In; ++column) {
    V values[In];
    JUNCO_UNROLL
    for (int row = 0; row < In; ++row) values[row] = read(row, column);
    transform(values, result);
    JUNCO_UNROLL
    for (int row = 0; row < Out; ++row) half_done[row][column] = result[row];
  }
  JUNCO_UNROLL
  for (int row = 0; row < Out; ++row) {
    transform(half_done[row], result);
    write(row, result);
  }
}

/// The image is staged with its padding, in operands of `Size` bytes, and one more vector may be read after it.
template <int Tile, typename V, int Size>
void winograd_input(const WinogradArgs& shared) {
  constexpr int side = Tile + 2;
  constexpr int element_size = sizeof(V{}[0]);
  const WinogradArgs args = shared;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    for (int64_t channel = 0; channel < args.channels; channel += vector_bytes / element_size) {
      const std::byte* from = args.image + tile * Tile * args.pixel_step + channel * Size;
      std::byte* to = args.transformed + channel * element_size + tile * args.tile_step;
      transform_tile<V, side, side>(
          [&](int row, int column) JUNCO_BODY {
            const std::byte* at = from + row * args.row_step + column * args.pixel_step;
            if constexpr (Size == 1) {
              return widen_to_int16(at);
            } else {
              return load<V>(at);
            }
          },
          [](const auto& in, auto& out) JUNCO_BODY { transform_input(in, out); },
          [&](int /*row*/, const V(&values)[side]) JUNCO_BODY {
            JUNCO_UNROLL
            for (const V& value : values) {
              store(to, value);
              to += args.position_step;
              asm("" : "+r"(to));
            }
          });
    }
  }
}

/// Recovers a sum from 4 or 576 times it, modulo 2^32. Multiplying the latter by the inverse of 9 leaves 64 times it.
template <int Tile>
JUNCO_INLINE U32 unscale(U32 multiple) {
  constexpr uint32_t ninth = 0x38e38e39;
  return bits<U32>(Tile == 2 ? bits<I32>(multiple) >> 2 : bits<I32>(multiple * ninth) >> 6);
}

/// Applies the epilogue to one line of a tile, and stores it.
template <GemmKind Kind, int Tile, typename V>
JUNCO_INLINE void store_line(const WinogradArgs& args, const V (&values)[Tile], int64_t pixel, int64_t channel,
                             Extent extent) {
  const Rows output{args.image, args.pixel_step};
  std::conditional_t<Kind == GemmKind::q8, I32, F32> sums[Tile][1];
  const std::byte* bias = static_cast<const std::byte*>(args.bias) + channel * 4;
  JUNCO_UNROLL
  for (int i = 0; i < Tile; ++i) {
    if constexpr (Kind == GemmKind::f32) {
      sums[i][0] = values[i] + load<F32>(bias);
    } else if constexpr (Kind == GemmKind::q8) {
      sums[i][0] = bits<I32>(unscale<Tile>(values[i]) + load<U32>(bias));
    } else {
      const U32 offset = load<U32>(args.column_sums + channel) * static_cast<uint32_t>(args.dynamic.zero_point);
      sums[i][0] = fma(to_float(bits<I32>(unscale<Tile>(values[i]) - offset)),
                       load<F32>(args.scales + channel) * args.dynamic.scale, load<F32>(bias));
    }
  }
  if constexpr (Kind == GemmKind::q8) {
    requantize_and_store(sums, args.scales, args.quant, output, pixel, channel, extent);
  } else {
    store_floats(sums, args.epilogue, output, pixel, channel, extent);
  }
}

template <int Tile, GemmKind Kind>
void winograd_output(const WinogradArgs& shared) {
  using V = std::conditional_t<Kind == GemmKind::f32, F32, U32>;
  constexpr int side = Tile + 2;
  const WinogradArgs args = shared;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const int64_t columns = min<int64_t>(args.pixels.columns - tile * Tile, Tile);
    for (int64_t channel = 0; channel < args.channels; channel += lanes) {
      const std::byte* from = args.transformed + channel * 4 + tile * args.tile_step;
      transform_tile<V, side, Tile>(
          [&](int row, int column) JUNCO_BODY { return load<V>(from + (row * side + column) * args.position_step); },
          [](const auto& in, auto& out) JUNCO_BODY { transform_output(in, out); },
          [&](int row, const V(&values)[Tile]) JUNCO_BODY {
            if (row >= args.pixels.rows) return;
            store_line<Kind>(args, values, row * args.pixels.columns + tile * Tile, channel,
                             {columns, args.channels - channel});
          });
    }
  }
}

template <int Tile>
constexpr WinogradKernels float_winograd{winograd_input<Tile, F32, 4>, winograd_output<Tile, GemmKind::f32>};

template <int Tile, int OperandSize>
constexpr WinogradKernels integer_winograd{winograd_input<Tile, I16, OperandSize>, winograd_output<Tile, GemmKind::q8>,
                                           winograd_output<Tile, GemmKind::qd8_f32>};

}  // namespace
}  // namespace junco::cpu
