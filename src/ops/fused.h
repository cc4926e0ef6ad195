#pragma once

#include "graph/op.h"

namespace junco {

/// An op with one output that stands for several nodes, and carries them as its decomposition. They are its definition
/// and its reference kernel. A subclass's attributes restate them in the form that an optimised kernel needs.
///
/// Only `optimize` makes fused ops, after devices have claimed their nodes. So devices and file writers get the
/// decomposition, and never the op.
struct Fused : Primitive {
  std::vector<Shape> infer(const Operands& in) const final;
  void run(const Call& call) const final;

  /// Its inputs are the node's, in order. It need not read them all.
  std::shared_ptr<const Graph> decomposition;
};

/// Copies `root`, and the nodes between `inputs` and it, into a graph of their own. Whatever else those nodes read must
/// be constant.
std::shared_ptr<const Graph> extract_subgraph(const Editor& editor, const Node& root,
                                              const std::vector<ValueId>& inputs);

}  // namespace junco
