#pragma once

#include <vector>

#include "backends/vulkan/traits.h"

namespace junco::vulkan {

/// A batch of `layers` GEMMs. For a convolution, the reduction runs over `depth` for each of the filter's `taps`.
struct GemmSize {
  int64_t layers = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t taps = 1;
};

/// How shaders/gemm.comp divides a GEMM among threads. Its constants of the same names describe the fields.
struct Tiling {
  int64_t threads = 1;
  int64_t across = 1;
  int64_t split = 1;
  int64_t tile_rows = 1;
  int64_t tile_quads = 1;
  int64_t steps = 0;
  int64_t left_loads = 1;
  int64_t right_loads = 1;
  int64_t shared_quads = 1;
  int64_t workgroups = 0;
  double cost = 0;  ///< The estimated nanoseconds beyond those of an empty dispatch.
};

/// How often a core does each of the things that a GEMM's time is estimated from.
using CostTerms = std::array<double, 16>;
CostTerms cost_terms(const Tiling& tiling, const GemmSize& size, const DeviceTraits& traits);

/// Every tiling that is within the device's limits.
std::vector<Tiling> possible_tilings(const GemmSize& size, const DeviceTraits& traits);

/// The tiling within the device's limits that has the lowest estimated cost. Large GEMMs get large tiles, which load
/// the least for each output. Small ones get small tiles and split-K, so that every core has threads.
Tiling choose_tiling(const GemmSize& size, const DeviceTraits& traits);

}  // namespace junco::vulkan
