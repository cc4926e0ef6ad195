#pragma once

#include "backends/vulkan/traits.h"

namespace junco::vulkan {

/// So many products of matrices, whose depth is that of each of a filter's taps in turn.
struct ProductSize {
  int64_t layers = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t taps = 1;
};

/// How shaders/product.comp shares a product out; its constants of the same names say more.
struct Tiling {
  int64_t across = 1;
  int64_t split = 1;
  int64_t tile_rows = 1;
  int64_t tile_quads = 1;
  int64_t steps = 0;
  int64_t left_loads = 1;
  int64_t right_loads = 1;
  int64_t shared_quads = 1;
  int64_t workgroups = 0;
};

/// The tiling within the device's limits for which an estimate of cycles is lowest. Large products get large tiles,
/// which load least for each sum. Small ones get small tiles and a split depth, so that every core has threads.
Tiling choose_tiling(const ProductSize& size, const Traits& traits);

}  // namespace junco::vulkan
