#pragma once

#include "ops/fused.h"

namespace junco {

/// A normalisation of quantised rows, such as LayerNorm or RMS norm, as exporters spell it out. Each of its ops rounds
/// its result, so there is no one formula, and the decomposition is all that describes it.
///
/// That has only elementwise ops, reshapes and reductions of rows. Each value that is not constant has either the
/// input's rows or one element for each of them. Each constant is one element or one row.
struct QuantizedNorm final : Fused {
  /// A row this long can be summed in 32 bits.
  static constexpr int64_t max_columns = 1 << 14;
};

}  // namespace junco
