#include "backends/delegate/settle.h"

#include "backends/accelerator.h"
#include "graph/dynamic.h"
#include "graph/editor.h"
#include "junco/error.h"

namespace junco::delegate {
namespace {

/// Returns whether the node's outputs now have their shapes.
bool try_emit(const Node& node, Editor& editor) {
  if (node.as<Dynamic>() != nullptr || node.as<Opaque>() != nullptr) return false;
  try {
    editor.emit(node);
    return true;
  } catch (const NeedsData&) {
    return false;
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::unsupported) throw;
    return false;
  }
}

}  // namespace

Settled settle(Graph& graph) {
  Settled settled{std::vector(graph.values.size(), true)};
  const auto is_sized = [&](ValueId id) {
    return id == no_value || id >= std::ssize(settled.is_sized) || settled.is_sized[id];
  };
  Graph resolved = graph;
  std::vector<Node> left;
  Editor::rewrite(resolved, [&](const Node& node, Editor& editor) {
    // An editor would run an offloaded node whose inputs are constant.
    const auto* offloaded = node.as<Offloaded>();
    const bool is_emitted = !offloaded && std::ranges::all_of(node.inputs, is_sized) && try_emit(node, editor);
    const bool is_folded =
        is_emitted && std::ranges::all_of(node.outputs, [&](ValueId id) { return editor[id].constant != nullptr; });
    for (size_t position = 0; position < node.outputs.size(); ++position) {
      const ValueId id = node.outputs[position];
      settled.is_sized[id] = is_emitted || (offloaded && !offloaded->shapes.empty());
      if (!settled.is_sized[id]) continue;
      if (offloaded) resolved[id].shape = offloaded->shapes[position];
      graph[id].shape = resolved[id].shape;
      if (is_folded) graph[id].constant = resolved[id].constant;
    }
    if (!is_folded) left.push_back(node);
    return is_emitted;
  });
  graph.nodes = std::move(left);
  // XNNPACK aborts on a node whose result nothing reads, and any rewrite drops those.
  Editor::rewrite(graph, [](const Node& /*node*/, Editor& /*editor*/) { return false; });
  for (const Node& node : resolved.nodes) {
    if (const auto* op = node.as<Primitive>(); op != nullptr && !node.outputs.empty() && is_sized(node.output())) {
      settled.macs[node.origin.index] += op->macs(Operands(resolved, node), resolved[node.output()].shape);
    }
  }
  return settled;
}

void release_unread_constants(Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) is_read[id] = true;
    }
  }
  for (size_t id = 0; id < is_read.size(); ++id) {
    if (!is_read[id]) graph.values[id].constant = nullptr;
  }
}

}  // namespace junco::delegate
