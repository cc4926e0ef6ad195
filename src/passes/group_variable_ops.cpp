#include <map>

#include "ops/control/resources.h"
#include "ops/control/update_variable.h"
#include "ops/control/variable.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// The number of the variable or table that a node's first input names; null unless that is a constant handle.
const int32_t* constant_handle(const Graph& graph, const Node& node) {
  const Value* value = node.input(0) == no_value ? nullptr : &graph[node.inputs[0]];
  return value != nullptr && value->dtype() == DType::resource && value->shape.elements() == 1 ? value->data<int32_t>()
                                                                                               : nullptr;
}

/// For each variable, its reads and assignments after the last node that might touch any variable.
std::map<int32_t, std::vector<Node*>> final_accesses(Graph& graph) {
  std::map<int32_t, std::vector<Node*>> accesses;
  for (Node& node : graph.nodes) {
    if (node.as<Dynamic>() == nullptr) continue;
    const int32_t* handle = constant_handle(graph, node);
    const bool reads = node.as<ReadVariable>() != nullptr && node.inputs.size() == 1 && node.outputs.size() == 1;
    const bool assigns = node.as<AssignVariable>() != nullptr && node.inputs.size() == 2 && node.outputs.empty();
    handle != nullptr && (reads || assigns) ? accesses[*handle].push_back(&node) : accesses.clear();
  }
  return accesses;
}

/// Turns reading a variable, updating a slice of it and assigning the result, as for a KV cache, into `UpdateVariable`.
void fuse_variable_updates(Graph& graph) {
  // The fused op ends a segment, which costs more than copying fewer bytes does.
  constexpr size_t min_bytes = size_t{16} << 10;
  const std::vector<int> uses = count_uses(graph);
  const std::set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  std::map<ValueId, Node*> updates;
  for (Node& node : graph.nodes) {
    if (node.as<UpdateSlice>() != nullptr && node.outputs.size() == 1) updates[node.output()] = &node;
  }
  for (const auto& [handle, nodes] : final_accesses(graph)) {
    if (nodes.size() != 2 || nodes[0]->as<ReadVariable>() == nullptr || !updates.contains(nodes[1]->input(1))) continue;
    Node& read = *nodes[0];
    Node& update = *updates[nodes[1]->inputs[1]];
    const Value& old = graph[read.output()];
    const Value& result = graph[update.output()];
    if (update.input(0) != read.output() || uses[read.output()] != 1 || outputs.contains(update.output()) ||
        old.dtype() != result.dtype() || old.dtype() == DType::string || old.is_state || result.is_state ||
        old.byte_size() < min_bytes) {
      continue;
    }
    update.op = std::make_shared<UpdateVariable>(*read.as<ReadVariable>(), *update.as<UpdateSlice>());
    update.inputs[0] = read.inputs[0];
    read.op = nodes[1]->op = nullptr;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
}

}  // namespace

void group_variable_ops(Graph& graph) {
  fuse_variable_updates(graph);
  std::vector<Node> middle;
  std::vector<Node> assignments;
  std::set<int32_t> assigned;
  const auto flush = [&] {
    for (auto* nodes : {&middle, &assignments})
      std::ranges::move(std::exchange(*nodes, {}), std::back_inserter(graph.nodes));
    assigned.clear();
  };
  const auto is_state = [&](ValueId id) { return id != no_value && graph[id].is_state; };
  for (Node& node : std::exchange(graph.nodes, {})) {
    const int32_t* handle = constant_handle(graph, node);
    if (node.as<Dynamic>() == nullptr) {
      middle.push_back(std::move(node));
    } else if (node.as<AssignVariable>() != nullptr && handle != nullptr && node.outputs.empty() &&
               !is_state(node.input(1))) {
      assigned.insert(*handle);
      assignments.push_back(std::move(node));
    } else {
      if (node.as<ReadVariable>() == nullptr || node.inputs.size() != 1 || handle == nullptr ||
          assigned.contains(*handle))
        flush();
      graph.nodes.push_back(std::move(node));
    }
  }
  flush();
}

}  // namespace junco
