#pragma once

#include "ops/fused.h"
#include "ops/strided_view.h"

namespace junco {

/// Rotary position embedding (RoPE) in float32. Each row of the output is made from the two halves of a row of x:
/// `low * cos - high * sin`, followed by `high * cos + low * sin`. The inputs are x, the cosines and the sines.
struct RotaryEmbedding final : Fused {
  /// Where an input's numbers are: an item for each row of the output, with adjacent columns.
  struct Halves {
    StridedView low;
    int64_t to_high = 0;  ///< The distance from the numbers for the first half of a row to those for the second.
  };

  std::array<Halves, 3> operands;
};

}  // namespace junco
