#pragma once

#include "backends/cpu/isa.h"
#include "backends/step.h"
#include "backends/weight_cache.h"

namespace junco::cpu {

/// Steps for every node of a resolved graph: tuned ones where there are any, reference kernels elsewhere.
Steps compile(const Graph& graph, const Isa& isa, WeightCache& weights);

}  // namespace junco::cpu
