#pragma once

#include "backends/cpu/isa.h"
#include "backends/step.h"
#include "backends/weight_cache.h"

namespace junco::cpu {

/// Compiles a resolved graph to optimised steps, and to reference kernels for the nodes that have none. Weights
/// are packed on the threads of `pool`, if there is one. The graph loses the constants that only packing needed.
Steps compile(Graph& graph, const Isa& isa, WeightCache& weights, ThreadPool* pool);

}  // namespace junco::cpu
