#pragma once

// The GEMM microkernel, as one template for every type and instruction set. Output channels lie along the lanes and
// activations are broadcast, so there is never a horizontal sum.

#include "backends/cpu/gemm/accumulate.h"
#include "backends/cpu/gemm/sparse.h"
#include "backends/cpu/gemm/window_cursor.h"

namespace junco::cpu {
namespace {

/// The largest MR whose sums, weights and activations fit the registers, for an NR of `vectors` vectors. Past eight
/// rows, x86 runs out of registers for the rows' addresses.
template <typename Mac>
constexpr int tile_mr(int vectors) {
  if (Gemv<Mac>) return 1;
  if (PairsRows<Mac>) return vectors > 2 ? 4 : 8;
  if (PairsBytes<Mac>) return vectors > 2 ? 4 : 6;
  if (ByLane<Mac>) return vectors > 2 ? 6 : 8;
  return min((registers - vectors - 1 - Mac::spare) / (SplitSums<Mac> ? 2 * vectors : vectors), 8);
}

/// `pmaddubsw` needs so much arithmetic for each load that wider tiles gain nothing.
template <typename Mac>
constexpr int max_tile_vectors = ShortSums<Mac> || HasSpills<Mac> ? 2
                                 : registers == 32 || Gemv<Mac>   ? 4
                                 : Mac::spare == 0                ? 3
                                                                  : 2;

template <typename Mac, GemmKind Kind, int MR, int Vectors>
JUNCO_INLINE void gemm_tile(const GemmArgs& args, WindowCursor& cursor, int64_t row, int64_t count, auto upcoming,
                            const PanelSetup<Kind, Vectors>* setup = nullptr) {
  const std::byte* rows[MR];
  cursor.next(rows, count);
  SumOf<Kind> sums[MR][Vectors];
  start_tile<Kind>(sums, args, row, count, setup);
  if constexpr (Kind == GemmKind::qd8_f32_blocks) {
    accumulate_blocks<Mac>(sums, rows, args.windows, args.weights, upcoming);
  } else if constexpr (ShortSums<Mac>) {
    with_sums_on_stack(sums, [&](const auto& add) JUNCO_BODY {
      accumulate_short<Mac, MR, Vectors>(rows, args.windows, args.weights, upcoming, add);
    });
  } else if constexpr (SplitSums<Mac>) {
    with_sums_on_stack(sums, [&](const auto& add) JUNCO_BODY {
      accumulate_split<Mac, MR, Vectors>(rows, args.windows, args.weights, upcoming, add);
    });
  } else if constexpr (SkipsZeros<Mac> && MR == tile_mr<Mac>(Vectors)) {
    if (args.nonzeros != nullptr) {
      accumulate_nonzeros<Mac>(sums, rows, args, row, upcoming);
    } else {
      accumulate<Mac>(sums, rows, args.windows, args.weights, upcoming);
    }
  } else {
    accumulate<Mac>(sums, rows, args.windows, args.weights, upcoming);
  }
  if constexpr (SkipsZeros<Mac>) even_out_zeros(sums, args);
  if constexpr (HasSpills<Mac>) Mac::add_spills(sums, rows, args, row, count);
#if defined(JUNCO_HAS_VNNI)
  if constexpr (Kind == GemmKind::q8) add_weight_spills<Mac>(sums, rows, args);
#endif
  opaque(row);
  // One row of a small recurrent layer has so little to multiply that a call would show.
  constexpr bool is_widest_row =
      MR == 1 && Vectors == max_tile_vectors<Mac> && (Kind == GemmKind::f32 || (Kind == GemmKind::q8 && ByLane<Mac>));
  if constexpr (MR == tile_mr<Mac>(Vectors) || is_widest_row || Kind == GemmKind::s16_s32) {
    finish_tile<Kind>(sums, args, row, count, setup);
  } else {
    SumOf<Kind> stored[MR][Vectors];  // A copy, since `sums` would not stay in registers once its address is taken.
    for_each_sum(sums, [&](SumOf<Kind> sum, int m, int v) JUNCO_BODY { stored[m][v] = sum; });
    finish_rows<Kind>(stored, args, row, count);
  }
}

template <typename Mac, GemmKind Kind, int Vectors>
void gemm(const GemmArgs& args) {
  constexpr int mr = tile_mr<Mac>(Vectors);
  constexpr int half = (mr + 1) / 2;
  WindowCursor cursor(args.windows);
  const int64_t rows = args.extent.rows;
  PanelSetup<Kind, Vectors> setup;
  if (rows >= mr) setup.prepare(args);
  int64_t row = 0;
  // A panel of one vector is its layer's last, and has no load to spare.
  constexpr int rate = mr > 1 && Vectors > 1 ? prefetch_rate(Vectors * lanes) : 0;
  const ptrdiff_t share = args.windows.segment_count * args.windows.depth * Mac::kr * Mac::size * rate;
  for (const std::byte* upcoming = args.upcoming; row + mr <= rows; row += mr, upcoming += share) {
    // Later tiles prefetch what is in the cache already, which is cheaper than a loop of their own.
    const Prefetcher<rate> prefetcher(upcoming < args.upcoming_end ? upcoming : args.weights);
    gemm_tile<Mac, Kind, mr, Vectors>(args, cursor, row, mr, prefetcher, &setup);
  }
  if constexpr (mr > 1) {
    // Where one row has other kernels, a tile for it is not worth its code.
    constexpr bool has_one_row_tile = !ShortSums<Mac> && !HasSpills<Mac> && Kind != GemmKind::qd8_f32_blocks;
    for (; row + (has_one_row_tile ? 1 : 0) < rows; row += half) {
      gemm_tile<Mac, Kind, half, Vectors>(args, cursor, row, min<int64_t>(rows - row, half), Prefetcher<0>());
    }
    if constexpr (has_one_row_tile) {
      if (row < rows) gemm_tile<Mac, Kind, 1, Vectors>(args, cursor, row, 1, Prefetcher<0>());
    }
  }
}

}  // namespace
}  // namespace junco::cpu
