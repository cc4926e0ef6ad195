#pragma once

// Any function of a byte, from a table of its 256 results.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

template <typename Table>
void lookup(Rows input, Rows output, Extent extent, const uint8_t* entries) {
  const Table table(entries);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    fill_row<U8>(row_of(output, row), extent.columns,
                 [&](int64_t at, int64_t count) JUNCO_BODY { return table(load_some<U8>(from + at, count)); });
  }
}

}  // namespace
}  // namespace junco::cpu
