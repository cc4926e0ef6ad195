#pragma once

// Float GEMMs on sparse activations. About half of what a ReLU writes is zero, and neighbouring pixels are mostly zero
// in the same channels. A tile skips each step along K at which all its rows are zero, which changes no sum as long as
// the weights are finite.
//
// A mask has a bit for each operand of a pair of rows, which is set if either row's is not zero. The masks lie as
// [pair][segment][word].

#include "backends/cpu/gemm/accumulate.h"
#include "backends/cpu/gemm/window_cursor.h"

namespace junco::cpu {
namespace {

/// Narrower vectors have too few products in a step to hide the search for the next.
template <typename Mac>
concept SkipsZeros = std::is_same_v<Mac, FloatMac> && lanes >= 8;

/// Writes the masks of `pairs` pairs of windows, and returns how many of their bits are set.
template <SkipsZeros Mac>
int64_t find_nonzeros(const Windows& windows, int64_t pairs, uint64_t* masks) {
  WindowCursor cursor(windows);
  const int64_t depth = windows.depth;
  int64_t total = 0;
  for (; pairs > 0; --pairs) {
    const std::byte* const upper = cursor.next();
    const std::byte* const lower = cursor.next();
    for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
      for (int64_t first = 0; first < depth; first += steps_per_mask) {
        const ptrdiff_t origin = windows.segments[segment] + first * Mac::size;
        uint64_t mask = 0;
        const auto add = [&](int64_t at, int64_t count) JUNCO_BODY {
          const ptrdiff_t offset = origin + at * Mac::size;
          const auto operands = [&](const std::byte* row) JUNCO_BODY {
            return bits<I32>(load_some<typename Mac::Operands>(row + offset, count));
          };
          mask |= nonzero_lanes(operands(upper) | operands(lower)) << at;
        };
        if (depth - first >= steps_per_mask) {
          repeat<steps_per_mask / lanes>([&]<int I>() JUNCO_BODY { add(I * lanes, lanes); });
        } else {
          for_each_chunk<lanes>(depth - first, add);
        }
        *masks++ = mask;
        total += __builtin_popcountll(mask);
      }
    }
  }
  return total;
}

/// `accumulate` for the steps that the masks of the tile at `row` leave.
template <SkipsZeros Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate_nonzeros(F32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                      const GemmArgs& args, int64_t row, auto upcoming) {
  static_assert(MR % 2 == 0);
  constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * vector_bytes;
  const Windows& windows = args.windows;
  const uint64_t* masks = args.nonzeros + row / 2 * args.masks_per_pair;
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    const ptrdiff_t start = windows.segments[segment];
    upcoming.start(start, start + windows.depth * Mac::size);
    for (int64_t first = 0; first < windows.depth; first += steps_per_mask, ++masks) {
      uint64_t steps = 0;
      JUNCO_UNROLL
      for (int pair = 0; pair < MR / 2; ++pair) steps |= masks[pair * args.masks_per_pair];
      ptrdiff_t origin = start + first * Mac::size;
      const std::byte* weights = args.weights + (segment * windows.depth + first) * step_bytes;
      opaque(origin);
      opaque(weights);
      for (; steps != 0; steps &= steps - 1) {
        const ptrdiff_t step = static_cast<unsigned>(__builtin_ctzll(steps));
        ptrdiff_t at = origin + step * Mac::size;
        upcoming.template fetch<Mac::size>(at);
        F32 columns[Vectors];
        JUNCO_UNROLL
        for (int v = 0; v < Vectors; ++v) columns[v] = load<F32>(weights + step * step_bytes + v * vector_bytes);
        for_each_sum(sums, [&](F32& sum, int m, int v)
                               JUNCO_BODY { sum = Mac::add(sum, Mac::broadcast(rows[m] + at), columns[v]); });
      }
    }
  }
}

}  // namespace
}  // namespace junco::cpu
