#pragma once

// Winograd's transforms for a 3 x 3 filter and tiles of `Tile` x `Tile` outputs, at the points 0, 1, -1 (and 2, -2 for
// the larger tile) and infinity. The filter's transform is in steps/winograd.cpp.

#include "backends/cpu/kernels/finish.h"

namespace junco::cpu {
namespace {

JUNCO_INLINE void spread(const F32 (&d)[4], F32 (&out)[4]) {
  out[0] = d[0] - d[2];
  out[1] = d[1] + d[2];
  out[2] = d[2] - d[1];
  out[3] = d[1] - d[3];
}

JUNCO_INLINE void spread(const F32 (&d)[6], F32 (&out)[6]) {
  const F32 even_far = fma(d[2], splat(-4.0f), d[4]);
  const F32 odd_far = fma(d[1], splat(-4.0f), d[3]);
  const F32 even_near = d[4] - d[2];
  const F32 odd_near = d[3] - d[1];
  out[0] = fma(d[0] - d[2], splat(4.0f), even_near);
  out[1] = even_far + odd_far;
  out[2] = even_far - odd_far;
  out[3] = fma(odd_near, splat(2.0f), even_near);
  out[4] = fma(odd_near, splat(-2.0f), even_near);
  out[5] = fma(odd_near, splat(-4.0f), d[5] - d[3]);
}

JUNCO_INLINE void gather(const F32 (&m)[4], F32 (&out)[2]) {
  out[0] = m[0] + m[1] + m[2];
  out[1] = m[1] - m[2] - m[3];
}

JUNCO_INLINE void gather(const F32 (&m)[6], F32 (&out)[4]) {
  const F32 sum_one = m[1] + m[2];
  const F32 difference_one = m[1] - m[2];
  const F32 sum_two = m[3] + m[4];
  const F32 difference_two = m[3] - m[4];
  out[0] = m[0] + sum_one + sum_two;
  out[1] = fma(difference_two, splat(2.0f), difference_one);
  out[2] = fma(sum_two, splat(4.0f), sum_one);
  out[3] = fma(difference_two, splat(8.0f), difference_one) + m[5];
}

/// Applies `transform` down each column of `read(row, column)` and then along each row, which goes to `write`.
template <int In, int Out, typename Read, typename Transform, typename Write>
JUNCO_INLINE void transform_tile(const Read& read, const Transform& transform, const Write& write) {
  F32 half_done[Out][In];
  F32 result[Out];
  JUNCO_UNROLL
  for (int column = 0; column < In; ++column) {
    F32 values[In];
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

/// The image is padded scratch memory with a vector of room after it.
template <int Tile>
void winograd_input(const WinogradArgs& shared) {
  constexpr int side = Tile + 2;
  const WinogradArgs args = shared;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    for (int64_t channel = 0; channel < args.channels; channel += lanes) {
      const std::byte* from = args.image + tile * Tile * args.pixel_step + channel * sizeof(float);
      std::byte* to = reinterpret_cast<std::byte*>(args.transformed + channel) + tile * args.tile_step;
      transform_tile<side, side>(
          [&](int row, int column)
              JUNCO_BODY { return load<F32>(from + row * args.row_step + column * args.pixel_step); },
          [](const auto& in, auto& out) JUNCO_BODY { spread(in, out); },
          [&](int /*row*/, const F32(&values)[side]) JUNCO_BODY {
            JUNCO_UNROLL
            for (const F32& value : values) {
              store(to, value);
              to += args.position_step;
              asm("" : "+r"(to));
            }
          });
    }
  }
}

template <int Tile>
void winograd_output(const WinogradArgs& shared) {
  constexpr int side = Tile + 2;
  const WinogradArgs args = shared;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const int64_t columns = min<int64_t>(args.pixels.columns - tile * Tile, Tile);
    for (int64_t channel = 0; channel < args.channels; channel += lanes) {
      const std::byte* from = reinterpret_cast<std::byte*>(args.transformed + channel) + tile * args.tile_step;
      const F32 bias = load<F32>(args.bias + channel);
      transform_tile<side, Tile>(
          [&](int row, int column) JUNCO_BODY { return load<F32>(from + (row * side + column) * args.position_step); },
          [](const auto& in, auto& out) JUNCO_BODY { gather(in, out); },
          [&](int row, const F32(&values)[Tile]) JUNCO_BODY {
            if (row >= args.pixels.rows) return;
            F32 sums[Tile][1];
            JUNCO_UNROLL
            for (int i = 0; i < Tile; ++i) sums[i][0] = values[i] + bias;
            finish_floats(sums, args.finish, {args.image, args.pixel_step}, row * args.pixels.columns + tile * Tile,
                          channel, {columns, args.channels - channel});
          });
    }
  }
}

}  // namespace
}  // namespace junco::cpu
