#pragma once

// Winograd's method for a 3 x 3 filter and tiles of `Tile` x `Tile` outputs, at the points 0, 1, -1 (and 2, -2 for the
// larger tile) and infinity.
//
// All three transforms have whole coefficients, so each output is a multiple of the true sum (see `multiple_of`). An
// integer one may wrap: the factor's odd part has an inverse modulo 2^32, and only its power of two costs bits.

#include <type_traits>

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/kernels/conv_api.h"

namespace junco::cpu {
namespace {

/// `Factor * a + b`
template <int Factor, typename V>
JUNCO_INLINE V add_times(V a, V b) {
  if constexpr (!std::is_integral_v<ElementOf<V>>) {
    return fma(a, splat_as<V>(Factor), b);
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
JUNCO_INLINE void transform_filter(const V (&g)[3], V (&out)[4]) {
  out[0] = g[0];
  out[1] = g[0] + g[2] + g[1];
  out[2] = g[0] + g[2] - g[1];
  out[3] = g[2];
}

template <typename V>
JUNCO_INLINE void transform_filter(const V (&g)[3], V (&out)[6]) {
  const V even_far = add_times<4>(g[2], g[0]);
  out[0] = g[0];
  out[1] = g[0] + g[2] + g[1];
  out[2] = g[0] + g[2] - g[1];
  out[3] = add_times<2>(g[1], even_far);
  out[4] = add_times<-2>(g[1], even_far);
  out[5] = g[2];
}

template <typename V>
JUNCO_INLINE void transform_output(const V (&m)[4], V (&out)[2]) {
  out[0] = add_times<2>(m[0], m[1] + m[2]);
  out[1] = add_times<-2>(m[3], m[1] - m[2]);
}

template <typename V>
JUNCO_INLINE void transform_output(const V (&m)[6], V (&out)[4]) {
  const V sum_one = m[1] + m[2];
  const V difference_one = m[1] - m[2];
  const V sum_two = m[3] + m[4];
  const V difference_two = m[3] - m[4];
  out[0] = add_times<6>(m[0], add_times<-4>(sum_one, sum_two));
  out[1] = add_times<-2>(difference_one, difference_two);
  out[2] = sum_two - sum_one;
  out[3] = add_times<2>(add_times<3>(m[5], difference_two), -difference_one);
}

/// How many times too large `transform_output` leaves its output number `index`.
template <int Tile>
constexpr int multiple_of(int index) {
  return Tile == 2 ? 2 : 24 >> min(index, 2);
}

/// Applies `transform` down each column of a tile and then along each row, which goes to `write`.
template <typename V, int In, int Out, typename Read, typename Transform, typename Write>
JUNCO_INLINE void transform_tile(const std::byte* tile, ptrdiff_t row_step, ptrdiff_t column_step, const Read& read,
                                 const Transform& transform, const Write& write) {
  V half_done[Out][In];
  V result[Out];
  JUNCO_UNROLL
  for (int column = 0; column < In; ++column, tile += column_step) {
    V values[In];
    // Without these barriers, g++ keeps a pointer for each position, and updates them all on the stack.
    opaque(tile);
    const std::byte* at = tile;
    JUNCO_UNROLL
    for (int row = 0; row < In; ++row, at += row_step) {
      opaque(at);
      values[row] = read(at);
    }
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
          from, args.row_step, args.pixel_step,
          [](const std::byte* at) JUNCO_BODY {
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
              opaque(to);
            }
          });
    }
  }
}

template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void multiply_tiles(const WinogradProductArgs& args, const std::byte* inputs, const std::byte* weights,
                                 std::byte* products) {
  using Sum = typename Mac::Sum;
  const std::byte* rows[MR];
  Sum sums[MR][Vectors] = {};
  JUNCO_UNROLL
  for (int m = 0; m < MR; ++m) rows[m] = inputs + m * args.tile_step;
  if (args.accumulates) {
    JUNCO_UNROLL
    for (int i = 0; i < MR * Vectors; ++i) sums[i / Vectors][i % Vectors] = load<Sum>(products + i * sizeof(Sum));
  }
  const auto depth = static_cast<int64_t>(static_cast<uint64_t>(args.channels) / Mac::kr);
  accumulate<Mac>(sums, rows, {.segments = &only_segment, .segment_count = 1, .depth = depth}, weights);
  JUNCO_UNROLL
  for (int i = 0; i < MR * Vectors; ++i) store(products + i * sizeof(Sum), sums[i / Vectors][i % Vectors]);
}

template <typename Mac>
constexpr int winograd_vectors = min(max_tile_vectors<Mac>, 128 / vector_bytes);

template <typename Mac, int Vectors = winograd_vectors<Mac>>
[[gnu::noinline]] void winograd_multiply(const WinogradProductArgs& shared) {
  if constexpr (Vectors > 1) {
    if (shared.vectors < Vectors) return winograd_multiply<Mac, Vectors - 1>(shared);
  }
  constexpr int mr = tile_mr<Mac>(Vectors);
  constexpr int short_mr = winograd_spare_tiles + 1;
  static_assert(mr >= short_mr && mr <= 2 * short_mr);
  constexpr int cache_line = 64;
  const WinogradProductArgs args = shared;
  for (int64_t position = 0; position < args.positions; ++position) {
    for (ptrdiff_t at = 0; at < args.upcoming.pitch; at += cache_line) {
      prefetch_to_l2(row_of(args.upcoming, position) + at);
    }
    const std::byte* weights = row_of(args.weights, position);
    const std::byte* inputs = row_of(args.inputs, position);
    std::byte* products = row_of(args.products, position);
    for (int64_t left = args.tiles; left > 0;) {
      // The last few rows are computed in whichever tiles waste fewer.
      // NOLINTNEXTLINE(misc-redundant-expression): it is only redundant where both tiles are the same.
      const bool is_short = mr > short_mr && left <= 2 * short_mr && (left <= short_mr || left > mr);
      is_short ? multiply_tiles<Mac, short_mr, Vectors>(args, inputs, weights, products)
               : multiply_tiles<Mac, mr, Vectors>(args, inputs, weights, products);
      const int64_t count = is_short ? short_mr : mr;
      left -= count;
      inputs += count * args.tile_step;
      products += count * Vectors * vector_bytes;
    }
  }
}

/// The filter's transform treats all weights alike, so it does not depend on their order within a tap.
template <int Tile, typename V>
void winograd_filter(const WinogradFilterArgs& shared) {
  constexpr int side = Tile + 2;
  const WinogradFilterArgs args = shared;
  const ptrdiff_t size = args.count * sizeof(V{}[0]);
  Rows taps{const_cast<std::byte*>(args.taps), size};
  if constexpr (std::is_same_v<V, I16>) {
    taps = args.widened;
    const I16 flip = splat(int16_t{args.quant.flip});
    const I16 zero_point = splat(args.quant.zero_point);
    const std::byte* stored = args.taps;
    for (int tap = 0; tap < 9 && args.row == 0; ++tap) {
      for (ptrdiff_t at = 0; at < size; at += vector_bytes, stored += vector_bytes / 2) {
        store(row_of(taps, tap) + at, (widen_to_int16(stored) ^ flip) - zero_point);
      }
    }
  }
  // Each row gets a loop of its own, from which the compiler drops what only the other rows need.
  JUNCO_UNROLL
  for (int row = 0; row < side; ++row) {
    if (row != args.row) continue;
    for (ptrdiff_t at = 0; at < size; at += vector_bytes) {
      V half_done[3];
      V result[side];
      JUNCO_UNROLL
      for (int column = 0; column < 3; ++column) {
        const auto tap = [&](int line) JUNCO_BODY { return load<V>(row_of(taps, 3 * line + column) + at); };
        transform_filter<V>({tap(0), tap(1), tap(2)}, result);
        half_done[column] = result[row];
      }
      transform_filter(half_done, result);
      JUNCO_UNROLL
      for (int column = 0; column < side; ++column) store(row_of(args.transformed, column) + at, result[column]);
    }
  }
}

/// Recovers a sum from `factor` times it, modulo 2^32. The factor is a power of two, or nine times one.
JUNCO_INLINE U32 unscale(U32 multiple, int factor) {
  constexpr uint32_t ninth = 0x38e38e39;
  return bits<U32>(bits<I32>(factor % 9 == 0 ? multiple * ninth : multiple) >> __builtin_ctz(factor));
}

/// Applies the epilogue to line `row` of a tile, and stores it.
template <GemmKind Kind, int Tile, typename V>
JUNCO_INLINE void store_line(const WinogradArgs& args, const V (&values)[Tile], int row, int64_t pixel, int64_t channel,
                             Extent extent) {
  const Rows output{args.image, args.pixel_step};
  std::conditional_t<Kind == GemmKind::qd8_f32, F32, SumOf<Kind>> sums[Tile][1];
  const auto* bias = static_cast<const ElementOf<V>*>(args.bias) + channel;
  JUNCO_UNROLL
  for (int i = 0; i < Tile; ++i) {
    const int factor = multiple_of<Tile>(row) * multiple_of<Tile>(i);
    if constexpr (Kind == GemmKind::f32 || Kind == GemmKind::f16) {
      sums[i][0] = fma(values[i], splat_as<V>(1.0f / static_cast<float>(factor)), load<V>(bias));
    } else if constexpr (Kind == GemmKind::q8) {
      sums[i][0] = bits<I32>(unscale(values[i], factor) + load<U32>(bias));
    } else {
      const U32 offset = load<U32>(args.column_sums + channel) * static_cast<uint32_t>(args.dynamic.zero_point);
      sums[i][0] = fma(to_float(bits<I32>(unscale(values[i], factor) - offset)),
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
  using V = std::conditional_t<std::is_same_v<SumOf<Kind>, I32>, U32, SumOf<Kind>>;
  constexpr int side = Tile + 2;
  const WinogradArgs args = shared;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const int64_t columns = min<int64_t>(args.pixels.columns - tile * Tile, Tile);
    for (int64_t channel = 0; channel < args.channels; channel += lanes_of<V>) {
      const std::byte* from = args.transformed + channel * sizeof(ElementOf<V>) + tile * args.tile_step;
      int64_t pixel = tile * Tile;
      transform_tile<V, side, Tile>(
          from, side * args.position_step, args.position_step,
          [](const std::byte* at) JUNCO_BODY { return load<V>(at); },
          [](const auto& in, auto& out) JUNCO_BODY { transform_output(in, out); },
          [&](int row, const V(&values)[Tile]) JUNCO_BODY {
            if (row >= args.pixels.rows) return;
            asm volatile("" : "+r"(pixel));
            store_line<Kind>(args, values, row, pixel, channel,
                             {columns, min<int64_t>(args.channels - channel, lanes_of<V>)});
            pixel += args.pixels.columns;
          });
    }
  }
}

template <typename Mac>
constexpr WinogradProduct winograd_product() {
  WinogradProduct product{Mac::kr, winograd_vectors<Mac>, winograd_multiply<Mac>};
#if defined(JUNCO_NEON)
  if constexpr (!std::is_same_v<Mac, Int16Mac>) product.multiply_in_order = winograd_multiply<InOrder<Mac>>;
#endif
  return product;
}

template <int Tile, GemmKind Kind = GemmKind::f32, typename V = SumOf<Kind>>
constexpr WinogradTransforms float_winograd{winograd_input<Tile, V, sizeof(ElementOf<V>)>, winograd_filter<Tile, V>,
                                            winograd_output<Tile, Kind>};

template <int Tile>
constexpr WinogradTransforms integer_winograd{.input = winograd_input<Tile, I16, 2>,
                                              .filter = winograd_filter<Tile, I16>,
                                              .output = winograd_output<Tile, GemmKind::q8>,
                                              .byte_input = winograd_input<Tile, I16, 1>,
                                              .dequantized_output = winograd_output<Tile, GemmKind::qd8_f32>};

}  // namespace
}  // namespace junco::cpu
