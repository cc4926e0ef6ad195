#pragma once

#include "graph/graph.h"

namespace junco {

/// Runs before `resolve`. Stops constant folding from expanding weights that the CPU's kernels can read as stored.
/// Nodes keep their positions.
void keep_weights_compressed(Graph& graph);

/// Runs after the other passes. Expands those weights whose readers cannot take them as stored after all.
void expand_unread_weights(Graph& graph);

/// `fold_constants`, except for those weights. The `Decompress` nodes that remain fold as usual in later rewrites.
void fold_all_but_weights(Graph& graph);

}  // namespace junco
