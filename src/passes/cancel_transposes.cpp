#include <algorithm>

#include "graph/traits.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/table_lookup.h"
#include "ops/elementwise/unary.h"
#include "ops/lowering.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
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

/// Merges a transpose with the one before it, and turns one that moves no data into a reshape.
bool merge_transposes(const Node& node, Editor& editor) {
  ValueId source = node.inputs[0];
  std::vector<int> order = order_without_ones(node, editor);
  const ValueId behind = skip_reshapes(editor, source);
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
  return replace_with_reshape(node, editor, source);
}

/// Whether a transpose converts NHWC to NCHW, or channels-last to channels-first at another rank.
bool is_to_channels_first(const Node& node) {
  const std::vector<int>& order = node.as<Transpose>()->order;
  return order.size() >= 3 && order[0] == 0 && order[1] == std::ssize(order) - 1 &&
         std::is_sorted(order.begin() + 2, order.end());
}

std::vector<int> inverse_of(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

/// Emits `moved` in place of `node`, and then `transpose` of its result. Returns true.
bool emit_before(const Node& transpose, Node moved, const Node& node, Editor& editor) {
  moved.outputs = {editor.add_value({.type = editor[node.output()].type})};
  editor.emit(moved);
  editor.emit({transpose.op, moved.outputs, node.outputs, transpose.origin});
  return true;
}

/// Rewrites op(transpose(x), ...) as transpose(op(x, ...)), for an elementwise op or a concatenation whose other inputs
/// are constant or have the same transpose. With `eager`, it does so even if the transpose has other readers or the
/// other inputs need an inverse transpose.
bool sink_past_elementwise(const Node& node, Editor& editor, bool eager) {
  const auto* concat = node.as<Concat>();
  const auto sinkable = std::ranges::find_if(node.inputs, [&](ValueId id) {
    const Node* transpose = editor.producer<Transpose>(id);
    return transpose != nullptr && (eager ? is_to_channels_first(*transpose) : editor.uses(id) == 1) &&
           (concat != nullptr || editor[id].shape == editor[node.output()].shape);
  });
  if (sinkable == node.inputs.end()) return false;
  const Node transpose = *editor.producer(*sinkable);
  const std::vector<int>& order = transpose.as<Transpose>()->order;
  const auto has_same_order = [&](ValueId id) {
    const Node* other = editor.producer<Transpose>(id);
    return other != nullptr && other->as<Transpose>()->order == order;
  };
  const auto follows = [&](ValueId id) {
    return id != no_value && (eager || editor[id].constant || has_same_order(id));
  };
  if (!std::ranges::all_of(node.inputs, follows)) return false;

  Node moved = node;
  if (concat != nullptr) moved.op = std::make_shared<Concat>(order[concat->axis]);
  for (ValueId& id : moved.inputs) {
    if (has_same_order(id)) {
      id = editor.producer(id)->inputs[0];
    } else {
      Shape shape = editor[id].shape;
      while (shape.rank() < std::ssize(order)) shape.insert(0, 1);
      id = editor.emit(Transpose(inverse_of(order)), {reshaped(editor, id, shape)});
    }
  }
  return emit_before(transpose, moved, node, editor);
}

bool sink_past_pad(const Node& node, const Node& transpose, Editor& editor) {
  const Pad& pad = *node.as<Pad>();
  Pad moved(pad.mode);
  for (int axis = 0; const int source : transpose.as<Transpose>()->order) {
    moved.before[source] = pad.before[axis];
    moved.after[source] = pad.after[axis++];
  }
  const std::vector inputs{transpose.inputs[0], node.input(1)};
  return emit_before(transpose, {std::make_shared<Pad>(moved), inputs, {}, node.origin}, node, editor);
}

bool sink_past_reduce(const Node& node, const Node& transpose, Editor& editor) {
  const Reduce& reduce = *node.as<Reduce>();
  const auto axes = std::span(transpose.as<Transpose>()->order).subspan(reduce.first, reduce.last - reduce.first);
  if (axes.empty() || std::ranges::max(axes) - std::ranges::min(axes) >= std::ssize(axes)) return false;
  const auto moved = std::make_shared<Reduce>(reduce.kind, std::ranges::min(axes), std::ranges::max(axes) + 1);
  return emit_before(transpose, {moved, transpose.inputs, {}, node.origin}, node, editor);
}

bool sink_past_slice(const Node& node, Editor& editor, bool eager) {
  const ValueId input = node.inputs[0];
  const Slice& slice = *node.as<Slice>();
  // Each reader will transpose its own slice, which must not add up to more work.
  if (editor.producer<Transpose>(input) == nullptr ||
      (!eager && slice.shape.elements() * editor.uses(input) > editor[input].shape.elements()))
    return false;
  const Node transpose = *editor.producer(input);
  Slice moved = slice;
  for (int axis = 0; axis < slice.shape.rank(); ++axis) {
    const int source = transpose.as<Transpose>()->order[axis];
    moved.shape[source] = slice.shape[axis];
    moved.begin[source] = slice.begin[axis];
    moved.step[source] = slice.step[axis];
  }
  const Node sunk{transpose.op, {editor.emit(moved, transpose.inputs)}, node.outputs, transpose.origin};
  if (!merge_transposes(sunk, editor)) editor.emit(sunk);
  return true;
}

bool keeps_channels(const Shape& from, const Shape& to) {
  return to.rank() >= 3 && to[0] == from[0] && to[1] == from[1];
}

/// It can if the reshape joins only axes that are neighbours before the transpose too. If their order differs, as in
/// a channel shuffle, a transpose of those axes alone stays behind.
bool sink_past_reshape(const Node& node, Editor& editor) {
  const ValueId behind = skip_reshapes(editor, node.inputs[0]);
  if (editor.producer<Transpose>(behind) == nullptr) return false;
  const Node transpose = *editor.producer(behind);
  const Shape to = editor[node.output()].shape;
  // A transpose with other readers may stay for them. Only that from NHWC is likely to sink past those too.
  const bool is_shared = editor.uses(behind) != 1 || editor.uses(node.inputs[0]) != 1;
  if (is_shared && !(is_to_channels_first(transpose) && keeps_channels(editor[behind].shape, to))) return false;
  const Shape from = without_ones(editor[behind].shape);
  const std::vector<int> order = order_without_ones(transpose, editor);
  if (to.elements() == 0 || editor[node.output()].type != editor[transpose.inputs[0]].type ||
      editor[node.output()].type.quantization.per_axis()) {
    return false;
  }
  // For each new axis, the first axis of the transpose's input that its group of axes comes from.
  std::vector<std::pair<int, int>> sources;
  std::vector<int> shuffle(order.size());
  for (int axis = 0, first = 0; axis < to.rank();) {
    int end = axis + 1;
    int last = first;
    while (from.product(0, last) != to.product(0, end)) ++(from.product(0, last) < to.product(0, end) ? last : end);
    const auto group = std::span(order).subspan(first, last - first);
    const int source = !group.empty() ? std::ranges::min(group) : sources.empty() ? -1 : sources.back().first;
    if (!group.empty() && std::ranges::max(group) - source >= std::ssize(group)) return false;
    std::ranges::copy(group, shuffle.begin() + std::max(source, 0));
    for (; axis < end; ++axis) sources.emplace_back(source, axis);
    first = last;
  }
  if (is_shared && !std::ranges::is_sorted(shuffle)) return false;
  std::ranges::sort(sources);
  Shape shape;
  std::vector<int> moved(to.rank());
  for (const auto& [first, axis] : sources) {
    moved[axis] = shape.rank();
    shape.push_back(to[axis]);
  }
  editor.set_origin(transpose.origin);
  ValueId input = transpose.inputs[0];
  if (!std::ranges::is_sorted(shuffle))
    input = editor.emit(Transpose(shuffle), {reshaped(editor, input, without_ones(editor[input].shape))});
  return replace_with(node, editor, Transpose(moved), {reshaped(editor, input, shape)});
}

bool is_elementwise(const Node& node) {
  return node.as<Unary>() != nullptr || node.as<TableLookup>() != nullptr || node.as<Binary>() != nullptr;
}

/// Moving a transpose past these can make it wider, which pays only if it then cancels.
bool is_conversion_or_choice(const Node& node, const Editor& editor) {
  if (const auto* select = node.as<Select>()) return !select->by_first_axis;
  const auto is_per_axis = [&](ValueId id) { return editor[id].type.quantization.per_axis(); };
  return node.as<UnaryElementwise>() != nullptr && !is_per_axis(node.inputs[0]) && !is_per_axis(node.output());
}

bool sink_or_merge(const Node& node, Editor& editor) {
  if (node.as<Transpose>() != nullptr) return merge_transposes(node, editor);
  if (node.as<Slice>() != nullptr) return sink_past_slice(node, editor, false);
  return is_elementwise(node) && sink_past_elementwise(node, editor, false);
}

bool sink_eagerly(const Node& node, Editor& editor) {
  if (node.as<Transpose>() != nullptr) return merge_transposes(node, editor);
  if (is_elementwise(node) || is_conversion_or_choice(node, editor) || node.as<Concat>() != nullptr)
    return sink_past_elementwise(node, editor, true);
  if (node.as<Reshape>() != nullptr) return sink_past_reshape(node, editor);
  const Node* transpose = editor.producer<Transpose>(node.input(0));
  if (transpose == nullptr || !is_to_channels_first(*transpose)) return false;
  if (node.as<Slice>() != nullptr) return sink_past_slice(node, editor, true);
  if (node.as<Pad>() != nullptr) return sink_past_pad(node, *transpose, editor);
  return node.as<Reduce>() != nullptr && sink_past_reduce(node, *transpose, editor);
}

/// The elements that are transposed, and one more for each transpose, to break ties.
int64_t transpose_cost(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes)
    count += node.as<Transpose>() != nullptr ? graph[node.output()].shape.elements() + 1 : 0;
  return count;
}

}  // namespace

void cancel_transposes(Graph& graph) { Editor::rewrite(graph, sink_or_merge); }

void convert_to_nhwc(Graph& graph) {
  const auto converts_to_nchw = [](const Node& node) {
    return node.as<Transpose>() != nullptr && is_to_channels_first(node);
  };
  if (std::ranges::none_of(graph.nodes, converts_to_nchw)) return;
  // Whether it pays to sink a transpose with several readers only shows at the end, so both ways are tried.
  Graph eager = graph;
  Editor::rewrite(eager, sink_eagerly);
  for (Graph* outcome : {&graph, &eager}) {
    cancel_transposes(*outcome);
    eliminate_copies(*outcome);
  }
  if (transpose_cost(eager) < transpose_cost(graph)) graph = std::move(eager);
}

}  // namespace junco
