#pragma once

#include <arm_neon.h>

#define JUNCO_NEON
#define JUNCO_LANES 4
#include "backends/cpu/simd/partial_vectors.h"

namespace junco::cpu {
namespace {

constexpr int registers = 32;

/// Makes the compiler compute `value` here, in order with other such values and with volatile assembly.
template <typename V>
JUNCO_INLINE V pinned(V value) {
  asm volatile("" : "+w"(value));
  return value;
}

JUNCO_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
JUNCO_INLINE F32 at_least(F32 x, F32 low) { return vmaxq_f32(x, low); }
JUNCO_INLINE F32 at_most(F32 x, F32 high) { return vminq_f32(x, high); }
JUNCO_INLINE F32 max_number(F32 x, F32 number) { return vmaxnmq_f32(x, number); }
JUNCO_INLINE F32 min_number(F32 x, F32 number) { return vminnmq_f32(x, number); }
JUNCO_INLINE F32 sqrt(F32 a) { return vsqrtq_f32(a); }
JUNCO_INLINE I32 round_to_int(F32 a) { return vcvtnq_s32_f32(a); }

/// A division takes the Cortex-A72 34 cycles. Each of Newton's steps doubles the eight bits of this estimate.
JUNCO_INLINE F32 divide_roughly(F32 a, F32 b) {
  F32 inverse = vrecpeq_f32(b);
  inverse *= vrecpsq_f32(b, inverse);
  return a * (inverse * vrecpsq_f32(b, inverse));
}

#if defined(JUNCO_FLOAT16_KERNELS)
JUNCO_INLINE F16 fma(F16 a, F16 b, F16 c) { return vfmaq_f16(c, a, b); }
JUNCO_INLINE F16 divide_roughly(F16 a, F16 b) {
  const F16 inverse = vrecpeq_f16(b);
  return a * (inverse * vrecpsq_f16(b, inverse));
}
// g++ 12 compares float16 vectors a lane at a time.
JUNCO_INLINE F16 min(F16 a, F16 b) { return vbslq_f16(vcltq_f16(a, b), a, b); }
JUNCO_INLINE F16 max(F16 a, F16 b) { return vbslq_f16(vcgtq_f16(a, b), a, b); }
JUNCO_INLINE F16 scale_negative(F16 x, F16 slope) { return vbslq_f16(vcltzq_f16(x), x * slope, x); }
JUNCO_INLINE F16 at_least(F16 x, F16 low) { return vmaxq_f16(x, low); }
JUNCO_INLINE F16 at_most(F16 x, F16 high) { return vminq_f16(x, high); }
JUNCO_INLINE F16 max_number(F16 x, F16 number) { return vmaxnmq_f16(x, number); }
#endif

template <int Quarter>
JUNCO_INLINE I32 widen(U8 bytes) {
  const uint16x8_t half = Quarter < 2 ? vmovl_u8(vget_low_u8(bytes)) : vmovl_high_u8(bytes);
  return bits<I32>(Quarter % 2 == 0 ? vmovl_u16(vget_low_u16(half)) : vmovl_high_u16(half));
}

JUNCO_INLINE I32 widen(const void* address) { return widen<0>(bits<U8>(splat(load<int32_t>(address)))); }

JUNCO_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 zero) {
  const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), zero);
  const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), zero);
  return vqmovun_high_s16(vqmovun_s16(low), high);
}

JUNCO_INLINE void interleave_bytes(const U8 (&rows)[4], std::byte* words) {
  vst4q_u8(reinterpret_cast<uint8_t*>(words), (uint8x16x4_t{{rows[0], rows[1], rows[2], rows[3]}}));
}

/// Each lookup covers 64 entries, and leaves the lanes alone whose index lies outside them.
class ByteTable {
 public:
  JUNCO_INLINE explicit ByteTable(const uint8_t* table) {
    JUNCO_UNROLL
    for (int i = 0; i < 16; ++i) parts_[i] = load<U8>(table + i * vector_bytes);
  }

// A lookup takes four consecutive registers. Given the intrinsic, g++ 12 loads them from the stack each time.
#define JUNCO_LOOK_UP(instruction, mode, part, a, b, c, d)                                         \
  {                                                                                                \
    register U8 first asm(#a) = parts_[4 * part], second asm(#b) = parts_[4 * part + 1],           \
                      third asm(#c) = parts_[4 * part + 2], fourth asm(#d) = parts_[4 * part + 3]; \
    asm(instruction " %0.16b, {" #a ".16b-" #d ".16b}, %1.16b"                                     \
        : mode(found)                                                                              \
        : "w"(indices[part]), "w"(first), "w"(second), "w"(third), "w"(fourth));                   \
  }

  JUNCO_INLINE U8 operator()(U8 bytes) const {
    const U8 indices[] = {bytes, bytes - 64, bytes - 128, bytes - 192};
    U8 found;
    JUNCO_LOOK_UP("tbl", "=w", 0, v16, v17, v18, v19)
    JUNCO_LOOK_UP("tbx", "+w", 1, v20, v21, v22, v23)
    JUNCO_LOOK_UP("tbx", "+w", 2, v24, v25, v26, v27)
    JUNCO_LOOK_UP("tbx", "+w", 3, v28, v29, v30, v31)
    return found;
  }
#undef JUNCO_LOOK_UP

 private:
  U8 parts_[16];
};

}  // namespace
}  // namespace junco::cpu
