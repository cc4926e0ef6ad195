#include <algorithm>
#include <numeric>

#include "graph/editor.h"
#include "graph/lazy_constant.h"
#include "graph/traits.h"
#include "ops/elementwise/binary.h"
#include "ops/nn/conv.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "passes/passes.h"

namespace junco {
namespace {

// A part whose largest tensor is no smaller than this keeps the kernels and the threads busy.
constexpr size_t min_part_bytes = size_t{128} * 1024;

template <typename... Ops>
bool is_any(const Node& node) {
  return ((node.as<Ops>() != nullptr) || ...);
}

/// For each value, its size as stored if it is the same in every run, and otherwise 0.
std::vector<size_t> find_fixed_bytes(const Graph& graph) {
  std::vector<size_t> sizes;
  sizes.reserve(graph.values.size());
  for (const Value& value : graph.values) sizes.push_back(value.constant ? std::max<size_t>(value.byte_size(), 1) : 0);
  for (const Node& node : graph.nodes) {
    if (node.as<LazyConstant>() != nullptr) sizes[node.output()] = sizes[node.inputs[0]];
  }
  return sizes;
}

/// Whether each batch item of the output depends only on the same item of the non-constant inputs.
bool is_batch_independent(const Node& node, const Graph& graph, const std::vector<size_t>& fixed_bytes) {
  const Shape& output = graph[node.output()].shape;
  const auto varies = [&](ValueId id) { return id != no_value && fixed_bytes[id] == 0; };
  if (node.as<Binary>() != nullptr) {
    return std::ranges::all_of(node.inputs, [&](ValueId id) {
      const Shape& shape = graph[id].shape;
      return (shape.rank() == output.rank() ? shape[0] : 1) == (varies(id) ? output[0] : 1);
    });
  }
  if (const auto* concat = node.as<Concat>()) return concat->axis > 0 && std::ranges::all_of(node.inputs, varies);
  if (std::any_of(node.inputs.begin() + 1, node.inputs.end(), varies)) return false;
  const Shape& input = graph[node.inputs[0]].shape;
  if (const auto* slice = node.as<Slice>()) return input[0] == output[0] && slice->step[0] == 1;
  if (const auto* transpose = node.as<Transpose>()) return transpose->order[0] == 0;
  if (const auto* reduce = node.as<Reduce>()) return reduce->first > 0;
  if (const auto* reduce = node.as<ArgReduce>()) return reduce->axis > 0;
  if (node.as<Pad>() != nullptr) return input[0] == output[0];
  if (node.as<MatMul>() != nullptr) return graph[node.inputs[1]].shape.rank() == 2;
  if (is_any<Softmax, LayerNorm>(node)) return input.rank() > 1;
  return is_any<Reshape, UnaryElementwise, Conv, Pool, Resize>(node);
}

/// The most parts that the batch can be cut into, or 1.
int64_t count_parts(const Graph& graph) {
  int64_t batch = 0;
  size_t largest = 0;
  const auto has_batch = [&](ValueId id) {
    const Value& value = graph[id];
    if (value.shape.rank() == 0 || value.constant || value.is_state || value.type.quantization.per_axis()) return false;
    batch = std::gcd(batch, value.shape[0]);
    largest = std::max(largest, value.byte_size());
    return batch > 1;
  };
  if (!std::ranges::all_of(graph.inputs, has_batch) || !std::ranges::all_of(graph.outputs, has_batch)) return 1;
  const std::vector<size_t> fixed_bytes = find_fixed_bytes(graph);
  const auto can_split = [&](const Node& node) {
    if (fixed_bytes[node.output()] > 0) return true;
    const auto is_state = [&](ValueId id) { return id != no_value && graph[id].is_state; };
    return std::ranges::all_of(node.outputs, has_batch) && std::ranges::none_of(node.inputs, is_state) &&
           is_batch_independent(node, graph, fixed_bytes);
  };
  if (!std::ranges::all_of(graph.nodes, can_split)) return 1;
  // Each part reads all the weights again, which must cost less than the cache misses of the whole batch.
  size_t weights = 0;
  size_t activations = 0;
  for (const Node& node : graph.nodes) {
    if (fixed_bytes[node.output()] > 0) continue;
    activations += graph[node.output()].byte_size();
    if (node.input(1) != no_value) weights += fixed_bytes[node.inputs[1]];
  }
  int64_t parts = std::min<int64_t>(
      batch, static_cast<int64_t>(std::min(largest / min_part_bytes, 4 * activations / (weights + 1))));
  while (parts > 1 && batch % parts != 0) --parts;
  return std::max<int64_t>(parts, 1);
}

}  // namespace

int64_t split_batch(Graph& graph) {
  const int64_t parts = count_parts(graph);
  if (parts == 1) return 1;
  std::vector<bool> done(graph.values.size());
  for (const ValueId id : graph.inputs) {
    if (!done[id]) graph[id].shape[0] /= parts;
    done[id] = true;
  }
  Editor::rewrite(graph, [&](Node node, Editor& editor) {
    if (node.as<LazyConstant>() != nullptr) return false;
    Shape shape = editor[node.output()].shape;
    shape[0] /= parts;
    if (node.as<Reshape>() != nullptr) node.op = std::make_shared<Reshape>(shape);
    if (const auto* slice = node.as<Slice>()) node.op = std::make_shared<Slice>(slice->along(0, 0, shape[0]));
    editor.emit(std::move(node));
    return true;
  });
  return parts;
}

}  // namespace junco
