#include <map>
#include <set>

#include "graph/editor.h"
#include "ops/nn/resize.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/update_slice.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// The input of the reshape that writes `id`, if that reshape changes nothing; else `id`.
ValueId skip_identity(ValueId id, const Editor& editor) {
  const Node* reshape = editor.producer<Reshape>(id);
  if (reshape == nullptr) return id;
  const Value& source = editor[reshape->inputs[0]];
  return source.shape == editor[id].shape && source.type == editor[id].type && !source.is_state ? reshape->inputs[0]
                                                                                                : id;
}

bool is_no_op(const Node& node, const Editor& editor) {
  if (node.as<Concat>() != nullptr) return node.inputs.size() == 1;
  const auto* slice = node.as<Slice>();
  const auto* resize = node.as<Resize>();
  if (slice == nullptr && node.as<Pad>() == nullptr && resize == nullptr) return false;
  // With both options, the nearest neighbour is rounded up to the next pixel, even at the same size.
  if (resize != nullptr && resize->sampling.align_corners && resize->sampling.half_pixel_centers) return false;
  const Shape& input = editor[node.inputs[0]].shape;
  return input == editor[node.output()].shape && (slice == nullptr || slice->cuts_only(0, input));
}

/// Replaces each run of a concatenation's inputs that are all the pieces of one tensor, in order, by that tensor.
std::vector<ValueId> rejoin_slices(const std::vector<ValueId>& parts, int axis, const Editor& editor) {
  std::vector<ValueId> joined;
  ValueId whole = no_value;
  int64_t covered = 0;
  size_t run_start = 0;
  for (const ValueId part : parts) {
    joined.push_back(part);
    const Node* node = editor.producer<Slice>(part);
    const Slice* slice = node != nullptr ? node->as<Slice>() : nullptr;
    if (slice == nullptr || !slice->cuts_only(axis, editor[node->inputs[0]].shape) ||
        editor[node->inputs[0]].is_state) {
      whole = no_value;
      continue;
    }
    if (slice->begin[axis] == 0) {
      whole = node->inputs[0];
      run_start = joined.size() - 1;
    } else if (whole != node->inputs[0] || slice->begin[axis] != covered) {
      whole = no_value;
    }
    covered = slice->begin[axis] + slice->shape[axis];
    if (whole != no_value && covered == editor[whole].shape[axis]) {
      joined.resize(run_start);
      joined.push_back(std::exchange(whole, no_value));
    }
  }
  return joined;
}

/// The outputs of the concatenations so far, by their axis and inputs.
using Concatenations = std::map<std::pair<int, std::vector<ValueId>>, ValueId>;

/// A dense block concatenates the same tensors again and again, with one more each time. If each concatenation extends
/// the one before instead, they can all be views of the last.
void extend_earlier(Node& node, int axis, Concatenations& known, const Editor& editor) {
  if (std::ranges::any_of(node.inputs, [&](ValueId id) { return editor[id].is_state; })) return;
  const auto earlier = known.find({axis, {node.inputs.begin(), node.inputs.end() - 1}});
  known[{axis, node.inputs}] = node.output();
  if (earlier != known.end() && editor.producer<Concat>(earlier->second) != nullptr &&
      editor[earlier->second].type == editor[node.output()].type) {
    node.inputs = {earlier->second, node.inputs.back()};
  }
}

bool eliminate_copy(const Node& original, Concatenations& concatenations, Editor& editor) {
  Node node = original;
  for (ValueId& id : node.inputs) id = skip_identity(id, editor);
  if (const auto* concat = node.as<Concat>()) {
    node.inputs = rejoin_slices(node.inputs, concat->axis, editor);
    extend_earlier(node, concat->axis, concatenations, editor);
  }
  if (is_no_op(node, editor)) {
    node.op = std::make_shared<Reshape>(editor[node.output()].shape);
    node.inputs.resize(1);
  }
  if (const Node* earlier = node.as<Reshape>() != nullptr ? editor.producer<Reshape>(node.inputs[0]) : nullptr) {
    if (!editor[earlier->inputs[0]].is_state) node.inputs = earlier->inputs;
  }
  if (node.op == original.op && node.inputs == original.inputs) return false;
  editor.emit(node);
  return true;
}

/// An update is made in place only if it writes a graph output itself. An inlined call, such as a composite op that
/// updates a KV cache, leaves a copy between the two.
void write_updates_to_outputs(Graph& graph) {
  const auto is_update = [](const Node& node) { return node.as<UpdateSlice>() != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_update)) return;
  const std::set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  std::set<ValueId> updated;
  std::map<ValueId, ValueId> renamed;
  for (Node& node : graph.nodes) {
    if (is_update(node) && !outputs.contains(node.output())) updated.insert(node.output());
    if (node.as<Reshape>() == nullptr || !outputs.contains(node.output())) continue;
    const Value& source = graph[node.inputs[0]];
    const Value& copy = graph[node.output()];
    if (source.shape == copy.shape && source.type == copy.type && updated.erase(node.inputs[0]) > 0) {
      renamed[node.inputs[0]] = node.output();
      node.op = nullptr;
    }
  }
  if (renamed.empty()) return;
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
  for (Node& node : graph.nodes) {
    for (auto* ids : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *ids) id = renamed.contains(id) ? renamed[id] : id;
    }
  }
}

}  // namespace

void eliminate_copies(Graph& graph) {
  Concatenations concatenations;
  Editor::rewrite(graph,
                  [&](const Node& node, Editor& editor) { return eliminate_copy(node, concatenations, editor); });
  write_updates_to_outputs(graph);
}

}  // namespace junco
