#include "passes/passes.h"

#include <set>

#include "base/fail.h"
#include "graph/editor.h"

namespace junco {

void resolve(Graph& graph) {
  std::set<std::string> unsupported;
  Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
    if (const auto* opaque = node.as<Opaque>()) {
      unsupported.insert(opaque->label);
      return false;
    }
    try {
      editor.emit(node);
      return true;
    } catch (const NeedsData&) {
      unsupported.insert(text("{} (its output's shape depends on the model's input data)", node.origin.name));
      return false;
    } catch (const Error& error) {
      // Past an unsupported node the file's shapes stand in for real ones, so other complaints mean nothing.
      if (error.category() == ErrorCategory::unsupported) {
        unsupported.insert(text("{} ({})", node.origin.name, error.what()));
      } else if (unsupported.empty()) {
        throw;
      }
      return false;
    }
  });
  require_support(unsupported.empty(), "unsupported ops: {}{}", join(unsupported),
                  unsupported.contains("edgetpu-custom-op")
                      ? "; it was compiled for an Edge TPU, so use the model that it was compiled from"
                      : "");
  for (const auto* ids : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : *ids)
      require_support(graph[id].dtype() < DType::string, "tensor {} has an unsupported element type", id);
  }
}

void optimize(Graph& graph) {
  for (const auto pass :
       {dilate_convs, simplify_movement, recognize_formulas, tabulate, fold_padding, merge_split_convs,
        hoist_pooled_channels, lower_convs, cancel_transposes, simplify_movement}) {
    pass(graph);
  }
}

}  // namespace junco
