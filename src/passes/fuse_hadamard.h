#pragma once

#include "graph/graph.h"

namespace junco {

/// In a resolved graph, replaces each product with an orthonormal Hadamard matrix by the fast transform. Quantisers
/// rotate activations in this way, so that no channel has much larger values than the others.
void fuse_hadamard(Graph& graph);

}  // namespace junco
