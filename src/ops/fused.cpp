#include "ops/fused.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/editor.h"

namespace junco {
namespace {

class SubgraphCopier {
 public:
  SubgraphCopier(const Editor& editor, const std::vector<ValueId>& inputs) : editor_(editor) {
    for (const ValueId id : inputs) graph.inputs.push_back(add(id));
  }

  /// Copies a node after those that it depends on, and returns its output in the copy.
  ValueId copy(Node node) {
    for (ValueId& id : node.inputs) id = id == no_value ? no_value : copy(id);
    node.outputs = {add(node.output())};
    return graph.nodes.emplace_back(std::move(node)).output();
  }

  Graph graph;

 private:
  ValueId copy(ValueId id) {
    const auto found = std::ranges::find(originals_, id);
    if (found != originals_.end()) return static_cast<ValueId>(found - originals_.begin());
    if (editor_[id].constant) return add(id);
    require(editor_.producer(id) != nullptr, "a fused op depends on tensor {}, which is not among its inputs", id);
    return copy(*editor_.producer(id));
  }

  ValueId add(ValueId id) {
    originals_.push_back(id);
    return graph.add(editor_[id]);
  }

  const Editor& editor_;
  std::vector<ValueId> originals_;  // For each value of the copy.
};

}  // namespace

std::vector<Shape> Fused::infer(const Operands& in) const {
  const Graph& graph = *decomposition;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Value& expected = graph[graph.inputs[position]];
    require(in[position].type == expected.type && in[position].shape == expected.shape,
            "input {} is {}{}, but its decomposition takes {}{}", position, in[position].dtype(), in[position].shape,
            expected.dtype(), expected.shape);
  }
  return {graph[graph.outputs[0]].shape};
}

void Fused::run(const Call& call) const {
  const Graph& graph = *decomposition;
  const std::span<TensorRef> tensors = call.scratch.take<TensorRef>(graph.values.size());
  std::ranges::transform(graph.values, tensors.begin(), constant_ref);
  for (size_t position = 0; position < graph.inputs.size(); ++position)
    tensors[graph.inputs[position]] = call.inputs[position];
  for (const Node& node : graph.nodes) {
    TensorRef& output = tensors[node.output()];
    output.bytes = node.output() == graph.outputs[0] ? call.output().bytes
                                                     : call.scratch.take<std::byte>(output.value->byte_size()).data();
    const Scratch::Frame frame(call.scratch);
    const std::span<TensorRef> inputs = call.scratch.take<TensorRef>(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = node.inputs[i] == no_value ? TensorRef{} : tensors[node.inputs[i]];
    node.as<Primitive>()->run({inputs, {&output, 1}, call.scratch});
  }
}

std::shared_ptr<const Graph> extract_subgraph(const Editor& editor, const Node& root,
                                              const std::vector<ValueId>& inputs) {
  SubgraphCopier copier(editor, inputs);
  copier.graph.outputs = {copier.copy(root)};
  return std::make_shared<const Graph>(std::move(copier.graph));
}

}  // namespace junco
