#pragma once

#include <span>

#include "graph/graph.h"

namespace junco {

/// Supplies the op of a .tflite file's custom node, ahead of Junco's own.
struct NodeResolver {
  /// Valid for the length of the call.
  struct CustomNode {
    size_t graph_index;
    const Graph& graph;  ///< It has all of the file's tensors by now.
    const Node& node;
    std::span<const ValueId> intermediates;
    int version;
    std::span<const uint8_t> options;
  };

  virtual ~NodeResolver() = default;

  /// Null leaves the node to Junco, and an `unsupported` error makes it an unsupported op.
  virtual std::shared_ptr<const Op> resolve(const CustomNode& custom) = 0;
};

}  // namespace junco
