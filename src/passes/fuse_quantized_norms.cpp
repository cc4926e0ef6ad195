// Exporters order a quantised norm's ops in many ways. So this looks for no formula, but for any group of nodes that
// computes each row of its one output from statistics of the same row of its one input.

#include <map>

#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/table_lookup.h"
#include "ops/elementwise/unary.h"
#include "ops/lowering.h"
#include "ops/reduce/quantized_norm.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/reshape.h"
#include "passes/passes.h"

namespace junco {
namespace {

bool reduces_quantized_rows(const Node& node, const Value& input) {
  const auto* reduce = node.as<Reduce>();
  return reduce != nullptr && reduce->kind != ReduceKind::product && is_real(input.type) && !input.type.is_float() &&
         input.shape.product(reduce->first, reduce->last) == input.shape.back() && reduce->last == input.shape.rank();
}

/// Grows a group backwards from its last node.
class NormFinder {
 public:
  NormFinder(const Editor& editor, const Node& root)
      : editor_(editor), root_(root), shape_(editor[root.output()].shape) {}

  /// The group's input, or `no_value` if `root` ends no norm.
  ValueId find_input() {
    constexpr int max_nodes = 24;
    if (shape_.elements() == 0 || shape_.back() < 2 || shape_.back() > QuantizedNorm::max_columns) return no_value;
    const Node* node = is_row_op(root_) ? &root_ : nullptr;
    bool has_statistics = false;
    for (int count = 0; node != nullptr && count < max_nodes; ++count, node = next_node()) {
      uses_.erase(node->output());
      for (const ValueId id : node->inputs) {
        if (!editor_[id].constant) ++uses_[id];
      }
      has_statistics |= node->as<Reduce>() != nullptr;
      if (!has_statistics || uses_.size() != 1) continue;
      // A norm reads its input at least twice: to measure it, and to scale it.
      if (const auto& [id, uses] = *uses_.begin(); uses > 1 && is_full(id)) return id;
    }
    return no_value;
  }

 private:
  bool is_full(ValueId id) const {
    return editor_[id].shape.elements() == shape_.elements() && editor_[id].shape.back() == shape_.back();
  }

  bool is_statistic(ValueId id) const { return editor_[id].shape.elements() == shape_.elements() / shape_.back(); }

  /// Whether a node that writes `output` reads `id` row by row.
  bool is_aligned(ValueId id, ValueId output) const {
    const Value& value = editor_[id];
    if (!is_real(value.type) || value.is_state) return false;
    if (value.constant) {
      return value.shape.elements() == 1 ||
             (is_full(output) && value.shape.elements() == shape_.back() && value.shape.back() == shape_.back());
    }
    return is_full(output) ? is_full(id) || (is_statistic(id) && value.shape.back() == 1) : is_statistic(id);
  }

  bool is_row_op(const Node& node) const {
    const auto* binary = node.as<Binary>();
    const bool is_elementwise = (binary != nullptr && binary->kind <= BinaryKind::squared_difference) ||
                                node.as<Unary>() != nullptr || node.as<TableLookup>() != nullptr ||
                                node.as<Convert>() != nullptr || node.as<Reshape>() != nullptr;
    if (!is_elementwise && node.as<Reduce>() == nullptr) return false;
    const ValueId output = node.output();
    const Value& first = editor_[node.inputs[0]];
    if (!is_real(editor_[output].type) || !(is_full(output) || is_statistic(output))) return false;
    if (!is_elementwise) return is_full(node.inputs[0]) && reduces_quantized_rows(node, first);
    if (node.as<Convert>() != nullptr && first.type.is_float() && editor_[output].type.is_float()) return false;
    return std::ranges::all_of(node.inputs, [&](ValueId id) { return is_aligned(id, output); });
  }

  /// A node whose result only the group reads, or null.
  const Node* next_node() const {
    for (const auto& [id, count] : uses_) {
      const Node* node = editor_.producer(id);
      if (node != nullptr && count == editor_.uses(id) && is_row_op(*node)) return node;
    }
    return nullptr;
  }

  const Editor& editor_;
  const Node& root_;
  Shape shape_;
  std::map<ValueId, int> uses_;  // How often the group reads each value that it does not compute.
};

bool fuse_quantized_norm(const Node& node, Editor& editor) {
  const ValueId input = node.as<Binary>() != nullptr ? NormFinder(editor, node).find_input() : no_value;
  if (input == no_value) return false;
  QuantizedNorm norm;
  norm.decomposition = extract_subgraph(editor, node, {input});
  return replace_with(node, editor, std::move(norm), {input});
}

}  // namespace

void fuse_quantized_norms(Graph& graph) {
  const auto is_candidate = [&](const Node& node) {
    return node.as<Reduce>() != nullptr && reduces_quantized_rows(node, graph[node.inputs[0]]);
  };
  if (std::ranges::any_of(graph.nodes, is_candidate)) Editor::rewrite(graph, fuse_quantized_norm);
}

}  // namespace junco
