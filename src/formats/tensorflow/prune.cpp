#include "formats/tensorflow/prune.h"

namespace junco::tensorflow {
namespace {

bool has_effect(const FlatNode& node) {
  constexpr std::array<std::string_view, 9> writers{"Assign",
                                                    "ResourceScatter",
                                                    "ScatterUpdate",
                                                    "ScatterAdd",
                                                    "ScatterSub",
                                                    "ScatterNdUpdate",
                                                    "ResourceStridedSliceAssign",
                                                    "StridedSliceAssign",
                                                    "RngReadAndSkip"};
  return std::ranges::any_of(writers, [&](std::string_view op) { return node.definition->op.starts_with(op); }) ||
         std::ranges::any_of(node.bodies,
                             [](const auto& body) { return std::ranges::any_of(body->nodes, has_effect); });
}

}  // namespace

void prune(FlatGraph& graph) {
  std::vector<bool> is_needed(graph.nodes.size());
  for (const Endpoint output : graph.outputs) is_needed[output.node] = true;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    if (!is_needed[index] && !has_effect(graph.nodes[index])) continue;
    is_needed[index] = true;
    for (const Endpoint input : graph.nodes[index].inputs) is_needed[input.node] = true;
  }

  FlatGraph kept;
  std::vector<int> positions(graph.nodes.size(), -1);
  const auto keep = [&](size_t index) {
    positions[index] = static_cast<int>(kept.nodes.size());
    kept.nodes.push_back(std::move(graph.nodes[index]));
    for (Endpoint& input : kept.nodes.back().inputs) input.node = positions[input.node];
  };
  for (size_t index = 0; index < graph.input_count; ++index) {
    if (graph.nodes[index].definition->op == "Placeholder") keep(index);
  }
  kept.input_count = kept.nodes.size();
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (is_needed[index] && positions[index] < 0) keep(index);
  }
  for (const Endpoint output : graph.outputs) kept.outputs.push_back({positions[output.node], output.output});
  graph = std::move(kept);
}

}  // namespace junco::tensorflow
