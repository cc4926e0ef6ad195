#pragma once

// Float GEMMs on sparse activations. About half of what a ReLU writes is zero, and neighbouring pixels are mostly zero
// in the same channels. A tile skips each step along K at which all its rows are zero, which changes no sum's value as
// long as the weights are finite.
//
// A mask has a bit for each operand of a pair of rows, which is set if either row's is not zero. The masks lie as
// [pair][segment][word].

#include "backends/cpu/gemm/accumulate.h"
#include "backends/cpu/gemm/window_cursor.h"

namespace junco::cpu {
namespace {

/// SSE2's tiles have too few products in a step to hide the search for the next, and so has an in-order core's loop.
template <typename Mac>
concept SkipsZeros = std::is_same_v<Mac, FloatMac> &&(lanes >= 8 || ByLane<Mac>);

/// The steps that a tile must take, of those in one word of the masks. `first` is that word of its first pair.
template <int MR>
JUNCO_INLINE uint64_t steps_of_tile(const uint64_t* first, const GemmArgs& args) {
  static_assert(MR % 2 == 0);
  uint64_t steps = 0;
  JUNCO_UNROLL
  for (int pair = 0; pair < MR / 2; ++pair) steps |= first[pair * args.masks_per_pair];
  return steps;
}

#if defined(JUNCO_NEON) || JUNCO_LANES >= 8
#define JUNCO_SKIPS_ZEROS

/// How many bits of a mask are made at once. NEON gathers them with a slow sum across lanes, so four vectors share one.
constexpr int mask_piece = lanes == 4 ? 16 : lanes;

/// A bit for each of the first `count` floats that is not zero in either row.
JUNCO_INLINE uint64_t nonzeros_of_either(const std::byte* upper, const std::byte* lower, int64_t count) {
  const auto either = [&](int first) JUNCO_BODY {
    if (first >= count) return I32{};
    return load_some<I32>(upper + 4 * first, count - first) | load_some<I32>(lower + 4 * first, count - first);
  };
#if defined(JUNCO_NEON)
  const auto eight = [&](int first) JUNCO_BODY {
    const uint16x8_t narrowed =
        vcombine_u16(vqmovn_u32(bits<U32>(either(first))), vqmovn_u32(bits<U32>(either(first + 4))));
    return vtstq_u16(narrowed, narrowed) & uint16x8_t{1, 2, 4, 8, 16, 32, 64, 128} << first;
  };
  return vaddvq_u16(eight(0) | eight(8));
#else
  return nonzero_lanes(either(0));
#endif
}

inline void write_masks(const Windows& windows, int64_t pairs, uint64_t* masks) {
  WindowCursor cursor(windows);
  const int64_t depth = windows.depth;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const std::byte* const upper = cursor.next();
    const std::byte* const lower = cursor.next();
    for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
      for (int64_t first = 0; first < depth; first += steps_per_mask) {
        const ptrdiff_t origin = windows.segments[segment] + first * FloatMac::size;
        uint64_t mask = 0;
        const auto add = [&](int64_t at, int64_t count) JUNCO_BODY {
          mask |= nonzeros_of_either(upper + origin + at * FloatMac::size, lower + origin + at * FloatMac::size, count)
                  << at;
        };
        if (depth - first >= steps_per_mask) {
          repeat<steps_per_mask / mask_piece>([&]<int I>() JUNCO_BODY { add(I * mask_piece, mask_piece); });
        } else {
          for_each_chunk<mask_piece>(depth - first, add);
        }
        *masks++ = mask;
      }
    }
  }
}

/// Writes the masks of `args`' rows, and returns whether tiles of `MR` rows would save time by them.
template <int MR>
bool find_nonzeros(const GemmArgs& args, uint64_t* masks) {
  write_masks(args.windows, args.extent.rows / 2, masks);
  const int64_t tiles = args.extent.rows / MR;
  int64_t taken = 0;
  for (int64_t tile = 0; tile < tiles; ++tile, masks += MR / 2 * args.masks_per_pair) {
    for (int64_t word = 0; word < args.masks_per_pair; ++word)
      taken += __builtin_popcountll(steps_of_tile<MR>(masks + word, args));
  }
  // A step that has to be looked for takes Zen 3 about a tenth longer, and by llvm-mca the Cortex-A76 a quarter.
  constexpr int percent = lanes == 4 ? 78 : 90;
  return 100 * taken < percent * tiles * args.windows.segment_count * args.windows.depth;
}

#endif

/// `accumulate` for the steps that the masks of the tile at `row` leave.
template <SkipsZeros Mac, int MR, int Vectors>
JUNCO_INLINE void accumulate_nonzeros(F32 (&sums)[MR][Vectors], const std::byte* const (&rows)[MR],
                                      const GemmArgs& args, int64_t row, auto upcoming) {
  constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * vector_bytes;
  const Windows& windows = args.windows;
  const uint64_t* masks = args.nonzeros + row / 2 * args.masks_per_pair;
  for (int64_t segment = 0; segment < windows.segment_count; ++segment) {
    const ptrdiff_t start = windows.segments[segment];
    upcoming.start(start, start + windows.depth * Mac::size);
    for (int64_t first = 0; first < windows.depth; first += steps_per_mask, ++masks) {
      ptrdiff_t origin = start + first * Mac::size;
      const std::byte* weights = args.weights + (segment * windows.depth + first) * step_bytes;
      opaque(origin);
      opaque(weights);
      for (uint64_t steps = steps_of_tile<MR>(masks, args); steps != 0; steps &= steps - 1) {
        const ptrdiff_t step = static_cast<unsigned>(__builtin_ctzll(steps));
        ptrdiff_t at = origin + step * Mac::size;
        upcoming.template fetch<Mac::size>(at);
        accumulate<Mac>(sums, rows, {.segments = &at, .segment_count = 1, .depth = 1}, weights + step * step_bytes);
      }
    }
  }
}

/// Adding a product with zero does change a sum that is -0 or subnormal, and which steps are skipped depends on how
/// threads share the rows. So every tile of a layer that looks for zeros turns such sums into +0.
template <int MR, int Vectors>
JUNCO_INLINE void even_out_zeros(F32 (&sums)[MR][Vectors], const GemmArgs& args) {
  if (args.masks_per_pair != 0) for_each_sum(sums, [](F32& sum, int /*m*/, int /*v*/) JUNCO_BODY { sum += F32{}; });
}

}  // namespace
}  // namespace junco::cpu
