#pragma once

// The loops along K for NEON. Each load is an instruction of its own here, so a vector of activations serves several
// steps, and a tile keeps only two vectors of weights: the one in use, and the next.

#include "backends/cpu/gemm/prefetcher.h"
#include "backends/cpu/simd/mac.h"

namespace junco::cpu {
namespace {

/// Loads `Bytes` at `address + Offset` into the low end of a vector, in the order written.
template <typename V, int Bytes, int Offset>
JUNCO_INLINE V load_low(const std::byte* address) {
  V value;
  if constexpr (Bytes == 16) asm volatile("ldur %q0, [%1, %2]" : "=w"(value) : "r"(address), "i"(Offset));
  if constexpr (Bytes == 8) asm volatile("ldur %d0, [%1, %2]" : "=w"(value) : "r"(address), "i"(Offset));
  return value;
}

template <int Bytes>
JUNCO_INLINE I32 load_activations(const std::byte* row, ptrdiff_t at) {
  I32 value;
  if constexpr (Bytes == 16) asm volatile("ldr %q0, [%1, %2]" : "=w"(value) : "r"(row), "r"(at));
  if constexpr (Bytes == 4) asm volatile("ldr %s0, [%1, %2]" : "=w"(value) : "r"(row), "r"(at));
  if constexpr (Bytes == 2) asm volatile("ldr %h0, [%1, %2]" : "=w"(value) : "r"(row), "r"(at));
  return value;
}

/// Loads eight bytes of activations, and moves past them.
JUNCO_INLINE I32 take_activations(const std::byte*& address) {
  I32 value;
  asm volatile("ldr %d0, [%1], 8" : "=w"(value), "+r"(address));
  return value;
}

/// 16-bit lanes can be multiplied only from the first 16 registers. This keeps the sums out of half of those, since g++
/// would otherwise fill them, and copy the activations for each use.
template <typename Mac>
JUNCO_INLINE void reserve_low_registers() {
  if constexpr (Mac::size == 2) asm volatile("" : : : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");
}

/// Adds the products of the `Bytes` of each row at `at`, and advances `weights`.
template <ByLane Mac, int Bytes, int MR, int Vectors>
JUNCO_INLINE void add_steps(typename Mac::Sum (&sums)[MR][Vectors], const std::byte* const (&rows)[MR], ptrdiff_t at,
                            const std::byte*& weights) {
  using Operands = typename Mac::Operands;
  constexpr int size = sizeof(Operands);
  constexpr int count = Bytes / (Mac::size * Mac::kr) * Vectors;
  constexpr int reach = 256 / size;  // Of the offset in `ldur`.
  reserve_low_registers<Mac>();
  Operands next = load_low<Operands, size, 0>(weights);
  I32 activations[MR];
  repeat<MR>([&]<int M>() JUNCO_BODY { activations[M] = load_activations<Bytes>(rows[M], at); });
  repeat<count>([&]<int I>() JUNCO_BODY {
    const Operands column = next;
    if constexpr (I + 1 < count)
      next = load_low<Operands, size, (I + 1) % reach * size>(weights + (I + 1) / reach * reach * size);
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m)
      sums[m][I % Vectors] = Mac::template add_step<I / Vectors>(sums[m][I % Vectors], activations[m], column);
  });
  weights += count * size;
}

/// Each instruction goes along the whole row before the next starts, which hides their latency on the Cortex-A53.
template <PairsBytes Mac, int Bytes, int MR, int Vectors>
JUNCO_INLINE void add_steps(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR], ptrdiff_t at,
                            const std::byte*& weights) {
  I32 activations[MR];
  repeat<MR>([&]<int M>() JUNCO_BODY { activations[M] = load_activations<Bytes>(rows[M], at); });
  repeat<Bytes / 4>([&]<int Step>() JUNCO_BODY {
    I32 columns[Vectors];
    repeat<Vectors>([&]<int V>() JUNCO_BODY {
      columns[V] = load_low<I32, vector_bytes, (Step * Vectors + V) * vector_bytes>(weights);
    });
    JUNCO_UNROLL
    for (int m = 0; m < MR; ++m) {
      I16 low, high, products[Vectors];
      asm volatile("dup %0.4h, %1.h[%2]" : "=w"(low) : "w"(activations[m]), "i"(2 * Step));
      asm volatile("dup %0.8h, %1.h[%2]" : "=w"(high) : "w"(activations[m]), "i"(2 * Step + 1));
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v)
        asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products[v]) : "w"(low), "w"(columns[v]));
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v)
        asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(products[v]) : "w"(high), "w"(columns[v]));
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        auto& sum = sums[m][v];  // Clang does not capture what only `asm` uses.
        asm volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products[v]));
      }
    }
  });
  weights += Bytes / 4 * Vectors * vector_bytes;
}

/// On the Cortex-A55, a 128-bit load stops the arithmetic for two cycles, while a 64-bit load or an insert shares a
/// cycle with it. So a vector comes as two halves, the second by way of a general register.
template <typename V>
class SplitLoad {
 public:
  template <int Offset>
  JUNCO_INLINE void start(const std::byte* address) {
    value_ = load_low<V, 8, Offset>(address);
  }

  /// The same, and moves `address` there, which takes no slot of its own.
  template <int Offset>
  JUNCO_INLINE void start_and_move(const std::byte*& address) {
    constexpr int reach = min(Offset, 240);
    address += Offset - reach;
    asm volatile("ldr %d0, [%1, %2]!" : "=w"(value_), "+r"(address) : "i"(reach));
  }

  template <int Offset>
  JUNCO_INLINE void fetch_high(const std::byte* address) {
    asm volatile("ldr %0, [%1, %2]" : "=r"(high_) : "r"(address), "i"(Offset + 8));
  }

  JUNCO_INLINE V finish() {
    asm volatile("ins %0.d[1], %1" : "+w"(value_) : "r"(high_));
    return value_;
  }

 private:
  V value_;
  uint64_t high_;
};

/// Adds the products of eight bytes of each row for as long as a run has that many. Each multiplication is followed by
/// a load for a later one, since the core cannot reorder them.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void add_steps_in_order(typename Mac::Sum (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                     ptrdiff_t& at, ptrdiff_t end, const std::byte*& weights) {
  using Operands = typename Mac::Operands;
  constexpr int count = 8 / (Mac::size * Mac::kr) * Vectors;
  auto rounds = static_cast<uint64_t>(end - at) / 8;
  if (rounds == 0) return;
  reserve_low_registers<Mac>();
  Operands column = load_low<Operands, vector_bytes, 0>(weights);
  const std::byte* next_activations[MR];
  I32 activations[MR];
  repeat<MR>([&]<int M>() JUNCO_BODY { next_activations[M] = rows[M] + at; });
  repeat<MR>([&]<int M>() JUNCO_BODY { activations[M] = take_activations(next_activations[M]); });
  at += static_cast<ptrdiff_t>(8 * rounds);
  const auto round = [&]<bool IsLast>() JUNCO_BODY {
    SplitLoad<Operands> next;
    repeat<count>([&]<int I>() JUNCO_BODY {
      constexpr int offset = (I + 1) * vector_bytes;
      constexpr bool has_next = !IsLast || I + 1 < count;
      Operands following = column;
      if constexpr (I + 1 < count) next.template start<offset>(weights);
      if constexpr (I + 1 == count && !IsLast) next.template start_and_move<offset>(weights);
      repeat<MR>([&]<int M>() JUNCO_BODY {
        auto& sum = sums[M][I % Vectors];
        sum = Mac::template add_step<I / Vectors>(sum, activations[M], column);
        // The round's last vector of weights leaves no slot free, so the high half after it is fetched earlier.
        if constexpr (M == 0 && I + 1 < count) next.template fetch_high<offset>(weights);
        if constexpr (M == 3 && has_next) following = next.finish();
        if constexpr (!IsLast && M == min(4, MR - 1) && I + 2 == count)
          next.template fetch_high<offset + vector_bytes>(weights);
        if constexpr (!IsLast && I + 1 == count) activations[M] = take_activations(next_activations[M]);
      });
      column = following;
    });
  };
  while (--rounds != 0) round.template operator()<false>();
  round.template operator()<true>();
  weights += count * vector_bytes;
}

template <typename Mac, int MR, int Vectors>
requires(!PairsRows<Mac>) JUNCO_INLINE
    void accumulate(typename Mac::Sum (&sums)[MR][Vectors], const std::byte* const (&rows)[MR], const Windows& windows,
                    const std::byte* weights, Prefetcher<0> /*upcoming*/ = Prefetcher<0>()) {
  constexpr int step = Mac::size * Mac::kr;
  const ptrdiff_t run = windows.depth * step;
  const ptrdiff_t* segment = windows.segments;
  const ptrdiff_t* const last = segment + windows.segment_count;
  do {
    ptrdiff_t at = *segment;
    const ptrdiff_t end = at + run;
    // A shorter tile has too few multiplications to hide its loads behind.
    if constexpr (IsInOrder<Mac> && MR >= 4) {
      add_steps_in_order<Mac>(sums, rows, at, end, weights);
    } else {
      for (const ptrdiff_t whole = end - vector_bytes; at <= whole; at += vector_bytes)
        add_steps<Mac, vector_bytes>(sums, rows, at, weights);
    }
    for (; at != end; at += step) add_steps<Mac, step>(sums, rows, at, weights);
  } while (++segment != last);
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
/// The loop for `smmla`. Each vector holds two rows by two columns until the end, when they are sorted back into rows.
template <PairsRows Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR], const Windows& windows,
                             const std::byte* weights, Prefetcher<0> /*upcoming*/ = Prefetcher<0>()) {
  constexpr int pairs = (MR + 1) / 2;
  using Halves = int64_t __attribute__((vector_size(16)));
  Halves blocks[pairs][2 * Vectors];
  JUNCO_UNROLL
  for (int i = 0; i < pairs * Vectors; ++i) {
    const int pair = i / Vectors;
    const auto upper = bits<Halves>(sums[2 * pair][i % Vectors]);
    const auto lower = bits<Halves>(sums[min(2 * pair + 1, MR - 1)][i % Vectors]);
    blocks[pair][2 * (i % Vectors)] = zip<false>(upper, lower);
    blocks[pair][2 * (i % Vectors) + 1] = zip<true>(upper, lower);
  }
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    for (ptrdiff_t at = windows.segments[segment], end = at + 8 * windows.depth; at != end; at += 8) {
      int8x16_t activations[pairs];
      JUNCO_UNROLL
      for (int pair = 0; pair < pairs; ++pair) {
        activations[pair] =
            vcombine_s8(load<int8x8_t>(rows[2 * pair] + at), load<int8x8_t>(rows[min(2 * pair + 1, MR - 1)] + at));
      }
      JUNCO_UNROLL
      for (int column = 0; column < 2 * Vectors; ++column, weights += 16) {
        JUNCO_UNROLL
        for (int pair = 0; pair < pairs; ++pair) {
          Halves& block = blocks[pair][column];
          block = bits<Halves>(vmmlaq_s32(bits<int32x4_t>(block), activations[pair], load<int8x16_t>(weights)));
        }
      }
    }
  }
  JUNCO_UNROLL
  for (int i = 0; i < MR * Vectors; ++i) {
    const Halves* block = &blocks[i / Vectors / 2][2 * (i % Vectors)];
    sums[i / Vectors][i % Vectors] =
        bits<I32>(i / Vectors % 2 == 0 ? zip<false>(block[0], block[1]) : zip<true>(block[0], block[1]));
  }
}
#endif

}  // namespace
}  // namespace junco::cpu
