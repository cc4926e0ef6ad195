#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "backends/cpu/isa.h"
#include "backends/step.h"
#include "backends/weight_cache.h"
#include "graph/op.h"

namespace junco::cpu {

/// What the step factories share while one graph is compiled.
struct CompileState {
  const Graph& graph;
  const Isa& isa;
  WeightCache& weights;
  ThreadPool& pool;
  std::vector<int> sole_consumers;  ///< For each value, its reader if it has exactly one use; else negative.
  std::vector<int> producers;       ///< For each value; negative if no node writes it.
  std::vector<bool> fused;          ///< For each node, whether a step already computes it.
  int64_t model_weights = 0;        ///< How many constant weights all the layers have.
};

/// A chain of nodes that is being fused into one step. `node`, `input` and `output` refer to its first node.
class Fusion {
 public:
  Fusion(const CompileState& state, int node) : state_(state), nodes_{node} {}

  const Graph& graph() const { return state_.graph; }
  const Isa& isa() const { return state_.isa; }
  int64_t model_weights() const { return state_.model_weights; }
  const Value& operator[](ValueId id) const { return graph()[id]; }

  const Node& node() const { return graph().nodes[nodes_.front()]; }
  const Value& input(size_t position) const { return graph()[node().inputs[position]]; }
  const Value& output() const { return graph()[node().output()]; }

  /// The data of an optional input; null if it is absent or not constant.
  const std::byte* constant(size_t position) const {
    return node().input(position) == no_value ? nullptr : input(position).constant.get();
  }

  bool is_absent_or_constant(size_t position) const {
    return node().input(position) == no_value || constant(position) != nullptr;
  }

  /// For a layer whose inputs are the activations, the weights and an optional bias.
  bool has_constant_weights() const { return constant(1) != nullptr && is_absent_or_constant(2); }

  /// The output of the last node fused so far.
  ValueId result() const { return graph().nodes[nodes_.back()].output(); }

  /// The result's only consumer, if it is not fused yet; else null. Fusing it saves storing the result.
  const Node* next() const {
    const int reader = state_.sole_consumers[result()];
    return reader < 0 || state_.fused[reader] ? nullptr : &graph().nodes[reader];
  }

  void fuse_next() { nodes_.push_back(state_.sole_consumers[result()]); }

  /// The node that writes `id`, or null.
  const Node* producer(ValueId id) const {
    return state_.producers[id] < 0 ? nullptr : &graph().nodes[state_.producers[id]];
  }

  /// The first node's `size` bytes of weights, from the cache or else from `pack`. The node's constants, the types of
  /// its inputs and output, and `layout` must together decide every byte that `pack` writes.
  PackedWeights packed_weights(std::string_view layout, size_t size, const PackFunction& pack) const;

  /// For packing weights on all threads.
  ThreadPool& pool() const { return state_.pool; }

  const std::vector<int>& nodes() const { return nodes_; }

 private:
  const CompileState& state_;
  std::vector<int> nodes_;
};

}  // namespace junco::cpu
