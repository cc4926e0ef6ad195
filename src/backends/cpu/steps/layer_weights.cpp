#include "backends/cpu/steps/layer_weights.h"

#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"

namespace junco::cpu {
namespace {

GemmElement element_of(StoredType stored) {
  if (stored == StoredType::float16) return {GemmElement::ieee_float, 16};
  if (stored == StoredType::bfloat16) return {GemmElement::bfloat, 16};
  return {GemmElement::signed_integer, bits_of(stored)};
}

/// Describes the scales and zero points of integers that `source` dequantises.
void add_blocks(const Fusion& layer, const Node& source, LayerWeights& weights) {
  const Decompress& op = *source.as<Decompress>();
  WeightMatrix& matrix = weights.matrix;
  matrix.block_scales = layer[source.inputs[1]].constant.get();
  matrix.scale_type = layer[source.inputs[1]].dtype();
  if (source.input(2) != no_value) matrix.zero_points = layer[source.inputs[2]].data<int32_t>();
  Compression& compression = weights.types.compression;
  compression.block = op.block_size;
  compression.scale_bits = matrix.scale_type == DType::float16 ? 16 : 32;
  compression.has_zero_points = matrix.zero_points != nullptr || matrix.is_unsigned;
  // Without an integer kernel, the activations stay floats, which is only more accurate.
  if (op.is_dynamic && compression.stored.bits < 8 && !compression.has_zero_points && op.block_size % min_block == 0)
    weights.types.weights = {DType::int8, {{1}, {0}}};
}

}  // namespace

std::optional<LayerWeights> find_layer_weights(const Fusion& layer) {
  if (!layer.is_absent_or_constant(2)) return std::nullopt;
  const auto* matmul = layer.node().as<MatMul>();
  const Value& value = layer.input(1);
  const int64_t row_length = matmul != nullptr ? value.shape.back() : value.shape.product(1, value.shape.rank());
  LayerWeights weights{GemmTypes::of(layer),
                       {layer.constant(1), row_length * element_size(value), matmul != nullptr && !matmul->transpose_b,
                        layer.constant(2)}};
  if (weights.matrix.data != nullptr) return weights;

  const Node* source = layer.producer(layer.node().inputs[1]);
  const Decompress* op = source != nullptr ? source->as<Decompress>() : nullptr;
  if (op == nullptr || weights.matrix.k_major || row_length * bits_of(op->stored) % 8 != 0) return std::nullopt;
  if (std::ranges::any_of(source->inputs, [&](ValueId id) { return id != no_value && !layer[id].constant; }))
    return std::nullopt;
  weights.types.compression.stored = element_of(op->stored);
  weights.matrix.data = layer[source->inputs[0]].constant.get();
  weights.matrix.pitch = row_length * bits_of(op->stored) / 8;
  weights.matrix.is_unsigned = op->stored == StoredType::uint4 || op->stored == StoredType::uint8;
  if (!value.type.is_float()) {
    const bool is_symmetric = value.dtype() == DType::int8 && value.type.quantization.zero_point() == 0;
    return is_symmetric && op->stored <= StoredType::int4 ? std::optional(weights) : std::nullopt;
  }
  if (matmul == nullptr) return std::nullopt;
  if (bits_of(op->stored) < 16) {
    if (row_length % op->block_size != 0) return std::nullopt;
    add_blocks(layer, *source, weights);
  }
  return weights;
}

}  // namespace junco::cpu
