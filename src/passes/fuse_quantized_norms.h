#pragma once

#include "graph/graph.h"

namespace junco {

/// Replaces the nodes that normalise quantised rows with a `QuantizedNorm`. It must follow `fuse_lookup_tables`.
void fuse_quantized_norms(Graph& graph);

}  // namespace junco
