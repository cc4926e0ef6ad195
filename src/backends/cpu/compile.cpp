#include "backends/cpu/compile.h"

#include <unordered_set>

#include "backends/accelerator.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/line_step.h"
#include "backends/reference_step.h"
#include "base/fail.h"
#include "ops/nn/decompress.h"

namespace junco::cpu {
namespace {

CompileState prepare(const Graph& graph, const Isa& isa, WeightCache& weights, ThreadPool& pool) {
  constexpr int none = -1;
  constexpr int several = -2;
  const std::vector<int> unknown(graph.values.size(), none);
  CompileState state{graph, isa, weights, pool, unknown, unknown, std::vector<bool>(graph.nodes.size())};
  state.model_weights = count_weights(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != no_value) state.sole_consumers[id] = state.sole_consumers[id] == none ? index : several;
    }
    for (const ValueId id : graph.nodes[index].outputs) state.producers[id] = index;
  }
  for (const ValueId id : graph.outputs) state.sole_consumers[id] = several;
  return state;
}

std::pair<std::unique_ptr<Step>, std::vector<int>> make_step(const CompileState& state, int index) {
  const Graph& graph = state.graph;
  const Node& node = graph.nodes[index];
  const auto is_empty = [&](ValueId id) { return id != no_value && graph[id].shape.elements() == 0; };
  if (std::ranges::none_of(node.inputs, is_empty)) {
    for (const auto make : step_factories) {
      Fusion fusion(state, index);
      if (std::unique_ptr<Step> step = make(fusion)) {
        step->outputs = {fusion.result()};
        return {std::move(step), fusion.nodes()};
      }
    }
  }
  return {make_reference_step(graph, node), std::vector{index}};
}

/// A step may bypass the node that feeds it, as with a padded residual, which leaves that node without a consumer.
void remove_dead_steps(const Graph& graph, Steps& steps) {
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

/// For each step, the one that writes its first input if nothing else reads that, or -1.
std::vector<int> find_feeders(const Graph& graph, const Steps& steps) {
  std::vector<int> reads(graph.values.size());
  std::vector<int> producers(graph.values.size(), -1);
  for (const ValueId id : graph.outputs) ++reads[id];
  for (int index = 0; index < std::ssize(steps); ++index) {
    for (const ValueId id : steps[index]->inputs) ++reads[id];
    for (const ValueId id : steps[index]->outputs) producers[id] = index;
  }
  std::vector<int> feeders;
  feeders.reserve(steps.size());
  for (const auto& step : steps)
    feeders.push_back(!step->inputs.empty() && reads[step->inputs[0]] == 1 ? producers[step->inputs[0]] : -1);
  return feeders;
}

/// Makes one `LineStep` pass bytes to another with the sign that the second prefers.
void agree_on_signs(const Steps& steps, std::span<const int> feeders) {
  for (size_t index = 0; index < steps.size(); ++index) {
    auto* reader = dynamic_cast<LineStep*>(steps[index].get());
    if (reader == nullptr || feeders[index] < 0 || !reader->prefers_flipped_input()) continue;
    auto* writer = dynamic_cast<LineStep*>(steps[feeders[index]].get());
    if (writer != nullptr && writer->flip_output()) reader->flip_input();
  }
}

/// Weights that are fetched too early would only push other data out of the cache.
void note_next_weights(const Steps& steps) {
  constexpr size_t reach = 4;  // Past a KV cache's two updates and the attention.
  for (size_t index = steps.size(); index-- > 0;) {
    for (size_t back = 1; !steps[index]->weights.first.empty() && back <= std::min(index, reach); ++back)
      steps[index - back]->next_weights = steps[index]->weights;
  }
}

/// Frees the large constants of a compiled node that no step and no other node needs, so that folded weights and their
/// packed copies are never all in memory at once.
void free_packed_constants(Graph& graph, const Node& node, std::vector<int>& uses) {
  constexpr size_t min_bytes = size_t{16} << 10;
  for (const ValueId id : node.inputs) {
    if (id != no_value && --uses[id] == 0 && graph[id].byte_size() >= min_bytes) graph[id].constant = nullptr;
  }
}

}  // namespace

PackedWeights Fusion::packed_weights(std::string_view layout, size_t size, const PackFunction& pack) const {
  std::vector<const Node*> sources;
  for (const ValueId id : node().inputs) {
    const Node* source = id == no_value ? nullptr : producer(id);
    if (source != nullptr && source->as<Decompress>() != nullptr) sources.push_back(source);
  }
  const char* precision = isa().half != nullptr || isa().float16 != nullptr ? "half" : "full";
  return state_.weights.find_or_pack(
      {graph(), node(), sources, text("{} {} {} {}", isa().name, precision, size, layout)}, size, pack);
}

int64_t count_weights(const Graph& graph) {
  int64_t count = 0;
  std::unordered_set<const std::byte*> counted;
  std::vector<const std::byte*> stored;
  stored.reserve(graph.values.size());
  for (const Value& value : graph.values) stored.push_back(value.constant.get());
  for (const Node& node : graph.nodes) {
    const ValueId filter = node.input(1);
    if (node.as<Decompress>() != nullptr) {
      stored[node.output()] = stored[node.input(0)];
    } else if (filter != no_value && stored[filter] != nullptr && counted.insert(stored[filter]).second) {
      count += graph[filter].shape.elements();
    }
  }
  return count;
}

Steps compile(Graph& graph, const Isa& isa, WeightCache& weights, ThreadPool* pool) {
  ThreadPool single_thread(1);
  const size_t weight_bytes = constant_bytes(graph);
  weights.begin_program(weight_bytes);
  // Waking the workers pays only for weights of some size.
  ThreadPool& packers = pool != nullptr && weight_bytes >= size_t{1} << 20 ? *pool : single_thread;
  SharedScratch scratch;
  const ThreadPool::Lease lease(packers, scratch);
  CompileState state = prepare(graph, isa, weights, packers);
  std::vector<int> uses = count_uses(graph);
  // A step runs at the position of its last node, since all the inputs of its nodes are ready by then.
  Steps steps(graph.nodes.size());
  const auto add_step = [&](int index) {
    auto [step, nodes] = make_step(state, index);
    for (const int member : nodes) {
      const Node& node = graph.nodes[member];
      state.fused[member] = true;
      step->origins.push_back(node.origin);
      step->macs += node.as<Primitive>()->macs(Operands(graph, node), graph[node.output()].shape);
    }
    step->shape = graph[step->outputs[0]].shape;
    if (step->macs > 0 && graph[step->outputs[0]].dtype() == DType::float16) step->kernel += ", float16";
    // Steps without an estimate of their own mostly move memory.
    const int64_t elements = std::max(step->shape.elements(), graph[step->inputs[0]].shape.elements());
    if (step->cycles == 0 && step->aliases.empty()) step->cycles = elements / 8 + step->macs / 16;
    if (const auto* offloaded = graph.nodes[index].as<Offloaded>()) {
      step->kernel = offloaded->device;
      step->origins = offloaded->origins;
      step->cycles = 0;
    }
    for (const ValueId id : step->inputs) ++uses[id];
    free_packed_constants(graph, graph.nodes[index], uses);
    steps[nodes.back()] = std::move(step);
  };
  const auto expands = [&](int index) { return graph.nodes[index].as<Decompress>() != nullptr; };
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (!state.fused[index] && !expands(index)) add_step(index);
  }
  // Most layers read their weights as they are stored, and need no step that expands them.
  for (auto index = static_cast<int>(graph.nodes.size()); index-- > 0;) {
    if (!state.fused[index] && uses[graph.nodes[index].output()] > 0) add_step(index);
  }
  remove_dead_steps(graph, steps);
  note_next_weights(steps);
  const std::vector<int> feeders = find_feeders(graph, steps);
  agree_on_signs(steps, feeders);
  tile_depth_first(steps, feeders);
  return steps;
}

}  // namespace junco::cpu
