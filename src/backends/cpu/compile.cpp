#include "backends/cpu/compile.h"

#include "backends/accelerator.h"
#include "backends/cpu/bands.h"
#include "backends/cpu/steps/makers.h"
#include "backends/reference_step.h"

namespace junco::cpu {
namespace {

// The first that accepts a node gets it.
constexpr std::array makers{make_movement, make_wide_product,   make_depthwise,   make_winograd,
                            make_conv,     make_batched_matmul, make_elementwise, make_pool,
                            make_reduce,   make_resize,         make_fourier,     make_lstm};

Compilation prepare(const Graph& graph, const Isa& isa, WeightCache& weights) {
  constexpr int nobody = -1;
  constexpr int several = -2;
  const std::vector<int> unknown(graph.values.size(), nobody);
  Compilation compilation{graph, isa, weights, unknown, unknown, std::vector<bool>(graph.nodes.size())};
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != no_value) compilation.sole_readers[id] = compilation.sole_readers[id] == nobody ? index : several;
    }
    for (const ValueId id : graph.nodes[index].outputs) compilation.producers[id] = index;
  }
  for (const ValueId id : graph.outputs) compilation.sole_readers[id] = several;
  return compilation;
}

std::pair<std::unique_ptr<Step>, std::vector<int>> make_step(const Compilation& compilation, int index) {
  const Graph& graph = compilation.graph;
  const Node& node = graph.nodes[index];
  const auto is_empty = [&](ValueId id) { return id != no_value && graph[id].shape.elements() == 0; };
  if (std::ranges::none_of(node.inputs, is_empty)) {
    for (const auto make : makers) {
      Claim claim(compilation, index);
      if (std::unique_ptr<Step> step = make(claim)) {
        step->outputs = {claim.result()};
        return {std::move(step), claim.nodes()};
      }
    }
  }
  return {make_reference_step(graph, node), std::vector{index}};
}

/// A step may read past the node that feeds it, as with a padded residual, and leave that node without a reader.
void drop_unread(const Graph& graph, Steps& steps) {
  std::vector<bool> read(graph.values.size());
  for (const ValueId id : graph.outputs) read[id] = true;
  for (size_t index = steps.size(); index-- > 0;) {
    std::unique_ptr<Step>& step = steps[index];
    if (step && std::ranges::none_of(step->outputs, [&](ValueId id) { return read[id]; })) step.reset();
    if (!step) continue;
    for (const ValueId id : step->inputs) read[id] = true;
  }
  std::erase(steps, nullptr);
}

}  // namespace

Steps compile(const Graph& graph, const Isa& isa, WeightCache& weights) {
  Compilation compilation = prepare(graph, isa, weights);
  // A step runs where its last node stood, since by then all that its nodes read is ready.
  Steps steps(graph.nodes.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (compilation.claimed[index]) continue;
    auto [step, nodes] = make_step(compilation, index);
    for (const int member : nodes) {
      const Node& node = graph.nodes[member];
      compilation.claimed[member] = true;
      step->origins.push_back(node.origin);
      step->macs += node.as<Primitive>()->macs(Operands(graph, node), graph[node.output()].shape);
    }
    step->shape = graph[step->outputs[0]].shape;
    // Steps without an estimate of their own mostly move memory.
    const int64_t elements = std::max(step->shape.elements(), graph[step->inputs[0]].shape.elements());
    if (step->cycles == 0 && step->aliases.empty()) step->cycles = elements / 8 + step->macs / 16;
    if (const auto* offloaded = graph.nodes[index].as<Offloaded>()) {
      step->kernel = offloaded->device;
      step->origins = offloaded->origins;
      step->cycles = 0;
    }
    steps[nodes.back()] = std::move(step);
  }
  drop_unread(graph, steps);
  join_into_bands(graph, steps);
  return steps;
}

}  // namespace junco::cpu
