#include <bit>
#include <cmath>

#include "formats/tflite/builtins.h"
#include "formats/tflite/export.h"
#include "formats/tflite/int8_weights.h"
#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/elementwise/convert.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/shape/gather.h"

namespace junco::tflite {
namespace {

/// Compressing smaller tensors would cost accuracy and save next to nothing.
constexpr int64_t min_elements = 1024;
constexpr float largest_float16 = 65504;

/// The scale for which a block's int4 values are nearest to it. XNNPACK keeps only a scale's first 8 bits.
float block_scale(std::span<const float> block) {
  constexpr float smallest_float16 = 0x1p-14f;
  const auto [low, high] = std::ranges::minmax(block);
  std::pair<float, float> best(INFINITY, 1);
  for (int percent = 100; percent >= 70; percent -= 5) {
    const float exact = std::max(low / -8, high / 7) * static_cast<float>(percent) / 100;
    const auto scale = std::bit_cast<float>(std::bit_cast<uint32_t>(std::max(exact, smallest_float16)) & 0xffff0000);
    float error = 0;
    for (const float x : block) {
      const float difference = x - scale * static_cast<float>(round_and_clamp(x / scale, 0, {-8, 7}));
      error += difference * difference;
    }
    best = std::min(best, std::pair(error, scale));
  }
  return best.second;
}

/// Adds a `Decompress` of int4 blocks, and returns its output.
ValueId add_int4_blocks(Editor& editor, const Value& weights, int64_t block_size) {
  const int64_t count = weights.shape.elements();
  const Buffer<uint8_t> packed(count / 2);
  std::vector<float> scales;
  for (int64_t first = 0; first < count; first += block_size) {
    const float scale =
        scales.emplace_back(block_scale({weights.data<float>() + first, static_cast<size_t>(block_size)}));
    const auto nibble = [&](int64_t at) {
      return round_and_clamp(weights.data<float>()[at] / scale, 0, {-8, 7}) & 0xf;
    };
    for (int64_t at = first; at < first + block_size; at += 2)
      packed[at / 2] = static_cast<uint8_t>(nibble(at) | nibble(at + 1) << 4);
  }
  Decompress op(StoredType::int4, weights.shape);
  op.block_size = block_size;
  const std::vector inputs{editor.add_value({{DType::uint8}, {count / 2}, packed.bytes()}),
                           editor.add_value(constant_of(
                               {DType::float16}, {weights.shape[0], weights.shape[1] / block_size}, scales.data()))};
  const ValueId output = editor.add_value({weights.type, weights.shape});
  editor.add_unresolved({std::make_shared<Decompress>(op), inputs, {output}});
  return output;
}

/// Which input holds a node's weights, and their channel axis.
struct Weights {
  size_t position = 1;
  int axis = 0;
  bool has_hybrid_kernel = false;  ///< Whether XNNPACK runs the op on int8 weights and float activations.
};

std::optional<Weights> weights_of(const Node& node, const Graph& graph) {
  if (const auto* conv = node.as<Conv>()) {
    if (conv->depthwise) return Weights{.axis = 3};
    return Weights{.has_hybrid_kernel = graph[node.inputs[0]].shape.back() == graph[node.inputs[1]].shape.back()};
  }
  if (node.as<MatMul>() != nullptr) return Weights{.has_hybrid_kernel = is_fully_connected(graph, node)};
  if (node.as<TransposeConv>() != nullptr) return Weights{};
  if (node.as<Gather>() != nullptr) return Weights{.position = 0};
  return {};
}

bool can_hold(DType dtype, const Value& weights) {
  const float limit = dtype == DType::float16 ? largest_float16 : std::numeric_limits<float>::max();
  return std::ranges::all_of(std::span(weights.data<float>(), weights.shape.elements()),
                             [&](float x) { return std::abs(x) <= limit; });
}

}  // namespace

void compress_weights(Graph& graph, WeightFormat format) {
  const DType dtype = format.dtype;
  Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
    const std::optional<Weights> found = weights_of(node, editor.graph());
    if (!found) return false;
    const Value weights = editor[node.inputs[found->position]];
    if (!weights.constant || !weights.type.is_float() || weights.shape.elements() < min_elements ||
        weights.shape.rank() < 2 || !can_hold(dtype, weights)) {
      return false;
    }
    const bool has_blocks = format.int4_block != 0 && node.as<MatMul>() != nullptr && found->has_hybrid_kernel &&
                            weights.shape[1] % format.int4_block == 0 && can_hold(DType::float16, weights);
    if (!has_blocks && dtype == DType::float32) return false;
    ValueId id = has_blocks ? add_int4_blocks(editor, weights, format.int4_block)
                            : editor.add_value(dtype == DType::int8
                                                   ? as_int8(weights, found->axis)
                                                   : constant_of({dtype}, weights.shape, weights.data<float>()));
    if (!has_blocks && (dtype != DType::int8 || !found->has_hybrid_kernel)) {
      const ValueId stored = std::exchange(id, editor.add_value({weights.type, weights.shape}));
      editor.add_unresolved({std::make_shared<Convert>(), {stored}, {id}, node.origin});
    }
    Node changed = node;
    changed.inputs[found->position] = id;
    editor.add_unresolved(std::move(changed));
    return true;
  });
}

}  // namespace junco::tflite
