#pragma once

#include "backends/cpu/steps/gemm.h"

namespace junco::cpu {

/// For a pointwise product in one group. Null unless it is one row of 8-bit activations, too small for two threads.
std::unique_ptr<Step> make_matvec(Claim& claim, const WeightMatrix& weights);

}  // namespace junco::cpu
