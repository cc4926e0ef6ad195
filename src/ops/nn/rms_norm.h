#pragma once

#include "ops/fused.h"

namespace junco {

/// x / sqrt(mean(x * x) + epsilon) along the last axis, in float32. The scale is a separate op.
struct RmsNorm final : Fused {
  float epsilon = 0;
};

}  // namespace junco
