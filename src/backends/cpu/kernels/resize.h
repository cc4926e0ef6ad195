#pragma once

// Bilinear resizing in two passes. The rows between the passes are scratch memory with a vector of padding after them,
// so they are written and read in whole vectors.

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

constexpr int weight_bits = 11;  // As `Sample::weight_bits`.

/// `extent` is the output's pixels and channels.
template <typename V>
void resize_row_floats(Rows input, Rows output, Extent extent, const Tap* taps) {
  using Element = ElementOf<V>;
  for (int64_t pixel = 0; pixel < extent.rows; ++pixel) {
    const Tap tap = taps[pixel];
    const V weight = splat_as<V>(tap.weight);
    for_each_chunk<lanes_of<V>>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const V left = load_some<V>(row_of<Element>(input, tap.low) + at, count);
      const V right = load_some<V>(row_of<Element>(input, tap.high) + at, count);
      store(row_of<Element>(output, pixel) + at, left + (right - left) * weight);
    });
  }
}

inline void resize_row_bytes(Rows input, Rows output, Extent extent, const Tap* taps, uint8_t flip) {
  for (int64_t pixel = 0; pixel < extent.rows; ++pixel) {
    const Tap tap = taps[pixel];
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const I32 left = widen_some(row_of(input, tap.low) + at, count) ^ flip;
      const I32 right = widen_some(row_of(input, tap.high) + at, count) ^ flip;
      store(row_of<int32_t>(output, pixel) + at, (left << weight_bits) + (right - left) * tap.fixed_weight);
    });
  }
}

inline void resize_row_int16(Rows input, Rows output, Extent extent, const Tap* taps) {
  for (int64_t pixel = 0; pixel < extent.rows; ++pixel) {
    const Tap tap = taps[pixel];
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const I32 left = sign_extend(load_halfwords(row_of<int16_t>(input, tap.low) + at, count));
      const I32 right = sign_extend(load_halfwords(row_of<int16_t>(input, tap.high) + at, count));
      store(row_of<int32_t>(output, pixel) + at, left * (1 << weight_bits) + (right - left) * tap.fixed_weight);
    });
  }
}

template <typename V>
void blend_floats(Rows top, Rows bottom, Rows output, Extent extent, const Tap& tap) {
  const V weight = splat_as<V>(tap.weight);
  for (int64_t row = 0; row < extent.rows; ++row) {
    fill_row<V>(row_of(output, row), extent.columns, [&](int64_t at, int64_t /*count*/) JUNCO_BODY {
      const V upper = load<V>(row_of<ElementOf<V>>(top, row) + at);
      return upper + (load<V>(row_of<ElementOf<V>>(bottom, row) + at) - upper) * weight;
    });
  }
}

inline void blend_bytes(Rows top, Rows bottom, Rows output, Extent extent, const Tap& tap, uint8_t flip) {
  const BytePacker writer({.flip = flip});
  const auto weight = bits<U32>(splat(tap.fixed_weight));
  for (int64_t row = 0; row < extent.rows; ++row) {
    fill_bytes(row_of(output, row), extent.columns, writer, [&](int64_t at, int64_t /*count*/) JUNCO_BODY {
      const U32 upper = load<U32>(row_of<int32_t>(top, row) + at);
      const U32 lower = load<U32>(row_of<int32_t>(bottom, row) + at);
      return bits<I32>(((upper << weight_bits) + (lower - upper) * weight + (1 << (2 * weight_bits - 1))) >>
                       (2 * weight_bits));
    });
  }
}

/// The exact result needs 38 bits, so the rows' whole parts and their fractions are blended apart.
inline void blend_int16(Rows top, Rows bottom, Rows output, Extent extent, const Tap& tap) {
  constexpr int one = 1 << weight_bits;
  const auto mix = [weight = tap.fixed_weight](I32 a, I32 b) JUNCO_BODY { return a * one + (b - a) * weight; };
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t at = 0; at < extent.columns; at += lanes) {
      const I32 upper = load<I32>(row_of<int32_t>(top, row) + at);
      const I32 lower = load<I32>(row_of<int32_t>(bottom, row) + at);
      const I32 carry = (mix(upper & (one - 1), lower & (one - 1)) + one * one / 2) >> weight_bits;
      const I32 result = (mix(upper >> weight_bits, lower >> weight_bits) + carry) >> weight_bits;
      store_halfwords(row_of<int16_t>(output, row) + at, saturate_to_int16(result), extent.columns - at);
    }
  }
}

}  // namespace
}  // namespace junco::cpu
