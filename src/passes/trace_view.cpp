#include "passes/trace_view.h"

#include "graph/pattern.h"
#include "ops/elementwise/binary.h"
#include "ops/shape/concat.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"

namespace junco {
namespace {

std::optional<ViewedValue> viewed(ValueId id, std::optional<StridedView> view, double scale) {
  if (!view) return std::nullopt;
  return ViewedValue{id, *std::move(view), scale};
}

/// Exporters repeat a mask for each head of a group by concatenating it with itself.
bool is_repetition(const Node& concat) {
  constexpr size_t max_copies = 256;
  return concat.inputs.size() <= max_copies &&
         std::ranges::count(concat.inputs, concat.inputs[0]) == std::ssize(concat.inputs);
}

std::optional<ViewedValue> before_scaling(const Editor& editor, const Node& node, const ViewedValue& at) {
  const BinaryKind kind = node.as<Binary>()->kind;
  const bool scalar_first = kind == BinaryKind::multiply && pattern::scalar_of(editor[node.inputs[0]]);
  const std::optional<float> number = pattern::scalar_of(editor[node.inputs[scalar_first ? 0 : 1]]);
  if (!number || !std::isnormal(*number) || (kind != BinaryKind::multiply && kind != BinaryKind::divide))
    return std::nullopt;
  return viewed(node.inputs[scalar_first ? 1 : 0], at.view,
                kind == BinaryKind::multiply ? at.scale * *number : at.scale / *number);
}

}  // namespace

std::optional<ViewedValue> trace_one_node(const Editor& editor, const ViewedValue& at) {
  const Node* node = editor.producer(at.id);
  if (node == nullptr) return std::nullopt;
  const ValueId input = node->input(0);
  if (node->as<Reshape>() != nullptr) return viewed(input, at.view, at.scale);
  if (node->as<Binary>() != nullptr) return before_scaling(editor, *node, at);
  if (const auto* copy = node->as<StridedCopy>()) {
    const StridedCopy::Source source = copy->source(dense_strides(editor[input].shape));
    return viewed(input, at.view.through(editor[at.id].shape, source.strides, source.first), at.scale);
  }
  const auto* concat = node->as<Concat>();
  if (concat == nullptr || !is_repetition(*node)) return std::nullopt;
  const Shape& part = editor[input].shape;
  const int64_t run = part.product(concat->axis, part.rank());
  return viewed(input, at.view.through({part.product(0, concat->axis), std::ssize(node->inputs), run}, {run, 0, 1}),
                at.scale);
}

std::optional<ViewedValue> trace_view(const Editor& editor, std::optional<ViewedValue> at,
                                      bool (*is_usable)(const Editor&, const ViewedValue&)) {
  std::optional<ViewedValue> earliest;
  // State may have changed by the time that the fused op runs.
  for (int count = 0; count < max_traced_nodes && at && !editor[at->id].is_state; ++count) {
    if (is_usable(editor, *at)) earliest = at;
    at = trace_one_node(editor, *at);
  }
  return earliest;
}

std::optional<ViewedValue> broadcast_operand(const Editor& editor, ValueId operand, const Shape& shape,
                                             const StridedView& view) {
  return viewed(operand, view.through(shape, broadcast_strides(editor[operand].shape, shape)), 1);
}

}  // namespace junco
