#include <set>

#include "base/fail.h"
#include "formats/tensorflow/entry.h"
#include "formats/tensorflow/import.h"
#include "formats/tensorflow/module.h"
#include "formats/tensorflow/reference.h"

namespace junco::tensorflow {
namespace {

/// Whether a node that nothing reads is left over from training, saving or checking, and so is no output.
bool is_leftover(const NodeDef& node) {
  constexpr std::array<std::string_view, 6> starts{"NoOp", "Assert", "Assign", "Save", "Restore", "Placeholder"};
  return node.inputs.empty() || node.op.ends_with("Summary") ||
         std::ranges::any_of(starts, [&](std::string_view start) { return node.op.starts_with(start); });
}

/// The ends of the graph that depend on an input, or all of its ends if none does.
std::vector<Port> infer_outputs(const GraphDef& graph) {
  std::multimap<std::string_view, const NodeDef*> readers;
  std::vector<const NodeDef*> pending;
  for (const NodeDef& node : graph.nodes) {
    for (const std::string& input : node.inputs) readers.emplace(Reference(input).node, &node);
    if (node.op.starts_with("Placeholder")) pending.push_back(&node);
  }
  std::set<const NodeDef*> varying;
  std::set<std::string_view> followed;  // A damaged file may give many nodes one name.
  while (!pending.empty()) {
    const auto [first, last] = readers.equal_range(pending.back()->name);
    pending.pop_back();
    if (first == last || !followed.insert(first->first).second) continue;
    for (auto reader = first; reader != last; ++reader) {
      if (varying.insert(reader->second).second) pending.push_back(reader->second);
    }
  }
  std::vector<Port> outputs;
  for (const NodeDef& node : graph.nodes) {
    // TensorFlow 1's `cond` names both sides of its predicate, and may use only one.
    const bool is_pivot = node.name.ends_with("/switch_t") || node.name.ends_with("/switch_f");
    if (!readers.contains(node.name) && !is_leftover(node) && !is_pivot &&
        (varying.empty() || varying.contains(&node))) {
      outputs.push_back({node.name, node.name});
    }
  }
  return outputs;
}

/// The placeholders that the outputs need. One with a default is an input only if it is given a shape.
std::vector<Port> infer_inputs(const GraphDef& graph, const std::vector<Port>& outputs, const LoadOptions& options,
                               Budget& budget) {
  std::vector<Port> inputs;
  for (const NodeDef& node : graph.nodes) {
    if (is_placeholder(node) || (node.op == "PlaceholderWithDefault" && options.shapes.contains(node.name))) {
      inputs.push_back(port_of(graph, node));
    }
  }
  const FlatGraph flat = flatten(graph, tensors_of(inputs), tensors_of(outputs), budget);
  std::set<int> read;
  for (const Endpoint output : flat.outputs) read.insert(output.node);
  for (const FlatNode& node : flat.nodes) {
    for (const Endpoint input : node.inputs) read.insert(input.node);
  }
  std::vector<Port> needed;
  for (const int position : read) {
    if (position < std::ssize(inputs)) needed.push_back(inputs[position]);
  }
  return needed;
}

}  // namespace

Imported import_frozen_graph(const FileBytes& file, bool is_text, const LoadOptions& options) {
  const GraphDef graph = files_module().read_graph(file.span(), is_text);
  require(!graph.nodes.empty(), "it holds no TensorFlow graph");
  Budget budget;
  SignatureDef entry;
  entry.outputs = choose_outputs(graph, infer_outputs(graph), options.outputs);
  require(!entry.outputs.empty(), "no node of it looks like an output; name one with the option `outputs`");
  entry.inputs = infer_inputs(graph, entry.outputs, options, budget);
  Imported imported{.format = "graph_def", .tensorflow_version = text("GraphDef {}", graph.producer)};
  imported.graphs.push_back(import_entry(graph, entry, options.shapes, budget));
  return imported;
}

}  // namespace junco::tensorflow
