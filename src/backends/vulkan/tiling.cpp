#include "backends/vulkan/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"

namespace junco::vulkan {
namespace {

// The nanoseconds for one of each term of `cost_terms`, as bench/gpu_tilings.py fits them to an NVIDIA H100.
constexpr CostTerms nanoseconds{5.17, 4.93, 2.69, 36,  32.7, 0.428, 13.6, 1.46,
                                23.7, 17,   11.1, 204, 18.9, 26.3,  106,  676};

constexpr int64_t quad_bytes = 16;
constexpr int64_t max_loads = 8;  // Each load holds four registers for a whole round.
constexpr int64_t warp = 32;
constexpr int64_t line_quads = 8;

int64_t block_rows(const Tiling& tiling) { return tiling.threads / (tiling.across * tiling.split) * tiling.tile_rows; }

/// Derives the rest of a tiling from its first six fields. Returns whether it is within the device's limits.
bool complete(Tiling& tiling, const GemmSize& size, const DeviceTraits& traits) {
  const int64_t sums = tiling.tile_rows * tiling.tile_quads;
  const int64_t rows = block_rows(tiling);
  const int64_t columns = 4 * tiling.across * tiling.tile_quads;
  const int64_t depth = tiling.split * tiling.steps;
  if (tiling.split > 1) tiling.shared_quads = sums * tiling.threads;
  if (tiling.steps > 0) {
    tiling.left_loads = divide_up(depth * rows, tiling.threads);
    tiling.right_loads = divide_up(depth * columns, tiling.threads);
    tiling.shared_quads = std::max(tiling.shared_quads, depth * ((rows | 1) + columns));
  }
  if (sums > traits.max_accumulators || tiling.left_loads + tiling.right_loads > max_loads ||
      tiling.shared_quads * quad_bytes > traits.shared_bytes) {
    return false;
  }
  tiling.workgroups = size.layers * divide_up(size.rows, rows) * divide_up(size.columns, columns);
  const CostTerms terms = cost_terms(tiling, size, traits);
  tiling.cost = std::inner_product(terms.begin(), terms.end(), nanoseconds.begin(), 0.0);
  return true;
}

}  // namespace

CostTerms cost_terms(const Tiling& tiling, const GemmSize& size, const DeviceTraits& traits) {
  const bool is_staged = tiling.steps > 0;
  const int64_t sums = tiling.tile_rows * tiling.tile_quads;
  const int64_t reads = tiling.tile_rows + 4 * tiling.tile_quads;                    // In each step.
  const int64_t loads = is_staged ? tiling.left_loads + tiling.right_loads : reads;  // In each round.
  const int64_t round_steps = std::max<int64_t>(tiling.steps, 1);
  const int64_t round_depth = tiling.split * round_steps;
  const int64_t depth = divide_up(size.depth, 4);
  const int64_t rounds =
      is_staged ? divide_up(size.taps * depth, round_depth) : size.taps * divide_up(depth, round_depth);

  // Threads of a warp that belong to different sets read different depths.
  const int64_t set = tiling.threads / tiling.split;
  const int64_t conflicts = std::max<int64_t>(line_quads / set - 1, 0);
  const int64_t direct_lines = tiling.tile_rows * std::min(warp, set) / tiling.across +
                               4 * tiling.tile_quads * divide_up(tiling.across, line_quads) * divide_up(warp, set);

  // A core runs four warps at a time. The workgroups that fit its 64 Ki registers wait for memory together.
  const int64_t per_core = divide_up(tiling.workgroups, traits.cores);
  const int64_t resident = std::max<int64_t>(65536 / ((32 + 4 * (sums + loads)) * tiling.threads), 1);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double passes = real(per_core * tiling.threads) / (4 * warp);
  const double steps = passes * real(rounds * round_steps);
  const double waits = real(divide_up(per_core, resident)) * real(rounds);
  const double staged = is_staged ? 1 : 0;
  const double direct = 1 - staged;
  const int64_t left_lines = block_rows(tiling) * divide_up(round_depth, line_quads);
  const int64_t pixels = size.taps > 1 ? size.taps * tiling.tile_rows : 0;
  const bool divides = !std::has_single_bit<uint64_t>(round_depth);
  return {
      steps * real(sums),                          // multiply-adds
      steps * real(sums >= 16 ? sums : 0),         // the same, with too few warps to hide their latency
      staged * steps * real(reads),                // reads of shared memory
      staged * steps * real(reads * conflicts),    // bank conflicts in them
      staged * passes * real(rounds * loads),      // loads that are staged
      real(per_core) * real(rounds * left_lines),  // cache lines of the left matrix
      direct * steps * real(tiling.tile_quads),    // direct loads of the right matrix
      direct * steps * real(direct_lines),         // cache lines of all direct loads
      direct * passes * real(pixels),              // addresses of pixels
      passes * real(tiling.split > 1 ? sums : 0),  // partial sums to gather
      passes,                                      // starting and finishing
      staged * waits,                              // barriers, and waits for memory
      staged * waits * real(divides ? loads : 0),  // divisions in the addresses of loads
      direct * waits * real(loads),                // waits for direct loads
      real(sums * round_steps),                    // the loop's code, which is read from a cold cache
      direct,                                      // what else a direct kernel costs
  };
}

std::vector<Tiling> possible_tilings(const GemmSize& size, const DeviceTraits& traits) {
  const int64_t fewest_threads = std::min<int64_t>(traits.threads, 128);
  const int64_t most_across = std::min<int64_t>(std::bit_ceil<uint64_t>(divide_up(size.columns, 4)), warp);
  std::vector<Tiling> tilings;
  const auto add_tiles = [&](int64_t threads, int64_t across, int64_t split) {
    for (const int64_t rows : {1, 2, 4, 8}) {
      for (const int64_t quads : {1, 2}) {
        for (const int64_t steps : {0, 1, 2, 3, 4, 6}) {
          if (steps > 0 && !traits.has_shared_memory) break;
          if (Tiling tiling{threads, across, split, rows, quads, steps}; complete(tiling, size, traits)) {
            tilings.push_back(tiling);
          }
        }
      }
    }
  };
  for (int64_t threads = traits.threads; threads >= fewest_threads; threads /= 2) {
    for (int64_t across = 1; across <= std::min(threads, most_across); across *= 2) {
      for (int64_t split = 1; across * split <= threads; split *= 2) add_tiles(threads, across, split);
    }
  }
  return tilings;
}

Tiling choose_tiling(const GemmSize& size, const DeviceTraits& traits) {
  return std::ranges::min(possible_tilings(size, traits), {}, &Tiling::cost);
}

}  // namespace junco::vulkan
