#pragma once

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

/// AVX-512's bfloat16 instructions. Both take subnormal numbers for zero.
struct Avx512Bf16 {
  /// Rounds two vectors to nearest, with ties to even.
  JUNCO_INLINE static I16 round(F32 low, F32 high) {
    I16 rounded;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(low), "v"(high));
    return rounded;
  }

  /// Adds the products of a pair of numbers to each lane.
  JUNCO_INLINE static F32 add(F32 sum, I32 a, I32 b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

}  // namespace
}  // namespace junco::cpu
