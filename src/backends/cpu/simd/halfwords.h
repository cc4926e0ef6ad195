#pragma once

// Elements of 16 bits, one for each 32-bit lane: int16, float16 and bfloat16.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

using Halfwords = int16_t __attribute__((vector_size(vector_bytes / 2)));

/// Loads the first `count` elements, or `lanes` of them if `count` is larger.
JUNCO_INLINE Halfwords load_halfwords(const void* address, int64_t count) {
  if (count >= lanes) return load<Halfwords>(address);
  const auto first = load_first<I16>(address, 2 * count);
  return load<Halfwords>(&first);
}

JUNCO_INLINE void store_halfwords(void* address, Halfwords value, int64_t count) {
  count >= lanes ? store(address, value) : copy_short<lanes>(address, &value, 2 * count);
}

JUNCO_INLINE I32 sign_extend(Halfwords value) {
#if JUNCO_LANES == 16
  return bits<I32>(_mm512_cvtepi16_epi32(bits<__m256i>(value)));
#elif JUNCO_LANES == 8
  return bits<I32>(_mm256_cvtepi16_epi32(bits<__m128i>(value)));
#else
  const auto low = bits<I16>(Raw{bits<int64_t>(value), 0});
  return bits<I32>(zip<false>(low, low)) >> 16;
#endif
}

JUNCO_INLINE Halfwords saturate_to_int16(I32 value) {
#if JUNCO_LANES == 16
  return bits<Halfwords>(_mm512_cvtsepi32_epi16(raw(value)));
#elif JUNCO_LANES == 8
  return bits<Halfwords>(_mm_packs_epi32(_mm256_castsi256_si128(raw(value)), _mm256_extracti128_si256(raw(value), 1)));
#elif defined(__SSE2__)
  return bits<Halfwords>(_mm_packs_epi32(raw(value), raw(value))[0]);
#else
  return __builtin_convertvector(min(max(value, splat(INT16_MIN)), splat(INT16_MAX)), Halfwords);
#endif
}

/// Rounds, adds the zero point and saturates. NaN gives the minimum.
JUNCO_INLINE Halfwords round_to_int16(F32 scaled, int32_t zero_point) {
  return saturate_to_int16(round_to_int(min(max(scaled, splat(-65536.0f)), splat(65536.0f))) + zero_point);
}

/// Half a vector of int8 as 16-bit numbers.
JUNCO_INLINE I16 sign_extend_bytes(const void* address) { return (widen_to_int16(address) ^ 0x80) - 0x80; }

/// Drops the low `count` bits, rounding to nearest, ties to even.
JUNCO_INLINE U32 shift_to_nearest(U32 value, int count) {
  return (value + ((1u << (count - 1)) - 1) + (value >> count & 1)) >> count;
}

// `CpuInfo::avx2` includes F16C. As assembly, its instructions need no further compiler flag.

JUNCO_INLINE F32 float16_to_floats(Halfwords value) {
#if JUNCO_LANES > 4
  F32 floats;
  asm("vcvtph2ps %1, %0" : "=x"(floats) : "xm"(value));
  return floats;
#elif defined(__aarch64__) && !defined(JUNCO_PORTABLE)
  return vcvt_f32_f16(bits<float16x4_t>(value));
#else  // As in base/float16.h.
  const I32 extended = sign_extend(value);
  const I32 magnitude = extended & 0x7fff;
  const I32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? splat((255 - 31) << 23) : splat((127 - 15) << 23));
  return bits<F32>((magnitude < 0x400 ? bits<I32>(to_float(magnitude) * 0x1p-24f) : normal) | (extended & INT32_MIN));
#endif
}

JUNCO_INLINE Halfwords floats_to_float16(F32 value) {
#if JUNCO_LANES > 4
  Halfwords halves;
  asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(value));
  return halves;
#elif defined(__aarch64__) && !defined(JUNCO_PORTABLE)
  return bits<Halfwords>(vcvt_f16_f32(value));
#else
  const I32 magnitude = bits<I32>(value) & INT32_MAX;
  const I32 subnormal = bits<I32>(bits<F32>(magnitude) + 0.5f) & 0x7ff;
  const I32 normal = min(bits<I32>(shift_to_nearest(bits<U32>(magnitude), 13)) - ((127 - 15) << 10), splat(0x7c00));
  const I32 nan = (magnitude > 0x7f800000) & 0x200;
  return saturate_to_int16((magnitude < (127 - 14) << 23 ? subnormal : normal) | nan |
                           ((bits<I32>(value) >> 16) & ~0x7fff));
#endif
}

JUNCO_INLINE F32 bfloat16_to_floats(Halfwords value) { return bits<F32>(bits<U32>(sign_extend(value)) << 16); }

JUNCO_INLINE Halfwords floats_to_bfloat16(F32 value) {
  const I32 rounded = bits<I32>(shift_to_nearest(bits<U32>(value), 16) << 16);
  return saturate_to_int16(((bits<I32>(value) & INT32_MAX) > 0x7f800000 ? bits<I32>(value) | 0x400000 : rounded) >> 16);
}

}  // namespace
}  // namespace junco::cpu
