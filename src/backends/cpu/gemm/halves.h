#pragma once

// Loads `lanes` 16-bit floats as float32.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

using HalfBits = uint16_t __attribute__((vector_size(vector_bytes / 2)));

JUNCO_INLINE U32 load_half_bits(const void* address) {
#if JUNCO_LANES == 16
  return bits<U32>(_mm512_cvtepu16_epi32(load<__m256i>(address)));
#elif JUNCO_LANES == 8
  return bits<U32>(_mm256_cvtepu16_epi32(load<__m128i>(address)));
#else
  return __builtin_convertvector(load<HalfBits>(address), U32);
#endif
}

JUNCO_INLINE F32 load_bfloat16(const void* address) { return bits<F32>(load_half_bits(address) << 16); }

JUNCO_INLINE F32 load_float16(const void* address) {
#if defined(__AVX2__)
  F32 floats;  // Every CPU with AVX2 has F16C.
  asm("vcvtph2ps %1, %0" : "=v"(floats) : "v"(load<HalfBits>(address)));
  return floats;
#elif defined(__aarch64__) && !defined(JUNCO_PORTABLE)
  return vcvt_f32_f16(load<float16x4_t>(address));
#else
  const U32 half = load_half_bits(address);
  const auto magnitude = bits<I32>(half & 0x7fff);
  const I32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? splat((255 - 31) << 23) : splat((127 - 15) << 23));
  const I32 value = magnitude < 0x400 ? bits<I32>(to_float(magnitude) * 0x1p-24f) : normal;
  return bits<F32>(bits<U32>(value) | (half & 0x8000) << 16);
#endif
}

}  // namespace
}  // namespace junco::cpu
