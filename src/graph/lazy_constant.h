#pragma once

#include "graph/graph.h"

namespace junco {

/// The trait of a primitive op whose inputs are constants, and whose one output is much larger than they are.
struct LazyConstant {
  /// Whether constant folding leaves the node alone, until it folds a node that reads its output.
  bool is_lazy = false;
};

/// The output of such a node, as a constant. It charges the resource budget.
Value compute_constant(const Graph& graph, const Node& node);

}  // namespace junco
