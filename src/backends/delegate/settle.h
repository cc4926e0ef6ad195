#pragma once

#include <map>
#include <vector>

#include "graph/graph.h"

namespace junco::delegate {

struct Settled {
  std::vector<bool> is_sized;   ///< For each value: whether its shape is known before any run.
  std::map<int, int64_t> macs;  ///< By the index of the file's op.
};

/// Does what `resolve` does as far as it can, but leaves the file's ops whole: checks nodes, infers shapes, drops
/// what nothing needs, and puts constants in place of the nodes that compute them. Nothing is known past a dynamic or
/// an unsupported node, or past an offloaded one that has no shapes yet.
Settled settle(Graph& graph);

/// Lets go of the constants that neither a node nor the user reads.
void release_unread_constants(Graph& graph);

}  // namespace junco::delegate
