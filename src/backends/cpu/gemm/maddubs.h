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
//   CappedMac        The weights are signed, and a pair is also safe, whatever they are, if its unsigned bytes add up
//                    to no more than 256. Their excess is moved as for CenteredMac. It suits what follows a ReLU.
//   NarrowMac        Weights of four bits or fewer never saturate, and eight steps of them fit 16 bits.

#include "backends/cpu/gemm/kernel.h"

#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
#define JUNCO_HAS_MADDUBS

namespace junco::cpu {
namespace {

constexpr I16 int16_ones = I16{} + 1;
constexpr I16 int16_256s = I16{} + 256;

/// Adds four products of bytes to each lane. As assembly, the sum stays in its register.
JUNCO_INLINE I32 add_safe_products(I32 sum, I32 unsigned_bytes, I32 signed_bytes) {
  I32 pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(pairs)
      : "v"(unsigned_bytes), "v"(signed_bytes), "m"(int16_ones));
  return sum;
}

struct WeightSpillMac : IntegerMac<1, 4, false> {
  static constexpr int spare = 1;
  static constexpr bool has_spills = true;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) { return add_safe_products(sum, a, b); }

  template <int MR, int Vectors>
  JUNCO_INLINE static void add_spills(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                      const GemmArgs& args, int64_t /*row*/, int64_t /*count*/) {
    add_weight_spills<WeightSpillMac>(sums, rows, args);
  }
};

/// Operands are staged as unsigned bytes. If `Centered`, then `center` makes signed ones of them.
template <bool Centered>
struct ActivationSpillMac : IntegerMac<1, 4, false> {
  static constexpr GemmElement weight = Centered ? operand : IntegerMac::weight;
  static constexpr int spare = 1;
  static constexpr bool has_spills = true;

  JUNCO_INLINE static I32 add(I32 sum, I32 a, I32 b) {
    return Centered ? add_safe_products(sum, b, a) : add_safe_products(sum, a, b);
  }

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

using CenteredMac = ActivationSpillMac<true>;
using CappedMac = ActivationSpillMac<false>;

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

/// `Base` for cores with one integer multiplier, where a `pmaddwd` to widen each step would take as long as the step.
/// The 16-bit products are summed twice instead: as they are, which wraps, and without their low bytes, which does not.
template <typename Base>
struct SplitMac : Base {
  /// The low bytes of this many products add up to less than 2^15.
  static constexpr int max_split_steps = 128;

  /// Also gives the sum a register of its own. Otherwise g++ 12 may copy it at every step.
  JUNCO_INLINE static void clear(I32& sum) {
    sum = I32{};
    asm volatile("" : "+v"(sum));
  }

  JUNCO_INLINE static void add_split(I32& wrapped, I32& high, I32 a, I32 b) {
    constexpr bool has_signed_weights = Base::weight.encoding == GemmElement::signed_integer;
    I32 pairs = has_signed_weights ? NarrowMac::products(a, b) : NarrowMac::products(b, a);
    asm("vpaddw %1, %0, %0" : "+v"(wrapped) : "v"(pairs));
    asm("vpsraw $8, %0, %0" : "+v"(pairs));
    asm("vpaddw %1, %0, %0" : "+v"(high) : "v"(pairs));
  }

  JUNCO_INLINE static I32 join(I32 wrapped, I32 high) {
    I32 scaled;
    asm("vpsllw $8, %2, %1\n\tvpsubw %1, %0, %0\n\tvpmaddwd %3, %2, %1"
        : "+v"(wrapped), "=&v"(scaled)
        : "v"(high), "m"(int16_256s));
    return wrapping_add(NarrowMac::widen(wrapped), scaled);
  }
};

/// Removes as much of each pair as one step can hold, and returns it as bytes.
JUNCO_INLINE I32 take_pairs(I16& first, I16& second) {
  const I16 a = min(max(first, I16{} - 128), I16{} + 127);
  const I16 b = min(max(second, -128 - min(a, I16{})), 127 - max(a, I16{}));
  first -= a;
  second -= b;
  return bits<I32>(bits<U16>(a & 0xff) | bits<U16>(b) << 8);
}

/// Gives `row` a spill for each of `words` that has a bit in `found`. The first word is that of `step`.
JUNCO_INLINE void append_spills(const void* words, uint64_t found, int64_t step, ActivationSpills& spills,
                                int64_t row) {
  const int32_t count = spills.counts[row];
  spills.counts[row] += __builtin_popcountll(found);
  for (; spills.slot_count < spills.counts[row]; ++spills.slot_count)
    __builtin_memset(spills.slots + spills.slot_count * spills.rows, 0, spills.rows * sizeof(ActivationSpill));
  const int64_t pitch = spills.rows;
  for (ActivationSpill* slot = spills.slots + count * pitch + row; found != 0; found &= found - 1, slot += pitch) {
    const int index = __builtin_ctzll(found);
    *slot = {static_cast<const int32_t*>(words)[index], static_cast<int32_t>(step + index)};
  }
}

/// Calls `split(at, count)` for each vector of operands, which returns their excess, and gives `row` that as spills.
JUNCO_INLINE void collect_spills(int64_t count, ActivationSpills& spills, int64_t row, int32_t step,
                                 const auto& split) {
  // Spills are collected for 64 steps at a time, since a branch for each would often be mispredicted.
  constexpr int64_t piece = 256;
  for (int64_t first = 0; first < count; first += piece) {
    I32 excess[piece / vector_bytes];
    uint64_t found = 0;
    for_each_chunk<vector_bytes>(min(count - first, piece), [&](int64_t at, int64_t left) JUNCO_BODY {
      found |= nonzero_lanes(excess[at / vector_bytes] = split(first + at, left)) << (at / 4);
    });
    append_spills(excess, found, step + first / 4, spills, row);
  }
}

inline int32_t center_operands(const std::byte* operands, int64_t count, int center, std::byte* centered,
                               ActivationSpills& spills, int64_t row, int32_t step) {
  const U8 center_bytes = splat(static_cast<uint8_t>(center));
  const I16 centers = splat(static_cast<int16_t>(center));
  I32 total{};
  collect_spills(count, spills, row, step, [&](int64_t at, int64_t left) JUNCO_BODY {
    // Past the end, this gives the centre.
    const U8 bytes = load_some<U8>(operands + at, left) + center_bytes - load_some<U8>(&center_bytes, left);
    I16 even = bits<I16>(bits<U16>(bytes) & 0xff) - centers;
    I16 odd = bits<I16>(bits<U16>(bytes) >> 8) - centers;
    total = Int16Mac::add(total, bits<I32>(even + odd), bits<I32>(int16_ones));
    store(centered + at, take_pairs(even, odd));
    const I32 excess = take_pairs(even, odd);
    while (nonzero_lanes(bits<I32>(even | odd)) != 0) {
      const I32 more = take_pairs(even, odd);
      append_spills(&more, nonzero_lanes(more), step + at / 4, spills, row);
    }
    return excess;
  });
  return reduce_lanes(total, wrapping_add)[0];
}

/// The centre is 0. A pair's excess is less than either of its bytes, so it is taken from the first.
inline int32_t cap_operands(const std::byte* operands, int64_t count, int /*center*/, std::byte* capped,
                            ActivationSpills& spills, int64_t row, int32_t step) {
  I32 total{};
  collect_spills(count, spills, row, step, [&](int64_t at, int64_t left) JUNCO_BODY {
    const auto bytes = bits<I32>(load_some<U8>(operands + at, left));
    const I32 pairs = NarrowMac::products(bytes, bits<I32>(splat(uint8_t{1})));
    total += NarrowMac::widen(pairs);
    const I16 excess = max(bits<I16>(pairs), int16_256s) - int16_256s;
    store(capped + at, bits<U16>(bytes) - bits<U16>(excess));
    return bits<I32>(excess);
  });
  return reduce_lanes(total, wrapping_add)[0];
}

}  // namespace
}  // namespace junco::cpu

#endif
