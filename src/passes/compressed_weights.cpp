#include "passes/compressed_weights.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/convert.h"
#include "ops/lowering.h"
#include "ops/nn/conv.h"
#include "ops/nn/decompress.h"
#include "ops/nn/embedding_lookup.h"
#include "ops/nn/matmul.h"
#include "ops/shape/gather.h"
#include "ops/shape/reshape.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// Smaller weights fit the cache as float32, and passes can then fold arithmetic into them.
constexpr int64_t min_dequantized_elements = int64_t{32} * 1024;

/// `lower_convs` may widen a convolution with no more output channels than this.
constexpr int64_t max_narrow_channels = 16;

bool has_zero_points(const Quantization& quantization) {
  return std::ranges::any_of(quantization.zero_points, std::identity());
}

bool is_table_lookup(const Node& reader, size_t position) {
  if (const auto* gather = reader.as<Gather>()) return position == 0 && gather->axis == 0 && gather->batch_axes == 0;
  return position == 1 && reader.as<EmbeddingLookup>() != nullptr;
}

/// Whether the node is, or will be resolved to, a product with the transpose of input 1.
bool is_dense_layer(const Node& node) {
  if (const auto* layer = node.as<FullyConnected>()) return !layer->shuffled;
  if (const auto* product = node.as<MatMul>()) return product->transpose_b;
  return node.as<BatchMatMul>() != nullptr && node.as<BatchMatMul>()->transpose_b;
}

/// Whether the CPU has a kernel that reads input `position` of `reader`, which `op` writes, as it is stored.
bool reads_as_stored(const Graph& graph, const Node& reader, size_t position, const Decompress& op) {
  if (op.shape.rank() < 2) return false;
  const int64_t row_length = op.shape.product(1, op.shape.rank());
  if (op.block_size > 0 && row_length % op.block_size != 0) return false;
  if (is_table_lookup(reader, position)) return true;
  if (position != 1 || reader.inputs[0] == no_value) return false;
  const Value& input = graph[reader.inputs[0]];
  const ElementType& weights = graph[reader.inputs[1]].type;
  if (row_length * bits_of(op.stored) % 8 != 0) return false;
  if (weights.is_float()) return op.shape.rank() == 2 && input.type.is_float() && is_dense_layer(reader);
  if (weights.dtype != DType::int8 || weights.quantization.empty() || has_zero_points(weights.quantization) ||
      !(input.type.is_float() || input.type.is_quantized())) {
    return false;
  }
  if (const auto* conv = reader.as<Conv>())
    return !conv->depthwise && op.shape.back() == input.shape.back() && op.shape[0] > max_narrow_channels;
  return op.shape.rank() == 2 && is_dense_layer(reader);
}

/// For each value, the node that writes it if that is a `Decompress`.
std::vector<Node*> find_decompressors(Graph& graph) {
  std::vector<Node*> nodes(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.as<Decompress>() != nullptr) nodes[node.output()] = &node;
  }
  return nodes;
}

/// The op that does the work of a `Convert` or `Cast` of weights to float32, and of `source` if that writes them.
std::optional<Decompress> as_decompress(const Graph& graph, const Node& node, const Node* source) {
  const Value& weights = graph[node.inputs[0]];
  if ((!weights.constant && source == nullptr) || !graph[node.output()].type.is_float() ||
      weights.shape.elements() < min_dequantized_elements) {
    return std::nullopt;
  }
  if (is_half(weights.dtype()))
    return Decompress(weights.dtype() == DType::float16 ? StoredType::float16 : StoredType::bfloat16, weights.shape);
  if (node.as<Convert>() == nullptr) return std::nullopt;
  Decompress op(weights.dtype() == DType::int8 ? StoredType::int8 : StoredType::uint8, weights.shape);
  if (source != nullptr) op = *source->as<Decompress>();
  op.is_dynamic = false;
  if (source != nullptr && weights.type.is_float()) return op;
  const Quantization& quantization = weights.type.quantization;
  if (!weights.type.is_byte() || quantization.empty() ||
      (quantization.per_axis() && (quantization.axis != 0 || std::ssize(quantization.scales) != weights.shape[0]))) {
    return std::nullopt;
  }
  op.block_size = weights.shape.elements() / weights.shape[0];
  return op;
}

/// Appends a scale for each row of `weights` to `inputs`, and a zero point for each unless all are 0.
void add_row_parameters(Graph& graph, const Value& weights, std::vector<ValueId>& inputs) {
  GraphBuilder builder(graph);
  const Quantization& quantization = weights.type.quantization;
  const Shape rows{weights.shape[0]};
  inputs.push_back(computed_constant<float>(builder, rows, [&](int64_t row) { return quantization.scale(row); }));
  if (!has_zero_points(quantization)) return;
  inputs.push_back(
      computed_constant<int32_t>(builder, rows, [&](int64_t row) { return quantization.zero_point(row); }));
}

bool is_conversion(const Node& node) {
  return node.inputs.size() == 1 && node.inputs[0] != no_value &&
         (node.as<Convert>() != nullptr || node.as<Cast>() != nullptr);
}

/// Whether the node reshapes float32 numbers, and a constant spells out the shape that its output declares.
bool is_fixed_reshape(const Graph& graph, const Node& node) {
  if (node.inputs.size() != 2 || node.inputs[0] == no_value || node.inputs[1] == no_value) return false;
  const Value& sizes = graph[node.inputs[1]];
  const Value& output = graph[node.output()];
  return sizes.constant && sizes.dtype() == DType::int32 && sizes.shape == Shape{output.shape.rank()} &&
         std::equal(output.shape.begin(), output.shape.end(), sizes.data<int32_t>()) && output.type.is_float() &&
         node.as<ReshapeTo>() != nullptr;
}

/// Turns each conversion of large weights to float32 into a `Decompress`, if one of its readers can make use of that.
/// It takes in a reshape that follows, since TorchAO exports blocks as the rows of a narrow matrix.
void absorb_conversions(Graph& graph) {
  std::vector<Node*> writers(graph.values.size());
  for (Node& reader : graph.nodes) {
    for (size_t position = 0; position < std::min<size_t>(reader.inputs.size(), 2); ++position) {
      const ValueId id = reader.inputs[position];
      Node* last = id == no_value ? nullptr : writers[id];
      Node* conversion = last != nullptr && is_fixed_reshape(graph, *last) ? writers[last->inputs[0]] : last;
      if (conversion == nullptr || !is_conversion(*conversion)) continue;
      const Node* source = writers[conversion->inputs[0]];
      if (source != nullptr && source->as<Decompress>() == nullptr) continue;
      const std::optional<Decompress> op = as_decompress(graph, *conversion, source);
      if (!op) continue;
      Decompress shaped = *op;
      if (last != conversion) shaped.shape = graph[id].shape;
      if (shaped.shape.elements() != op->shape.elements() || !reads_as_stored(graph, reader, position, shaped))
        continue;
      const Value weights = graph[conversion->inputs[0]];
      std::vector<ValueId> inputs = source != nullptr ? source->inputs : conversion->inputs;
      if (weights.type.is_byte()) add_row_parameters(graph, weights, inputs);
      const auto replace = [&](Node& node, const Decompress& with) {
        node.op = std::make_shared<Decompress>(with);
        node.inputs = inputs;
        graph[node.output()].shape = with.shape;
      };
      replace(*conversion, *op);
      replace(*last, shaped);
    }
    if (reader.outputs.size() == 1) writers[reader.output()] = &reader;
  }
}

/// Leaves each `Decompress` only with the readers that `accepts`. For all other uses its output becomes a constant, and
/// the node writes a new value. Returns whether there were any such uses.
bool expand_for_other_readers(Graph& graph, decltype(reads_as_stored) accepts) {
  const std::vector<Node*> sources = find_decompressors(graph);
  std::vector<int> other_uses = count_uses(graph);
  std::vector<ValueId*> accepted;
  for (Node& reader : graph.nodes) {
    for (size_t position = 0; position < reader.inputs.size(); ++position) {
      ValueId& id = reader.inputs[position];
      if (id == no_value || sources[id] == nullptr) continue;
      if (!accepts(graph, reader, position, *sources[id]->as<Decompress>())) continue;
      --other_uses[id];
      accepted.push_back(&id);
    }
  }
  bool has_expanded = false;
  for (ValueId id = 0; id < std::ssize(sources); ++id) {
    Node* source = sources[id];
    if (source == nullptr || other_uses[id] == 0) continue;
    Value expanded =
        with_context([&] { return source->origin.to_string(); }, [&] { return compute_constant(graph, *source); });
    source->outputs = {graph.add(graph[id])};
    graph[id] = std::move(expanded);
    has_expanded = true;
  }
  for (ValueId* id : accepted) *id = sources[*id]->output();
  return has_expanded;
}

void set_lazy(Graph& graph, bool is_lazy) {
  for (Node& node : graph.nodes) {
    if (node.as<Decompress>() == nullptr) continue;
    const auto op = std::make_shared<Decompress>(*node.as<Decompress>());
    op->is_lazy = is_lazy;
    node.op = op;
  }
}

}  // namespace

void keep_weights_compressed(Graph& graph) {
  absorb_conversions(graph);
  expand_for_other_readers(graph, reads_as_stored);
  set_lazy(graph, true);
}

void expand_unread_weights(Graph& graph) {
  // Whether a bias is constant is known only now.
  const auto accepts = [](const Graph& resolved, const Node& reader, size_t position, const Decompress& op) {
    return reads_as_stored(resolved, reader, position, op) &&
           (reader.input(2) == no_value || resolved[reader.inputs[2]].constant);
  };
  // Any rewrite removes the nodes that have lost their readers.
  if (expand_for_other_readers(graph, accepts)) Editor::rewrite(graph, [](const Node&, Editor&) { return false; });
}

void fold_all_but_weights(Graph& graph) {
  keep_weights_compressed(graph);
  fold_constants(graph);
  set_lazy(graph, false);
}

}  // namespace junco
