#pragma once

#include "backends/cpu/isa.h"
#include "backends/step.h"
#include "backends/weight_cache.h"

namespace junco::cpu {

/// How many constant weights all the layers have, however they are stored. Those that layers share count once,
/// and tables that are only looked up do not count.
int64_t count_weights(const Graph& graph);

/// Compiles a resolved graph to optimised steps, and to reference kernels for the nodes that have none. Weights
/// are packed on the threads of `pool`, if there is one. The graph loses the constants that only packing needed.
Steps compile(Graph& graph, const Isa& isa, WeightCache& weights, ThreadPool* pool);

}  // namespace junco::cpu
