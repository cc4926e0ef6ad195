#pragma once

#include "backends/cpu/gemm/gemm.h"

namespace junco::cpu {

/// For a pointwise layer in one group. It takes only one row of 8-bit activations, too small for two threads.
std::unique_ptr<Step> make_gemv(Fusion& fusion, const Gemm& gemm, const WeightMatrix& weights);

}  // namespace junco::cpu
