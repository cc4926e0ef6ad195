#include "quantize/prepare.h"

#include "base/fail.h"
#include "base/resource_budget.h"
#include "formats/tflite/export.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/unary.h"
#include "ops/lowering.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/shape/concat.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "ops/shape/transpose.h"
#include "passes/passes.h"

namespace junco::quantize {
namespace {

constexpr int deepest_search = 8;

/// A stretch of an axis that came from one operand of a `Concat`.
struct Segment {
  int64_t size = 0;
  bool is_sigmoid = false;

  friend bool operator==(const Segment&, const Segment&) = default;
};

/// The input axis that a `Reshape` or a `Transpose` turns into `axis`, whole; -1 if there is none.
int source_axis(const Graph& graph, const Node& node, int axis) {
  if (const auto* transpose = node.as<Transpose>()) return transpose->order[axis];
  if (node.as<Reshape>() == nullptr) return -1;
  const Shape& from = graph[node.inputs[0]].shape;
  const Shape& to = graph[node.output()].shape;
  for (int own = 0; own < from.rank(); ++own) {
    if (from[own] == to[axis] && from.product(0, own) == to.product(0, axis)) return own;
  }
  return -1;
}

/// Looks back through reshapes, transposes and concatenations along other axes.
std::vector<Segment> segments_of(const Editor& editor, const Node* node, ValueId id, int axis,
                                 int depth = deepest_search) {
  ResourceBudget::spend(1000);
  const auto of_input = [&](ValueId input, int along) {
    return segments_of(editor, editor.producer(input), input, along, depth - 1);
  };
  const Unary* unary = node != nullptr ? node->as<Unary>() : nullptr;
  std::vector<Segment> whole{{editor[id].shape[axis], unary != nullptr && unary->kind == UnaryKind::logistic}};
  if (node == nullptr || depth == 0) return whole;
  if (const int own = source_axis(editor.graph(), *node, axis); own >= 0) return of_input(node->inputs[0], own);
  const auto* concat = node->as<Concat>();
  if (concat == nullptr) return whole;
  std::vector<Segment> segments;
  for (const ValueId input : node->inputs) {
    const std::vector<Segment> own = of_input(input, axis);
    if (concat->axis != axis && !segments.empty() && own != segments) return whole;
    if (concat->axis == axis || segments.empty()) segments.insert(segments.end(), own.begin(), own.end());
  }
  return segments;
}

/// Emits what computes a part of `id` from the operands that it was joined from.
ValueId emit_part(Editor& editor, ValueId id, int axis, int64_t first, int64_t size, int depth = deepest_search) {
  Shape shape = editor[id].shape;
  if (size == shape[axis]) return id;
  const Node* node = depth > 0 ? editor.producer(id) : nullptr;
  if (const int own = node != nullptr ? source_axis(editor.graph(), *node, axis) : -1; own >= 0) {
    const ValueId part = emit_part(editor, node->inputs[0], own, first, size, depth - 1);
    shape[axis] = size;
    return node->as<Transpose>() != nullptr ? editor.emit(*node->as<Transpose>(), {part})
                                            : reshaped(editor, part, shape);
  }
  const Concat* concat = node != nullptr ? node->as<Concat>() : nullptr;
  if (concat == nullptr) return editor.emit(Slice(shape).along(axis, first, size), {id});
  std::vector<ValueId> parts;
  for (int64_t start = 0; const ValueId input : node->inputs) {
    const int64_t length = editor[input].shape[axis];
    const int64_t begin = std::max<int64_t>(first - start, 0);
    const int64_t end = std::min(first + size - start, length);
    if (begin < end) parts.push_back(emit_part(editor, input, axis, begin, end - begin, depth - 1));
    if (concat->axis == axis) start += length;
  }
  return parts.size() == 1 ? parts[0] : editor.emit(*concat, parts);
}

/// A YOLO head joins box logits and class logits only to split them again.
bool slice_before_joining(const Node& node, Editor& editor) {
  const auto* slice = node.as<Slice>();
  const ValueId whole = node.input(0);
  for (int axis = 0; slice != nullptr && axis < slice->shape.rank(); ++axis) {
    if (slice->shape[axis] == editor[whole].shape[axis] || !slice->cuts_only(axis, editor[whole].shape)) continue;
    std::set<int64_t> edges{0};
    for (const Segment& segment : segments_of(editor, editor.producer(whole), whole, axis))
      edges.insert(*edges.rbegin() + segment.size);
    if (edges.contains(slice->begin[axis]) && edges.contains(slice->begin[axis] + slice->shape[axis]))
      return replace_with_reshape(node, editor, emit_part(editor, whole, axis, slice->begin[axis], slice->shape[axis]));
  }
  return false;
}

/// The sizes of a table's boxes, scores and any further columns. Empty unless it looks like a detector's.
std::vector<int64_t> table_parts(const std::vector<Segment>& segments) {
  constexpr int64_t box_columns = 4;
  constexpr size_t most_parts = 4;
  std::vector<Segment> parts;
  for (const Segment& segment : segments) {
    const bool continues = !parts.empty() && parts.back().is_sigmoid == segment.is_sigmoid &&
                           (segment.is_sigmoid || (parts.size() == 1 && parts[0].size < box_columns));
    (continues ? parts.back() : parts.emplace_back(Segment{0, segment.is_sigmoid})).size += segment.size;
  }
  const bool is_mixed = std::ranges::count(parts, true, &Segment::is_sigmoid) > 0;
  std::vector<int64_t> sizes;
  if (parts.size() < 2 || parts.size() > most_parts || (!is_mixed && parts[0].size != box_columns)) return sizes;
  for (const Segment& part : parts) sizes.push_back(part.size);
  return sizes;
}

struct Table {
  int axis = 0;
  std::vector<int64_t> parts;
};

std::map<size_t, Table> find_tables(Graph& graph) {
  std::map<size_t, Table> tables;
  Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
    for (size_t position = 0; position < graph.outputs.size(); ++position) {
      const ValueId id = graph.outputs[position];
      if (node.outputs != std::vector{id} || editor[id].shape.rank() != 3 || !editor[id].type.is_float()) continue;
      const int axis = editor[id].shape[1] < editor[id].shape[2] ? 1 : 2;
      if (std::vector<int64_t> parts = table_parts(segments_of(editor, &node, id, axis)); !parts.empty())
        tables[position] = {axis, std::move(parts)};
    }
    return false;
  });
  return tables;
}

/// The first part takes the table's position, and the others go last, so that metadata still finds the other outputs.
void split_output(EntryPoint& entry, size_t position, const Table& table) {
  Graph& graph = entry.graph;
  const ValueId whole = graph.outputs[position];
  const auto part_name = [&](const std::string& name, size_t index) {
    return text("{}/axis{}_part{}", name, table.axis, index);
  };
  const std::string name = entry.names.outputs[position];
  std::vector<size_t> positions;
  for (int64_t first = 0; const int64_t size : table.parts) {
    const Slice slice = Slice(graph[whole].shape).along(table.axis, std::exchange(first, first + size), size);
    const size_t own = positions.emplace_back(positions.empty() ? position : graph.outputs.size());
    graph.outputs.resize(std::max(graph.outputs.size(), own + 1));
    entry.names.outputs.resize(graph.outputs.size());
    graph.outputs[own] = GraphBuilder(graph, {.name = "output"}).emit(slice, {whole});
    graph[graph.outputs[own]].shape = slice.shape;
    entry.names.outputs[own] = part_name(name, positions.size() - 1);
  }
  for (GraphNames::Signature& signature : entry.names.signatures) {
    for (const auto& [key, own] : PortNames(signature.outputs)) {
      if (own != position) continue;
      signature.outputs.erase(key);
      for (size_t index = 0; index < positions.size(); ++index)
        signature.outputs[part_name(key, index)] = positions[index];
    }
  }
}

/// Dequantises the weights of a model with dynamic-range quantisation, and replaces ops that lack an int8 kernel.
bool use_plain_ops(const Node& node, Editor& editor) {
  const auto is_float = [&](size_t position) {
    return node.input(position) != no_value && editor[node.inputs[position]].type.is_float();
  };
  if (!is_float(0)) return false;
  const TensorExpr x{&editor, node.inputs[0]};
  const bool is_layer =
      node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr || node.as<TransposeConv>() != nullptr;
  if (is_layer && !is_float(1)) {
    Node changed = node;
    changed.inputs[1] = editor.emit(Convert(), {node.inputs[1]}, DType::float32);
    editor.emit(changed);
    return true;
  }
  const Binary multiply(BinaryKind::multiply);
  if (const auto* unary = node.as<Unary>();
      unary != nullptr && (unary->kind == UnaryKind::square || unary->kind == UnaryKind::negate))
    return replace_with(node, editor, multiply, {x.id, unary->kind == UnaryKind::square ? x.id : x.scalar(-1).id});
  if (const auto* binary = node.as<Binary>();
      binary != nullptr && binary->kind == BinaryKind::divide && editor[node.inputs[1]].constant)
    return replace_with(node, editor, multiply, {x.id, (x.scalar(1) / TensorExpr{&editor, node.inputs[1]}).id});
  return false;
}

}  // namespace

std::set<ValueId> prepare(EntryPoint& entry, bool join_outputs) {
  Graph& graph = entry.graph;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs)
      require_support(!graph[id].type.is_quantized(), "it is quantised already; start from the float model");
  }
  Editor::rewrite(graph, use_plain_ops);
  tflite::legalize(graph);
  Editor::rewrite(graph, use_plain_ops);
  const std::map<size_t, Table> tables = find_tables(graph);
  const GraphNames names = entry.names;
  std::vector<ValueId> outputs = graph.outputs;
  for (const auto& [position, table] : tables) split_output(entry, position, table);
  Editor::rewrite(graph, slice_before_joining);
  simplify(graph);
  tflite::legalize(graph);
  std::set<ValueId> joins;
  if (!join_outputs) return joins;
  auto next = graph.outputs.begin() + std::ssize(outputs);
  std::copy(graph.outputs.begin(), next, outputs.begin());
  for (const auto& [position, table] : tables) {
    std::vector parts{outputs[position]};
    Shape shape = graph[parts[0]].shape;
    for (const int64_t size : std::span(table.parts).subspan(1)) {
      parts.push_back(*next++);
      shape[table.axis] += size;
    }
    outputs[position] = GraphBuilder(graph, {.name = "CONCATENATION"}).emit(Concat(table.axis), parts);
    graph[outputs[position]].shape = shape;
    joins.insert(outputs[position]);
  }
  graph.outputs = outputs;
  entry.names = names;
  return joins;
}

}  // namespace junco::quantize
