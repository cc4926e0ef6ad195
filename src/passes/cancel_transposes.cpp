#include <algorithm>

#include "graph/editor.h"
#include "ops/binary.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/unary.h"
#include "passes/passes.h"

namespace junco {
namespace {

Shape without_ones(const Shape& shape) {
  Shape result;
  for (const int64_t size : shape) {
    if (size != 1) result.push_back(size);
  }
  return result;
}

/// A transpose's order once the axes of size one are gone from its input and output.
std::vector<int> order_without_ones(const Node& node, const Editor& editor) {
  const Shape& input = editor[node.inputs[0]].shape;
  std::vector<int> order;
  for (const int axis : node.as<Transpose>()->order) {
    if (input[axis] != 1) order.push_back(axis - static_cast<int>(std::count(input.begin(), input.begin() + axis, 1)));
  }
  return order;
}

/// Joins a transpose with the one before it, and makes a reshape of one that moves nothing.
bool join_transposes(const Node& node, Editor& editor) {
  ValueId source = node.inputs[0];
  std::vector<int> order = order_without_ones(node, editor);
  const ValueId behind = behind_reshapes(editor, source);
  const Node* earlier = editor.producer<Transpose>(behind);
  if (earlier != nullptr && without_ones(editor[behind].shape) == without_ones(editor[source].shape)) {
    const std::vector<int> first = order_without_ones(*earlier, editor);
    for (int& axis : order) axis = first[axis];
    source = earlier->inputs[0];
  } else if (!std::ranges::is_sorted(order)) {
    return false;
  }
  if (!std::ranges::is_sorted(order)) {
    source = editor.emit(Transpose(order), {reshaped(editor, source, without_ones(editor[source].shape))});
  }
  editor.emit_to(node.output(), Reshape(editor[node.output()].shape), {source});
  return true;
}

/// op(transpose(x), ...) = transpose(op(x, ...)), where each other input is transposed alike or is constant.
bool sink_past_elementwise(const Node& node, Editor& editor) {
  const auto sinkable = std::ranges::find_if(
      node.inputs, [&](ValueId id) { return editor.producer<Transpose>(id) != nullptr && editor.uses(id) == 1; });
  if (sinkable == node.inputs.end() || editor[*sinkable].shape != editor[node.output()].shape) return false;
  const Node& transpose = *editor.producer(*sinkable);
  const std::vector<int>& order = transpose.as<Transpose>()->order;
  const auto follows = [&](ValueId id) {
    const Node* other = editor.producer<Transpose>(id);
    return id != no_value && (editor[id].constant || (other != nullptr && other->as<Transpose>()->order == order));
  };
  if (!std::ranges::all_of(node.inputs, follows)) return false;

  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  Node moved = node;
  for (ValueId& id : moved.inputs) {
    if (editor[id].constant) {
      Shape shape = editor[id].shape;
      while (shape.rank() < std::ssize(order)) shape.insert(0, 1);
      id = editor.emit(Transpose(inverse), {reshaped(editor, id, shape)});
    } else {
      id = editor.producer(id)->inputs[0];
    }
  }
  moved.outputs = {editor.add_value({.type = editor[node.output()].type})};
  editor.emit(moved);
  editor.emit({transpose.op, moved.outputs, node.outputs, transpose.origin});
  return true;
}

bool sink_past_slice(const Node& node, Editor& editor) {
  const ValueId input = node.inputs[0];
  const Node* transpose = editor.producer<Transpose>(input);
  const Slice& slice = *node.as<Slice>();
  // Each reader comes to transpose its own piece, which must not add up to more work.
  if (transpose == nullptr || slice.shape.elements() * editor.uses(input) > editor[input].shape.elements())
    return false;
  Slice moved = slice;
  for (int axis = 0; axis < slice.shape.rank(); ++axis) {
    const int source = transpose->as<Transpose>()->order[axis];
    moved.shape[source] = slice.shape[axis];
    moved.begin[source] = slice.begin[axis];
    moved.step[source] = slice.step[axis];
  }
  editor.emit({transpose->op, {editor.emit(moved, transpose->inputs)}, node.outputs, transpose->origin});
  return true;
}

bool cancel(const Node& node, Editor& editor) {
  if (node.as<Transpose>() != nullptr) return join_transposes(node, editor);
  if (node.as<Slice>() != nullptr) return sink_past_slice(node, editor);
  const bool elementwise = node.as<Unary>() != nullptr || node.as<Lookup>() != nullptr || node.as<Binary>() != nullptr;
  return elementwise && sink_past_elementwise(node, editor);
}

}  // namespace

void cancel_transposes(Graph& graph) { Editor::rewrite(graph, cancel); }

}  // namespace junco
