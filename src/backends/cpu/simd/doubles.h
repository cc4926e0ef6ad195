#pragma once

// Vectors of doubles, which have `lanes / 2` elements, for sums that must be exact beyond 32 bits.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

using Doubles = double __attribute__((vector_size(vector_bytes)));
using HalfOfF32 = float __attribute__((vector_size(vector_bytes / 2)));

// g++ 12 splits the generic forms of these conversions in two.

JUNCO_INLINE Doubles load_as_doubles(const int32_t* address) {
#if JUNCO_LANES == 16
  return _mm512_cvtepi32_pd(load<__m256i>(address));
#elif JUNCO_LANES == 8
  return _mm256_cvtepi32_pd(load<__m128i>(address));
#else
  using HalfOfI32 = int32_t __attribute__((vector_size(vector_bytes / 2)));
  return __builtin_convertvector(load<HalfOfI32>(address), Doubles);
#endif
}

JUNCO_INLINE Doubles load_as_doubles(const float* address) {
#if JUNCO_LANES == 16
  return _mm512_cvtps_pd(load<__m256>(address));
#elif JUNCO_LANES == 8
  return _mm256_cvtps_pd(load<__m128>(address));
#else
  return __builtin_convertvector(load<HalfOfF32>(address), Doubles);
#endif
}

JUNCO_INLINE F32 doubles_to_floats(Doubles low, Doubles high) {
  const auto a = __builtin_convertvector(low, HalfOfF32);
  const auto b = __builtin_convertvector(high, HalfOfF32);
#if JUNCO_LANES == 16
  return _mm512_insertf32x8(_mm512_castps256_ps512(a), b, 1);
#elif JUNCO_LANES == 8
  return _mm256_set_m128(b, a);
#else
  return __builtin_shufflevector(a, b, 0, 1, 2, 3);
#endif
}

}  // namespace
}  // namespace junco::cpu
