#include "graph/editor.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/resource_budget.h"
#include "graph/dynamic.h"
#include "graph/lazy_constant.h"
#include "graph/traits.h"

namespace junco {
namespace {

/// The estimated cost of folding a node. A kernel whose time grows faster charges the budget for the rest itself.
double work_of(const Primitive& op, const Node& node, const Graph& graph) {
  size_t bytes = 0;
  for (const ValueId id : node.outputs) bytes += graph[id].byte_size();
  if (dynamic_cast<const GatherLike*>(&op) == nullptr) {
    for (const ValueId id : node.inputs) bytes += id == no_value ? 0 : graph[id].byte_size();
  }
  return static_cast<double>(bytes) + static_cast<double>(op.macs(Operands(graph, node), graph[node.output()].shape));
}

bool is_lazy(const Node* node) {
  const auto* op = node != nullptr ? node->as<LazyConstant>() : nullptr;
  return op != nullptr && op->is_lazy;
}

}  // namespace

Editor::Editor(Graph& graph) : GraphBuilder(graph), producers_(graph.values.size(), -1), uses_(count_uses(graph)) {}

void Editor::rewrite(Graph& graph, const Rule& rule) {
  Editor editor(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    editor.set_origin(node.origin);
    if (with_context([&] { return node.origin.to_string(); }, [&] { return rule(node, editor); })) {
      editor.release(std::move(node.inputs));
    } else {
      editor.append(std::move(node));
    }
  }
  for (size_t index = editor.nodes_.size(); index-- > 0;) {
    Node& node = editor.nodes_[index];
    if (editor.is_dead(node)) {
      node.op = nullptr;
      editor.release(node.inputs);
    }
  }
  for (Node& node : editor.nodes_) {
    if (node.op) graph.nodes.push_back(std::move(node));
  }
}

const Node* Editor::producer(ValueId id) const {
  if (id == no_value || producers_[id] < 0) return nullptr;
  const Node& node = nodes_[producers_[id]];
  return node.op ? &node : nullptr;
}

ValueId Editor::add_value(Value value) {
  producers_.push_back(-1);
  uses_.push_back(0);
  return GraphBuilder::add_value(std::move(value));
}

void Editor::set_constant(ValueId id, const Shape& shape, std::shared_ptr<const std::byte> elements) {
  graph_[id].shape = shape;
  graph_[id].constant = std::move(elements);
}

void Editor::emit(Node node) {
  const Operands in(graph_, node);
  if (const auto* composite = node.as<Composite>()) {
    composite->expand(in, *this);
    for (const ValueId id : node.outputs)
      require(producers_[id] >= 0 || graph_[id].constant, "it has too many outputs ({})", node.outputs.size());
    return;
  }
  const auto& op = *node.as<Primitive>();
  const std::vector<Shape> shapes = op.infer(in);
  in.reject_extra_inputs();
  require(shapes.size() == node.outputs.size(), "it has {} outputs, not {}", node.outputs.size(), shapes.size());
  const bool stays_unfolded = is_lazy(&node) && shapes[0].elements() > 0;
  for (size_t position = 0; position < shapes.size(); ++position) {
    check_shape(shapes[position], ErrorCategory::invalid_model);
    if (!stays_unfolded) ResourceBudget::check_tensor(graph_[node.outputs[position]].dtype(), shapes[position]);
    graph_[node.outputs[position]].shape = shapes[position];
  }
  if (stays_unfolded || !fold(op, node)) add_unresolved(std::move(node));
}

void Editor::add_unresolved(Node node) {
  for (const ValueId id : node.inputs) {
    if (id != no_value) ++uses_[id];
  }
  append(std::move(node));
}

void Editor::append(Node node) {
  for (const ValueId id : node.outputs) producers_[id] = static_cast<int>(nodes_.size());
  nodes_.push_back(std::move(node));
}

bool Editor::fold(const Primitive& op, const Node& node) {
  const bool empty = std::ranges::all_of(node.outputs, [&](ValueId id) { return graph_[id].shape.elements() == 0; });
  if (!empty) {
    const auto is_known = [&](ValueId id) { return id == no_value || graph_[id].constant || is_lazy(producer(id)); };
    // Looking up a few rows must not expand a table that other nodes read as it is stored.
    const ValueId table = dynamic_cast<const GatherLike*>(&op) != nullptr ? node.input(0) : no_value;
    if (is_lazy(producer(table)) && uses_[table] > 1) return false;
    if (!std::ranges::all_of(node.inputs, is_known)) return false;
    for (const ValueId id : node.inputs) {
      if (id == no_value || graph_[id].constant) continue;
      Node& lazy = nodes_[producers_[id]];
      graph_[id].constant = compute_constant(graph_, lazy).constant;
      lazy.op = nullptr;
      release(lazy.inputs);
    }
    ResourceBudget::spend(work_of(op, node, graph_));
  }
  const Scratch::Frame frame(scratch_);
  std::vector<TensorRef> inputs;
  std::vector<TensorRef> outputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(id == no_value ? TensorRef{} : constant_ref(graph_[id]));
  for (const ValueId id : node.outputs) {
    const std::shared_ptr<std::byte> elements = allocate_bytes(graph_[id].byte_size());
    graph_[id].constant = elements;
    outputs.push_back({&graph_[id], elements.get()});
  }
  if (!empty) op.run({inputs, outputs, scratch_});
  return true;
}

bool Editor::is_dead(const Node& node) const {
  return node.op && std::ranges::all_of(node.outputs, [&](ValueId id) { return uses_[id] == 0; }) &&
         node.as<Dynamic>() == nullptr;
}

void Editor::release(std::vector<ValueId> ids) {
  while (!ids.empty()) {
    const ValueId id = ids.back();
    ids.pop_back();
    if (id == no_value || --uses_[id] > 0) continue;
    graph_[id].constant = nullptr;
    if (producers_[id] < 0) continue;
    Node& node = nodes_[producers_[id]];
    if (is_dead(node)) {
      node.op = nullptr;
      ids.insert(ids.end(), node.inputs.begin(), node.inputs.end());
    }
  }
}

}  // namespace junco
