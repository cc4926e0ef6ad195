#pragma once

// Requantization of a tile on NEON. Each stage goes through the whole tile before the next one starts, so that an
// in-order core never waits, and so that only one stage's constants need registers.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

/// Sets each `results[i]` to `compute(i)`, in that order.
template <typename V, int Count>
JUNCO_INLINE void in_turn(V (&results)[Count], const auto& compute) {
  JUNCO_UNROLL
  for (int i = 0; i < Count; ++i) {
    results[i] = compute(i);
    asm volatile("" : : "w"(results[i]));
  }
}

/// Scales, rounds and clamps sums, whose scaled values must fit 32 bits.
class Requantizer {
 public:
  JUNCO_INLINE explicit Requantizer(const QuantParams& quant)
      : zero_point_(splat(quant.zero_point)),
        min_(splat(quant.min)),
        max_(splat(quant.max)),
        flip_(splat(quant.flip)) {}

  /// `scale(i)` is the factor of `sums[i]`, and `source(i)` the sum that quarter i of `bytes` comes from.
  template <int Count, int Packed>
  JUNCO_INLINE void operator()(const I32 (&sums)[Count], const auto& scale, const auto& source,
                               U8 (&bytes)[Packed]) const {
    F32 reals[Count];
    I32 rounded[Count];
    int16x4_t quarters[2 * Packed];
    I16 halves[2 * Packed];
    uint8x8_t lows[Packed];
    in_turn(reals, [&](int i) JUNCO_BODY { return to_float(sums[i]); });
    in_turn(reals, [&](int i) JUNCO_BODY { return reals[i] * scale(i); });
    in_turn(rounded, [&](int i) JUNCO_BODY { return round_to_int(reals[i]); });
    in_turn(quarters, [&](int i) JUNCO_BODY { return vqmovn_s32(rounded[source(2 * i)]); });
    in_turn(halves, [&](int i) JUNCO_BODY { return vqmovn_high_s32(quarters[i], rounded[source(2 * i + 1)]); });
    in_turn(halves, [&](int i) JUNCO_BODY { return vqaddq_s16(halves[i], zero_point_); });
    in_turn(lows, [&](int i) JUNCO_BODY { return vqmovun_s16(halves[2 * i]); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return vqmovun_high_s16(lows[i], halves[2 * i + 1]); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return max(bytes[i], min_); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return min(bytes[i], max_); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return bytes[i] ^ flip_; });
  }

 private:
  I16 zero_point_;
  U8 min_, max_, flip_;
};

#if defined(__ARM_FEATURE_DOTPROD)
#define JUNCO_HAS_SMALL_SUMS

/// The same results for sums that `is_small_sum` accepts, which must have started from their bias plus
/// `small_sum_offset`. On cores with `sdot`, a conversion between integers and floats takes up to four times as long as
/// these additions.
class SmallSumRequantizer {
 public:
  SmallSumRequantizer() = default;
  JUNCO_INLINE explicit SmallSumRequantizer(const QuantParams& quant)
      : min_(splat(static_cast<int16_t>(quant.min - quant.zero_point))),
        max_(splat(static_cast<int16_t>(quant.max - quant.zero_point))),
        zero_point_(splat(static_cast<uint8_t>(quant.zero_point + quant.flip))) {}

  template <int Count, int Packed>
  JUNCO_INLINE void operator()(const I32 (&sums)[Count], const auto& scale, const auto& source,
                               U8 (&bytes)[Packed]) const {
    const F32 shift = bits<F32>(pinned(splat(small_sum_offset)));
    F32 reals[Count];
    I16 halves[2 * Packed];
    in_turn(reals, [&](int i) JUNCO_BODY { return bits<F32>(sums[i]) - shift; });
    in_turn(reals, [&](int i) JUNCO_BODY { return reals[i] * scale(i); });
    in_turn(reals, [&](int i) JUNCO_BODY { return reals[i] + shift; });
    in_turn(halves, [&](int i) JUNCO_BODY {
      return vuzp1q_s16(bits<I16>(reals[source(2 * i)]), bits<I16>(reals[source(2 * i + 1)]));
    });
    in_turn(halves, [&](int i) JUNCO_BODY { return vmaxq_s16(halves[i], min_); });
    in_turn(halves, [&](int i) JUNCO_BODY { return vminq_s16(halves[i], max_); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return vuzp1q_u8(bits<U8>(halves[2 * i]), bits<U8>(halves[2 * i + 1])); });
    in_turn(bytes, [&](int i) JUNCO_BODY { return bytes[i] + zero_point_; });
  }

 private:
  I16 min_, max_;
  U8 zero_point_;
};
#endif

}  // namespace
}  // namespace junco::cpu
