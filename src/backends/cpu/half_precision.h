#pragma once

#include "backends/cpu/isa.h"
#include "graph/graph.h"

namespace junco::cpu {

/// If `isa` has float16 kernels, makes float32 convolutions and matrix products use them, and then those of the ops
/// after them that are safe in float16's range. Sums over many elements, normalisations and softmax stay float32, as
/// do the graph's inputs and outputs.
///
/// The reference kernels take no float16 layers, so the graph is then fit only for `compile` with the same `isa`.
void convert_to_float16(Graph& graph, const Isa& isa);

}  // namespace junco::cpu
