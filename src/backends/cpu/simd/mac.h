#pragma once

// The multiply-accumulate (MAC) instructions that GEMMs and depthwise convolutions are built on. Each `Mac` has:
//
//   operand, weight, accumulator     their types, for the table of microkernels
//   Sum                              a vector of `lanes` sums
//   Operands                         `kr` operands of `size` bytes for each sum
//   broadcast(address)               `kr` activations in every lane
//   add(sum, activations, weights)
//   spare                            how many temporary registers `add` needs

#include "backends/cpu/simd/mac_base.h"

#if defined(JUNCO_NEON)
#include "backends/cpu/simd/neon_mac.h"
#else

namespace junco::cpu {
namespace {

struct FloatMac : FloatingMac<F32> {
#if !defined(__FMA__) && !defined(__aarch64__)
  static constexpr int spare = 1;
#endif

  JUNCO_INLINE static F32 add(F32 sum, F32 a, F32 b) { return fma(a, b, sum); }
};

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define JUNCO_HAS_VNNI
#if JUNCO_LANES == 16
#define JUNCO_HAS_WIDE_VNNI
#endif

/// Unsigned bytes times signed bytes, with no saturation.
struct DotMac : IntegerMac<1, 4, false> {
  static constexpr int spare = 0;

  // With the intrinsic, g++ 12 copies each sum to another register and back at every step.
  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
#if defined(__AVX512VNNI__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
  }
};

/// Signed 16-bit numbers.
struct Int16Mac : IntegerMac<2, 2, false> {
  static constexpr int spare = 0;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
#if defined(__AVX512VNNI__)
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
  }
};

#elif defined(__x86_64__)

/// `pmaddwd` on operands widened to 16 bits. (`pmaddubsw` takes bytes, but saturates.)
struct DotMac : IntegerMac<2, 2, false> {
  static constexpr int spare = 1;

  // As assembly the sum stays in its register; g++ 12 otherwise reorders the additions and spills the tile.
  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
#if defined(__AVX2__)
    I32 product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
#else
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+x"(a) : "x"(b));
#endif
    return sum;
  }
};

#if defined(__AVX2__)
#define JUNCO_HAS_GEMV

/// The same for a GEMV. That uses each weight once, so its weights stay bytes and are widened as they are loaded.
struct GemvMac : DotMac {
  static constexpr GemmElement weight{integer, 8};

  JUNCO_INLINE static I32 widened(const std::byte* address) {
#if JUNCO_LANES == 16
    return bits<I32>(_mm512_cvtepi8_epi16(load<__m256i>(address)));
#else
    return bits<I32>(_mm256_cvtepi8_epi16(load<__m128i>(address)));
#endif
  }
};
#endif

#else

struct DotMac : IntegerMac<2, 2, false> {
  static constexpr int spare = 2;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
    return wrapping_add(sum, (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16));
  }
};

#endif

#if !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
using Int16Mac = DotMac;
#endif

using GemmMac = DotMac;

}  // namespace
}  // namespace junco::cpu

#endif
