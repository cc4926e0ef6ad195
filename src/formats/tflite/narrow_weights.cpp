#include "formats/tflite/narrow_weights.h"

#include <unordered_map>

#include "base/fail.h"
#include "base/resource_budget.h"
#include "ops/elements.h"

namespace junco::tflite {

Node CompressedTensor::add_to(Graph& graph, ValueId output) const {
  Node node{std::make_shared<Decompress>(op), {}, {output}};
  for (const Value& input : inputs) node.inputs.push_back(graph.add(input));
  return node;
}

Value CompressedTensor::expanded(const ElementType& type) const {
  Graph graph;
  const Node node = add_to(graph, graph.add({type, op.shape}));
  return compute_constant(graph, node);
}

std::optional<StoredType> packed_type(fb::TensorType type) {
  if (type == fb::TensorType::INT2) return StoredType::int2;
  if (type == fb::TensorType::INT4) return StoredType::int4;
  return type == fb::TensorType::UINT4 ? std::optional(StoredType::uint4) : std::nullopt;
}

int64_t block_size_of(const fb::BlockwiseQuantization& blocks, const Shape& weights) {
  int64_t size = blocks.block_size();
  if (const std::vector<int64_t> shape = copy_of<int64_t>(blocks.block_shape()); !shape.empty()) {
    if (std::ssize(shape) != weights.rank() || std::count(shape.begin(), shape.end() - 1, 1) != weights.rank() - 1)
      return 0;
    size = shape.back();
  }
  return weights.rank() > 0 && size > 0 && weights.back() % size == 0 ? size : 0;
}

bool is_per_block(const Value& parameters, Shape weights, int64_t block_size) {
  weights[weights.rank() - 1] /= block_size;
  return parameters.constant && (parameters.shape == weights || parameters.shape == Shape{weights.elements()});
}

Value checked_zero_points(const Value& stored) {
  const int64_t count = stored.shape.elements();
  ResourceBudget::spend(static_cast<double>(count * sizeof(double)));
  const Buffer<double> numbers(count);
  cast_numbers(stored.dtype(), stored.constant.get(), DType::float64, numbers.data(), count);
  for (const double zero_point : std::span(numbers.data(), count))
    require(zero_point >= INT8_MIN && zero_point <= UINT8_MAX, "its zero point, {}, is out of range", zero_point);
  if (stored.dtype() == DType::int32) return {{DType::int32}, stored.shape, stored.constant};
  return constant_of({DType::int32}, stored.shape, numbers.data());
}

void attribute_to_readers(Graph& graph, size_t count) {
  if (count == 0) return;
  std::unordered_map<ValueId, Node*> unread;
  for (Node& node : std::span(graph.nodes).first(count)) unread.emplace(node.output(), &node);
  for (const Node& reader : std::span(graph.nodes).subspan(count)) {
    for (const ValueId id : reader.inputs) {
      if (const auto found = unread.extract(id)) found.mapped()->origin = reader.origin;
    }
  }
  for (const auto& [id, node] : unread) {
    graph[id] = compute_constant(graph, *node);
    node->op = nullptr;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
}

}  // namespace junco::tflite
