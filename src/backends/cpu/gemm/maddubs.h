#pragma once

// Exact 8-bit GEMMs on x86 without VNNI, built on `pmaddubsw`.
//
// That instruction multiplies twice as many numbers as `pmaddwd`, unsigned bytes by signed ones, but it adds each pair
// of products in 16 bits and saturates. A pair is safe, whatever the unsigned bytes are, if its signed bytes of one
// sign add up to no more than 128. In real models nearly all pairs are, so the others are "spilled" and added apart:
//
//   WeightSpillMac   The weights are signed. The packer moves their excess to further steps, each of which costs the
//                    whole panel a step. It suits weights with one scale for the tensor, which are mostly small.
//   CenteredMac      The activations are signed, and centred on about their zero point. Their excess is moved at run
//                    time, and each row has its own further steps. It suits wide layers.
//   NarrowMac        Weights of four bits or fewer never saturate, and eight steps of them fit 16 bits.

#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/gemm/unsafe_pair.h"

#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
#define JUNCO_HAS_MADDUBS

namespace junco::cpu {
namespace {

constexpr I16 int16_ones = I16{} + 1;

/// Adds four products of bytes to each lane. As assembly, the sum stays in its register.
JUNCO_INLINE I32 add_safe_products(I32 sum, I32 unsigned_bytes, I32 signed_bytes) {
  I32 pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(pairs)
      : "v"(unsigned_bytes), "v"(signed_bytes), "m"(int16_ones));
  return sum;
}

/// A panel holds its usual steps, then the spilled ones, and then a `WeightSpill` for each of those.
struct WeightSpillMac : IntegerMac<1, 4, false> {
  static constexpr int spare = 1;
  static constexpr bool has_spills = true;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) { return add_safe_products(sum, a, b); }

  template <int MR, int Vectors>
  JUNCO_INLINE static void add_spills(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                      const GemmArgs& args, int64_t /*row*/, int64_t /*count*/) {
    constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * vector_bytes;
    const Windows& windows = args.windows;
    const std::byte* weights = args.weights + windows.segment_count * windows.depth * step_bytes;
    const std::byte* const end = weights + args.weight_spills * step_bytes;
    for (const auto* spill = reinterpret_cast<const WeightSpill*>(end); weights != end;
         weights += step_bytes, ++spill) {
      const ptrdiff_t at = windows.segments[spill->segment] + spill->offset;
      accumulate<WeightSpillMac>(sums, rows, {.segments = &at, .segment_count = 1, .depth = 1}, weights);
    }
  }
};

/// Operands are staged as unsigned bytes, and `center` then makes signed ones of them.
struct CenteredMac : IntegerMac<1, 4, false> {
  static constexpr GemmElement weight = operand;
  static constexpr int spare = 1;
  static constexpr bool has_spills = true;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) { return add_safe_products(sum, b, a); }

  template <int MR, int Vectors>
  JUNCO_INLINE static void add_spills(I32 (&sums)[MR][Vectors], const std::byte* const (&/*rows*/)[MR],
                                      const GemmArgs& args, int64_t row, int64_t count) {
    const ActivationSpills& spills = *args.activation_spills;
    int32_t slots = 0;
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) slots = max(slots, spills.counts[row + min<int64_t>(m, count - 1)]);
    for (const ActivationSpill* slot = spills.slots + row; slots > 0; --slots, slot += spills.rows) {
      for_each_sum(sums, [&](I32& sum, int m, int v) JUNCO_BODY {
        const ActivationSpill& spill = slot[min<int64_t>(m, count - 1)];
        sum = add(sum, splat(spill.operands),
                  load<I32>(args.weights + (ptrdiff_t{spill.step} * Vectors + v) * vector_bytes));
      });
    }
  }
};

struct NarrowMac : IntegerMac<1, 4, false> {
  static constexpr int spare = 1;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) { return add_safe_products(sum, a, b); }

  JUNCO_INLINE static I32 add_short(I32 sum, I32 a, I32 b) {
    I32 pairs;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(a), "v"(b));
    return sum;
  }

  JUNCO_INLINE static I32 products(I32 a, I32 b) {
    I32 pairs;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(a), "v"(b));
    return pairs;
  }

  JUNCO_INLINE static I32 widen(I32 sum) {
    asm("vpmaddwd %1, %0, %0" : "+v"(sum) : "m"(int16_ones));
    return sum;
  }
};

/// The top bit of each byte.
JUNCO_INLINE uint64_t sign_bits(I16 value) {
#if JUNCO_LANES == 16
  return _mm512_movepi8_mask(raw(value));
#else
  return static_cast<uint32_t>(_mm256_movemask_epi8(raw(value)));
#endif
}

/// Splits the pair at `k` between its own place in `centered` and further steps.
inline void spill_pair(UnsafePair pair, int64_t k, std::byte* centered, ActivationSpills& spills, int64_t row,
                       int32_t step) {
  store(centered + k, pair.take());
  while (!pair.is_empty()) {
    ActivationSpill* const slot = spills.slots + spills.counts[row] * spills.rows;
    if (spills.counts[row]++ == spills.slot_count) {
      __builtin_memset(slot, 0, spills.rows * sizeof *slot);
      ++spills.slot_count;
    }
    slot[row] = {static_cast<int32_t>(uint32_t{pair.take()} << (k % 4 * 8)), static_cast<int32_t>(step + k / 4)};
  }
}

inline int32_t center_operands(const std::byte* operands, int64_t count, int center, std::byte* centered,
                               ActivationSpills& spills, int64_t row, int32_t step) {
  using U16 = uint16_t __attribute__((vector_size(vector_bytes)));
  const U8 center_bytes = splat(static_cast<uint8_t>(center));
  const I16 centers = splat(static_cast<int16_t>(center));
  I32 total{};
  for_each_chunk<vector_bytes>(count, [&](int64_t at, int64_t left) JUNCO_BODY {
    // Past the end, this gives the centre.
    const U8 bytes = load_some<U8>(operands + at, left) + center_bytes - load_some<U8>(&center_bytes, left);
    const I16 even = bits<I16>(bits<U16>(bytes) & 0xff) - centers;
    const I16 odd = bits<I16>(bits<U16>(bytes) >> 8) - centers;
    const I16 both = even + odd;
    const I16 is_unsafe = (max(max(even, odd), both) > 127) | (min(min(even, odd), both) < -128);
    store(centered + at, bytes - center_bytes);
    total = Int16Mac::add(total, bits<I32>(both), bits<I32>(int16_ones));
    for (uint64_t found = sign_bits(is_unsafe) & 0x5555555555555555; found != 0; found &= found - 1) {
      const int64_t k = at + __builtin_ctzll(found);
      const int second = k + 1 < count ? static_cast<int>(operands[k + 1]) : center;
      spill_pair({static_cast<int>(operands[k]) - center, second - center}, k, centered, spills, row, step);
    }
  });
  return reduce_lanes(total, wrapping_add)[0];
}

}  // namespace
}  // namespace junco::cpu

#endif
