#pragma once

#include "backends/cpu/steps/gemm.h"

namespace junco::cpu {

/// Whether tiles of `tile` give exactly the direct method's sums for an 8-bit 3 x 3 `filter`, whatever the input.
bool winograd_is_exact(const Value& filter, int64_t tile);

/// A 3 x 3 filter as Winograd's method takes it: first `direct`'s arrays by column, and then for each position in a
/// tile a matrix that `product` has packed.
Buffer<std::byte> transform_filter(const Value& filter, const std::byte* bias, int64_t tile, const Gemm& direct,
                                   const Gemm& product);

}  // namespace junco::cpu
