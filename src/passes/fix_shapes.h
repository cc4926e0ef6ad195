#pragma once

#include "graph/graph.h"

namespace junco {

/// Resolves and simplifies a graph together with its loops and branches, so that every value in any of them has one
/// shape. Constant arguments move into the subgraphs. Throws if a shape depends on the data, or on any other dynamic
/// op.
void fix_shapes(Graph& graph);

}  // namespace junco
