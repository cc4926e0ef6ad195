#pragma once

// A microkernel's loop along K, for each kind of multiply-accumulate instruction.

#include "backends/cpu/gemm/prefetcher.h"
#include "backends/cpu/gemm/tile.h"
#include "backends/cpu/simd/mac.h"

#if defined(JUNCO_NEON)
#include "backends/cpu/gemm/neon_accumulate.h"
#endif

namespace junco::cpu {
namespace {

template <typename Mac>
concept Gemv = requires {
  Mac::widened;
};

/// The products of `min_block` operands can be added in 16 bits, by `Mac::add_short`. `Mac::widen` makes 32-bit sums of
/// those.
template <typename Mac>
concept ShortSums = requires {
  Mac::widen(I32{});
};

/// After `Mac::clear`, `Mac::add_split` adds up to `Mac::max_split_steps` steps to two 16-bit sums, and `Mac::join`
/// makes one 32-bit sum.
template <typename Mac>
concept SplitSums = requires {
  Mac::max_split_steps;
};

template <typename Mac>
concept HasSpills = requires {
  Mac::has_spills;
};

#if !defined(JUNCO_NEON)
template <typename Mac, int MR, int Vectors, int Rate = 0>
JUNCO_INLINE void accumulate(typename Mac::Sum (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                             const Windows& windows, const std::byte* weights,
                             Prefetcher<Rate> upcoming = Prefetcher<0>()) {
  using Operands = typename Mac::Operands;
  constexpr ptrdiff_t step = Mac::size * Mac::kr;
  const auto load_weights = [&](Operands(&into)[Vectors]) JUNCO_BODY {
    JUNCO_UNROLL
    for (int v = 0; v < Vectors; ++v, weights += sizeof(Operands) * Mac::weight.bits / Mac::operand.bits) {
      if constexpr (Gemv<Mac>) {
        into[v] = Mac::widened(weights);
      } else {
        into[v] = load<Operands>(weights);
      }
    }
  };
  const ptrdiff_t run = windows.depth * step;
  const ptrdiff_t* segment = windows.segments;
  const ptrdiff_t* const last = segment + windows.segment_count;
  do {
    ptrdiff_t at = *segment;
    const ptrdiff_t end = at + run;
    upcoming.start(at, end);
    Operands columns[Vectors];
    do {
      upcoming.template fetch<step>(at);
      load_weights(columns);
      opaque(weights);
      JUNCO_UNROLL
      for (int m = 0; m < MR; ++m) {
        const Operands activations = Mac::broadcast(rows[m] + at);
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[m][v] = Mac::add(sums[m][v], activations, columns[v]);
      }
    } while ((at += step) < end);
  } while (++segment != last);
}

/// A panel holds its usual steps, then the spilled ones, and then a `WeightSpill` for each of those.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void add_weight_spills(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                    const GemmArgs& args) {
  if (args.weight_spills == 0) [[likely]]
    return;
  constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * vector_bytes;
  const Windows& windows = args.windows;
  const std::byte* weights = args.weights + windows.segment_count * windows.depth * step_bytes;
  const std::byte* const end = weights + args.weight_spills * step_bytes;
  for (const auto* spill = reinterpret_cast<const WeightSpill*>(end); weights != end; weights += step_bytes, ++spill) {
    const ptrdiff_t at = windows.segments[spill->segment] + spill->offset;
    accumulate<Mac>(sums, rows, {.segments = &at, .segment_count = 1, .depth = 1}, weights);
  }
}
#endif

/// The 32-bit sums of the `min_block` operands from `at` on.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void block_sums(I32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR], ptrdiff_t at,
                             const std::byte* weights) {
  constexpr int steps = min_block / Mac::kr;
  if constexpr (ShortSums<Mac>) {
    const auto one_step = [&](int step, bool is_first) JUNCO_BODY {
      I32 columns[Vectors];
      JUNCO_UNROLL
      for (int v = 0; v < Vectors; ++v) columns[v] = load<I32>(weights + (step * Vectors + v) * vector_bytes);
      for_each_sum(sums, [&](I32& sum, int m, int v) JUNCO_BODY {
        const I32 operands = Mac::broadcast(rows[m] + at + step * Mac::kr);
        sum = is_first ? Mac::products(operands, columns[v]) : Mac::add_short(sum, operands, columns[v]);
      });
    };
    one_step(0, true);
    if constexpr (registers == 16 && MR * Vectors == 12) {
      // AVX2's main tile is limited by decoding instructions as much as by arithmetic.
      JUNCO_UNROLL
      for (int step = 1; step < steps; ++step) one_step(step, false);
    } else {
      for (int step = 1; step < steps; ++step) one_step(step, false);
    }
    for_each_sum(sums, [](I32& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum = Mac::widen(sum); });
  } else {
    for_each_sum(sums, [](I32& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum = I32{}; });
    accumulate<Mac>(sums, rows, {.segments = &at, .segment_count = 1, .depth = steps}, weights);
  }
}

/// Calls `loop(add)`, where `add(part, row, vector)` adds to `sums`. Those live on the stack meanwhile, which leaves
/// the registers to the loop's 16-bit sums.
template <int MR, int Vectors>
JUNCO_INLINE void with_sums_on_stack(I32 (&sums)[MR][Vectors], const auto& loop) {
  I32 stack[MR][Vectors];
  auto* totals = stack;
  opaque(totals);  // Otherwise g++ 12 copies them from one place on the stack to another at every block.
  for_each_sum(sums, [&](I32 sum, int m, int v) JUNCO_BODY { totals[m][v] = sum; });
  loop([&](I32 part, int m, int v) JUNCO_BODY { totals[m][v] = wrapping_add(totals[m][v], part); });
  for_each_sum(sums, [&](I32& sum, int m, int v) JUNCO_BODY { sum = totals[m][v]; });
}

/// The loop for `ShortSums`.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate_short(const std::byte* const (&rows)[MR], const Windows& windows, const std::byte* weights,
                                   auto upcoming, const auto& add_to_totals) {
  I32 sums[MR][Vectors];
  const int64_t run = windows.depth * Mac::kr;
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    ptrdiff_t at = windows.segments[segment];
    upcoming.start(at, at + run);
    for (const ptrdiff_t last = at + run - min_block; at <= last; at += min_block) {
      upcoming.template fetch<min_block>(at);
      block_sums<Mac>(sums, rows, at, weights);
      for_each_sum(sums, add_to_totals);
      weights += min_block * Vectors * lanes;
    }
    if (const int64_t rest = run % min_block; rest > 0) {
      for_each_sum(sums, [](I32& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum = I32{}; });
      accumulate<Mac>(sums, rows, {.segments = &at, .segment_count = 1, .depth = rest / Mac::kr}, weights);
      for_each_sum(sums, add_to_totals);
      weights += rest * Vectors * lanes;
    }
  }
}

/// The loop for `SplitSums`.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate_split(const std::byte* const (&rows)[MR], const Windows& windows, const std::byte* weights,
                                   auto upcoming, const auto& add_to_totals) {
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    ptrdiff_t at = windows.segments[segment];
    const ptrdiff_t last = at + windows.depth * Mac::kr;
    upcoming.start(at, last);
    do {
      I32 low[MR][Vectors], high[MR][Vectors];
      for_each_sum(low, [&](I32& sum, int m, int v) JUNCO_BODY {
        Mac::clear(sum);
        Mac::clear(high[m][v]);
      });
      const ptrdiff_t end = min(last, at + Mac::max_split_steps * Mac::kr);
      do {
        upcoming.template fetch<Mac::kr>(at);
        I32 columns[Vectors];
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v, weights += vector_bytes) columns[v] = load<I32>(weights);
        for_each_sum(low, [&](I32& sum, int m, int v) JUNCO_BODY {
          Mac::add_split(sum, high[m][v], Mac::broadcast(rows[m] + at), columns[v]);
        });
      } while ((at += Mac::kr) < end);
      for_each_sum(low, [&](I32 sum, int m, int v) JUNCO_BODY { add_to_totals(Mac::join(sum, high[m][v]), m, v); });
    } while (at < last);
  }
}

/// The loop for weights with a scale for each block. In the panel, NR scales come before every `min_block` weights.
template <typename Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate_blocks(F32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                    const Windows& windows, const std::byte* weights, auto upcoming) {
  const ptrdiff_t end = windows.depth * Mac::kr * Mac::size;
  upcoming.start(0, end);
  for (ptrdiff_t at = 0; at < end; at += min_block * Mac::size) {
    upcoming.template fetch<min_block * Mac::size>(at);
    I32 parts[MR][Vectors];
    block_sums<Mac>(parts, rows, at, weights + Vectors * vector_bytes);
    for_each_sum(sums, [&](F32& sum, int m, int v) JUNCO_BODY {
      sum = fma(to_float(parts[m][v]), load<F32>(weights + v * vector_bytes), sum);
    });
    weights += Vectors * (vector_bytes + lanes * min_block * Mac::size);
  }
}

}  // namespace
}  // namespace junco::cpu
