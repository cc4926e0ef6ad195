// At each time step, a recurrent layer multiplies its input by the same weights. Hoisted out of the loop, that is one
// GEMM, which reads the weights once instead of once for each step.

#include <map>

#include "base/fail.h"
#include "graph/editor.h"
#include "ops/control/control_flow.h"
#include "ops/control/tensor_list.h"
#include "ops/elementwise/binary.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/shape/gather.h"
#include "ops/shape/reshape.h"
#include "passes/compressed_weights.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// A fully connected layer applied to each time step, along the first axis of input 0.
struct TimeDistributed final : Composite {
  explicit TimeDistributed(const FullyConnected& layer) : layer(layer) {}

  void expand(const Operands& in, Editor& editor) const override {
    Shape shape = in[0].shape;
    require(shape.rank() > 1 && shape.back() == in[1].shape.back(),
            "the input sequence has shape {}, which does not fit weights of shape {}", shape, in[1].shape);
    shape[shape.rank() - 1] = in[1].shape[0];
    const ValueId rows = editor.emit(layer, {in.id(0), in.id(1), in.optional_id(2)}, in.result());
    editor.emit_to(in.output_id(), Reshape(shape), {rows});
  }

  FullyConnected layer;
};

/// A loop's body, and the node that writes each value as its only output.
struct LoopBody : Graph {
  explicit LoopBody(Graph graph) : Graph(std::move(graph)) {
    fold_all_but_weights(*this);
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (nodes[index].outputs.size() == 1) producers.emplace(nodes[index].output(), index);
    }
  }

  const Node* producer(ValueId id) const { return producers.contains(id) ? &nodes[producers.at(id)] : nullptr; }

  bool is_weights(ValueId id) const {
    return id != no_value &&
           (values[id].constant || (producer(id) != nullptr && producer(id)->as<Decompress>() != nullptr));
  }

  std::map<ValueId, size_t> producers;
};

size_t position_of(const Graph& body, ValueId input) {
  return std::ranges::find(body.inputs, input) - body.inputs.begin();
}

/// Whether `id` is a loop counter. A data-dependent index may read only a few rows of a large table.
bool is_counter(const LoopBody& body, ValueId id) {
  const size_t position = position_of(body, id);
  const Node* next = position < body.inputs.size() ? body.producer(body.outputs[position]) : nullptr;
  return next != nullptr && next->as<Binary>() != nullptr && next->as<Binary>()->kind == BinaryKind::add &&
         next->input(0) == id && next->input(1) != no_value && body[next->input(1)].constant;
}

/// If `node` multiplies one time step of a loop-invariant sequence or list by constant weights, the gather of that
/// step.
const Node* find_step_gather(const LoopBody& body, const Node& node) {
  const auto is_constant = [&](ValueId id) { return id != no_value && body[id].constant; };
  if (node.outputs.size() != 1 || !body.is_weights(node.input(1)) || body[node.inputs[1]].shape.rank() != 2)
    return nullptr;
  const Node* step = body.producer(node.input(0));
  if (step == nullptr || !is_counter(body, step->input(1))) return nullptr;
  const size_t position = position_of(body, step->input(0));
  if (position == body.inputs.size() || body.outputs[position] != step->input(0)) return nullptr;
  if (const auto* product = node.as<BatchMatMul>()) {
    return !product->transpose_a && node.inputs.size() == 2 && step->as<ListGather>() != nullptr ? step : nullptr;
  }
  const auto* gather = step->as<Gather>();
  if (node.as<FullyConnected>() == nullptr || (node.input(2) != no_value && !is_constant(node.inputs[2])) ||
      gather == nullptr || gather->axis != 0 || gather->batch_axes != 0) {
    return nullptr;
  }
  const Value& sequence = body[step->inputs[0]];
  const bool fits = sequence.shape.rank() > 1 && sequence.shape.back() == body[node.inputs[1]].shape[1];
  return fits && sequence.type == body[step->output()].type ? step : nullptr;
}

/// Appends the hoisted nodes to `graph`, and passes their results to `loop` as extra inputs.
void hoist_from_loop(Node& loop, Graph& graph) {
  Graph condition = *loop.as<While>()->condition;
  const Graph& given = *loop.as<While>()->body;
  if (given.inputs.size() != loop.inputs.size() || given.outputs.size() != loop.inputs.size()) return;
  LoopBody body(given);
  std::vector<Node> nodes;
  for (const Node& node : body.nodes) {
    const auto* layer = node.as<FullyConnected>();
    const Node* step = find_step_gather(body, node);
    const ValueId sequence = step != nullptr ? loop.inputs[position_of(body, step->inputs[0])] : no_value;
    if (sequence == no_value || graph[sequence].type != body[step->inputs[0]].type) {
      nodes.push_back(node);
      continue;
    }
    const Value results{body[node.output()].type};
    const ValueId bias = node.input(2) != no_value ? graph.add(body[node.inputs[2]]) : no_value;
    const Node* compressed = body.producer(node.inputs[1]);
    const ValueId weights =
        graph.add(compressed != nullptr ? compute_constant(body, *compressed) : body[node.inputs[1]]);
    graph.nodes.push_back({layer != nullptr ? std::make_shared<TimeDistributed>(*layer) : node.op,
                           {sequence, weights, bias},
                           {graph.add(results)},
                           node.origin});
    loop.inputs.push_back(graph.nodes.back().output());
    loop.outputs.push_back(graph.add(results));
    condition.inputs.push_back(condition.add(results));
    body.inputs.push_back(body.add(results));
    body.outputs.push_back(body.inputs.back());
    const bool keeps_axes = layer == nullptr || layer->keep_dims;
    const ValueId picked = keeps_axes ? node.output() : body.add(results);
    nodes.push_back({std::make_shared<Gather>(0, 0), {body.inputs.back(), step->inputs[1]}, {picked}, step->origin});
    if (keeps_axes) continue;
    const std::vector<int64_t> rows{-1, body[node.inputs[1]].shape[0]};
    nodes.push_back({std::make_shared<ReshapeTo>(rows), {picked}, node.outputs, step->origin});
  }
  body.nodes = std::move(nodes);
  loop.op = std::make_shared<While>(std::make_shared<const Graph>(std::move(condition)),
                                    std::make_shared<const Graph>(std::move(body)));
}

}  // namespace

void hoist_input_projections(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<While>() != nullptr)
      with_context([&] { return node.origin.to_string(); }, [&] { hoist_from_loop(node, graph); });
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace junco
