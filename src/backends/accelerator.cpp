#include "backends/accelerator.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "graph/dynamic.h"

namespace junco {
namespace {

bool has_effects(const Graph& graph, const Node& node) {
  return node.as<Dynamic>() != nullptr ||
         std::ranges::any_of(node.inputs, [&](ValueId id) { return id != no_value && graph[id].is_state; });
}

/// For each node, the earliest stretch that it can be in, when those of the taken nodes have the given parity.
std::vector<int> stretches_of(const Graph& graph, const std::vector<bool>& taken, int parity) {
  std::vector<int> stretches;
  std::vector<int> ready(graph.values.size());
  int last_effect = 0;
  for (const Node& node : graph.nodes) {
    int stretch = has_effects(graph, node) ? last_effect : 0;
    for (const ValueId id : node.inputs) stretch = id == no_value ? stretch : std::max(stretch, ready[id]);
    if ((stretch % 2 == parity) != taken[stretches.size()]) ++stretch;
    for (const ValueId id : node.outputs) ready[id] = stretch;
    if (has_effects(graph, node)) last_effect = stretch;
    stretches.push_back(stretch);
  }
  return stretches;
}

size_t count_taken(const std::vector<int>& stretches, int parity) {
  std::set<int> distinct;
  for (const int stretch : stretches) {
    if (stretch % 2 == parity) distinct.insert(stretch);
  }
  return distinct.size();
}

void find_ports(const Graph& graph, std::vector<Partition>& parts) {
  std::vector<const Partition*> writers(graph.values.size());
  std::vector<const Partition*> readers(graph.values.size());
  std::vector<bool> leaves(graph.values.size());
  for (const ValueId id : graph.outputs) leaves[id] = true;
  for (Partition& part : parts) {
    for (const int index : part.nodes) {
      for (const ValueId id : graph.nodes[index].inputs) {
        if (id == no_value || writers[id] == &part || std::exchange(readers[id], &part) == &part) continue;
        part.inputs.push_back(id);
        leaves[id] = true;
      }
      for (const ValueId id : graph.nodes[index].outputs) writers[id] = &part;
    }
  }
  for (Partition& part : parts) {
    for (const int index : part.nodes) {
      std::ranges::copy_if(graph.nodes[index].outputs, std::back_inserter(part.outputs),
                           [&](ValueId id) { return leaves[id]; });
    }
  }
}

}  // namespace

std::vector<Shape> Offloaded::infer(const Operands& in) const {
  for (size_t position = 0; position < in.count(); ++position) in.id(position);
  return shapes;
}

std::vector<Partition> partition(const Graph& graph, const std::vector<bool>& taken) {
  const std::array choices{stretches_of(graph, taken, 0), stretches_of(graph, taken, 1)};
  const std::vector<int>& stretches = choices[count_taken(choices[1], 1) < count_taken(choices[0], 0) ? 1 : 0];
  std::vector<Partition> parts(stretches.empty() ? 0 : std::ranges::max(stretches) + 1);
  for (int index = 0; index < std::ssize(stretches); ++index) {
    parts[stretches[index]].is_taken = taken[index];
    parts[stretches[index]].nodes.push_back(index);
  }
  std::erase_if(parts, [](const Partition& part) { return part.nodes.empty(); });
  find_ports(graph, parts);
  return parts;
}

void offload(Graph& graph, const std::vector<bool>& taken, std::string_view device,
             const std::function<std::shared_ptr<Offloaded>(const Graph& part)>& compile) {
  std::vector<Node> nodes;
  Graph part{.values = graph.values};
  for (const Partition& stretch : partition(graph, taken)) {
    part.nodes.clear();
    for (const int index : stretch.nodes) part.nodes.push_back(graph.nodes[index]);
    part.inputs = stretch.inputs;
    std::erase_if(part.inputs, [&](ValueId id) { return graph[id].constant != nullptr; });
    part.outputs = stretch.outputs;
    const std::shared_ptr<Offloaded> op = stretch.is_taken && !part.outputs.empty() ? compile(part) : nullptr;
    if (!op) {
      nodes.insert(nodes.end(), part.nodes.begin(), part.nodes.end());
      continue;
    }
    op->device = device;
    for (const ValueId id : part.outputs) op->shapes.push_back(graph[id].shape);
    for (const Node& node : part.nodes) {
      op->origins.push_back(node.origin);
      if (const auto* primitive = node.as<Primitive>()) {
        op->total_macs += primitive->macs(Operands(graph, node), graph[node.output()].shape);
      }
    }
    nodes.push_back({op, part.inputs, part.outputs, op->origins.front()});
  }
  graph.nodes = std::move(nodes);
}

}  // namespace junco
