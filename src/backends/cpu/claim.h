#pragma once

#include <vector>

#include "backends/cpu/isa.h"
#include "backends/step.h"
#include "backends/weight_cache.h"
#include "graph/op.h"

namespace junco::cpu {

/// What the makers of steps have in common while one graph is compiled.
struct Compilation {
  const Graph& graph;
  const Isa& isa;
  WeightCache& weights;
  std::vector<int> sole_readers;  ///< For each value, the one node that reads it, once; else negative.
  std::vector<int> producers;     ///< For each value; negative if no node writes it.
  std::vector<bool> claimed;      ///< For each node.
};

/// The nodes that one step is to compute: a first one, and those that it takes in after it.
class Claim {
 public:
  Claim(const Compilation& compilation, int node) : compilation_(compilation), nodes_{node} {}

  const Graph& graph() const { return compilation_.graph; }
  const Isa& isa() const { return compilation_.isa; }
  const Value& operator[](ValueId id) const { return graph()[id]; }

  const Node& node() const { return graph().nodes[nodes_.front()]; }
  const Value& input(size_t position) const { return graph()[node().inputs[position]]; }
  const Value& output() const { return graph()[node().output()]; }

  /// The elements of an optional input of the first node; null if it is absent or not constant.
  const std::byte* constant(size_t position) const {
    return node().input(position) == no_value ? nullptr : input(position).constant.get();
  }

  bool is_absent_or_constant(size_t position) const {
    return node().input(position) == no_value || constant(position) != nullptr;
  }

  /// What the last node taken in writes.
  ValueId result() const { return graph().nodes[nodes_.back()].output(); }

  /// The free node that alone reads the result, or null. Having taken it, a step need not store the result.
  const Node* next() const {
    const int reader = compilation_.sole_readers[result()];
    return reader < 0 || compilation_.claimed[reader] ? nullptr : &graph().nodes[reader];
  }

  void take_next() { nodes_.push_back(compilation_.sole_readers[result()]); }

  /// The node that writes `id`, or null.
  const Node* producer(ValueId id) const {
    return compilation_.producers[id] < 0 ? nullptr : &graph().nodes[compilation_.producers[id]];
  }

  PackedWeights share(const Buffer<std::byte>& packed) const {
    return compilation_.weights.share(node().origin.index, packed);
  }

  const std::vector<int>& nodes() const { return nodes_; }

 private:
  const Compilation& compilation_;
  std::vector<int> nodes_;
};

}  // namespace junco::cpu
