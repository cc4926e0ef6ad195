#pragma once

// NEON's multiply-accumulate instructions, in the terms of mac.h. They are volatile assembly, so that they run in the
// order written: g++ would otherwise gather the steps of each sum, and spill their operands. Those for GEMMs also have
//
//   add_step<Step>(sum, activations, weights)    multiplies by one lane, so that one load serves several steps

#include "backends/cpu/simd/mac_base.h"

namespace junco::cpu {
namespace {

struct FloatMac : FloatingMac<F32> {
  static constexpr bool is_by_lane = true;

  JUNCO_INLINE static F32 add(F32 sum, F32 a, F32 b) {
    asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  template <int Step>
  JUNCO_INLINE static F32 add_step(F32 sum, I32 a, F32 b) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(Step));
    return sum;
  }
};

#if defined(JUNCO_FLOAT16_KERNELS)
struct Float16Mac : FloatingMac<F16> {
  static constexpr bool is_by_lane = true;

  JUNCO_INLINE static F16 add(F16 sum, F16 a, F16 b) {
    asm volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  // A 16-bit lane must come from one of the first 16 registers, which is what "x" asks for.
  template <int Step>
  JUNCO_INLINE static F16 add_step(F16 sum, I32 a, F16 b) {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(b), "x"(a), "i"(Step));
    return sum;
  }
};
#endif

/// `smlal` on 16-bit operands.
struct Int16Mac : IntegerMac<2, 1, false> {
  using Operands = int16x4_t;
  static constexpr int spare = 0;
  static constexpr bool is_by_lane = true;

  JUNCO_INLINE static Operands broadcast(const std::byte* address) { return vdup_n_s16(load<int16_t>(address)); }

  JUNCO_INLINE static I32 add(I32 sum, Operands a, Operands b) {
    asm volatile("smlal %0.4s, %1.4h, %2.4h" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  template <int Step>
  JUNCO_INLINE static I32 add_step(I32 sum, I32 a, Operands b) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(sum) : "w"(b), "x"(a), "i"(Step));
    return sum;
  }
};

#if defined(__ARM_FEATURE_DOTPROD)

struct DotMac : IntegerMac<1, 4, true> {
  static constexpr int spare = 0;
  static constexpr bool is_by_lane = true;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  template <int Step>
  JUNCO_INLINE static I32 add_step(I32 sum, I32 a, I32 b) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(Step));
    return sum;
  }
};

#else

using DotMac = Int16Mac;

#define JUNCO_HAS_BYTE_PAIRS

/// The work of `sdot` on a core without it, at twice the rate of `Int16Mac`: `smull` and `smlal2` add two products of
/// bytes in 16 bits, and `sadalp` widens them. The low half of a vector holds operands 0 and 1 of each lane, and the
/// high half operands 2 and 3. The 16-bit sum overflows only if both products are -128 times -128.
struct BytePairMac : IntegerMac<1, 4, true> {
  static constexpr int spare = 4;

  /// From four adjacent bytes in each lane.
  JUNCO_INLINE static I32 arrange(I32 bytes) {
    const auto pairs = bits<I16>(bytes);
    return bits<I32>(__builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7));
  }

  JUNCO_INLINE static I32 broadcast(const std::byte* address) { return arrange(splat(load<int32_t>(address))); }

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
    const auto left = bits<int8x16_t>(a), right = bits<int8x16_t>(b);
    return vpadalq_s16(sum, vmlal_high_s8(vmull_s8(vget_low_s8(left), vget_low_s8(right)), left, right));
  }
};

#endif

/// The same instruction, in a loop that is scheduled for the Cortex-A55. See gemm/neon_accumulate.h.
template <typename Mac>
struct InOrder : Mac {
  static constexpr bool is_in_order = true;
};

#if defined(__ARM_FEATURE_MATMUL_INT8)

/// `smmla` multiplies two rows by two columns, eight bytes deep.
struct GemmMac : IntegerMac<1, 8, true> {
  static constexpr int spare = 0;
  static constexpr bool pairs_rows = true;
};

#else

using GemmMac = DotMac;

#endif

}  // namespace
}  // namespace junco::cpu
