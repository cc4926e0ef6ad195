#pragma once

// Follows an operand back through the nodes that only move or scale its elements, so that a fused op can do without
// them.

#include <optional>

#include "graph/editor.h"
#include "ops/strided_view.h"

namespace junco {

/// `scale` times the elements of the value `id` that `view` selects.
struct ViewedValue {
  ValueId id = no_value;
  StridedView view;
  double scale = 1;
};

/// Exporters write far shorter chains. The limit keeps a pass linear in the size of the graph.
constexpr int max_traced_nodes = 24;

/// The same numbers in an input of the node that writes `at.id`, if that is a reshape, a transpose, a slice, a
/// repetition or a product with a scalar.
std::optional<ViewedValue> trace_one_node(const Editor& editor, const ViewedValue& at);

/// The same numbers in the earliest value for which `is_usable` holds.
std::optional<ViewedValue> trace_view(const Editor& editor, std::optional<ViewedValue> at,
                                      bool (*is_usable)(const Editor&, const ViewedValue&));

/// The elements of `operand` that `view` selects once it has been broadcast to `shape`.
std::optional<ViewedValue> broadcast_operand(const Editor& editor, ValueId operand, const Shape& shape,
                                             const StridedView& view);

}  // namespace junco
