// Folds per-channel constant arithmetic into a layer's weights and bias. Batch normalisation, however it was exported,
// is a chain of such ops.

#include <cmath>

#include "base/resource_budget.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing.h"
#include "ops/lowering.h"
#include "ops/nn/conv.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/shape/reshape.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// The convolution or product of floats with constant weights whose result is read only as `id`, perhaps reshaped.
const Node* find_linear_layer(ValueId id, const Editor& editor) {
  while (editor.uses(id) == 1 && editor.producer<Reshape>(id) != nullptr) id = editor.producer(id)->inputs[0];
  const Node* layer = editor.producer(id);
  if (layer == nullptr || editor.uses(id) != 1 || !editor[id].type.is_float()) return nullptr;
  if (layer->as<Conv>() == nullptr && layer->as<TransposeConv>() == nullptr && layer->as<MatMul>() == nullptr)
    return nullptr;
  const auto is_constant = [&](ValueId operand) {
    return editor[operand].constant || editor.producer<Decompress>(operand) != nullptr;
  };
  const ValueId bias = layer->input(2);
  const bool has_float_bias = bias == no_value || (is_constant(bias) && editor[bias].type.is_float());
  return editor[layer->inputs[0]].type.is_float() && is_constant(layer->inputs[1]) && has_float_bias ? layer : nullptr;
}

/// `constant` as a vector of `channels`, if it broadcasts over shape `whole` as one value for each channel.
std::optional<Value> per_channel(const Value& constant, const Shape& whole, int64_t channels) {
  Shape period = whole;
  for (int axis = 0; axis < whole.rank() && period.elements() > channels; ++axis) period[axis] = 1;
  if (constant.shape.elements() == 1) period = {channels};
  const Shape from = constant.shape.elements() == 1 ? Shape() : constant.shape;
  if (period.elements() != channels || broadcast(from, period) != period) return std::nullopt;
  const Buffer<float> numbers(channels);
  copy_broadcast(constant.constant.get(), from, numbers.data(), period, sizeof(float));
  return Value{{}, {channels}, numbers.bytes()};
}

/// The shape in which a vector of output channels broadcasts against a layer's weights.
Shape channels_of_weights(const Node& layer, int64_t channels) {
  if (const auto* product = layer.as<MatMul>()) return product->transpose_b ? Shape{channels, 1} : Shape{channels};
  const auto* conv = layer.as<Conv>();
  return conv != nullptr && conv->depthwise ? Shape{channels} : Shape{channels, 1, 1, 1};
}

/// Whether these can be folded into weights safely. Huge factors make infinite weights, whose sum could be NaN.
bool are_safe_factors(const Value& factors) {
  return std::ranges::all_of(std::span(factors.data<float>(), factors.shape.elements()),
                             [](float factor) { return std::abs(factor) < 1e12f; });
}

ValueId scale_weights(Editor& editor, ValueId id, const Value& factors, const Shape& broadcast_shape) {
  const Value weights = editor[id];
  const int64_t run = weights.shape.product(weights.shape.rank() - broadcast_shape.rank() + 1, weights.shape.rank());
  const int64_t channels = broadcast_shape[0];
  ResourceBudget::spend(static_cast<double>(weights.byte_size()));
  const Buffer<float> results(weights.shape.elements());
  const auto* from = weights.data<float>();
  const auto* factor = factors.data<float>();
  for (int64_t first = 0; first < weights.shape.elements(); first += channels * run) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t start = first + channel * run;
      std::transform(from + start, from + start + run, &results[start],
                     [by = factor[channel]](float weight) { return weight * by; });
    }
  }
  return editor.add_value({{}, weights.shape, results.bytes()});
}

/// Emits `last`, and reshapes its result to `output` if their shapes differ.
void emit_and_reshape(Node last, ValueId output, Editor& editor) {
  const Shape shape = editor[output].shape;
  const bool reshapes = editor[last.output()].shape != shape;
  last.outputs = {reshapes ? editor.add_value({}) : output};
  editor.emit(last);
  if (reshapes) editor.emit_to(output, Reshape(shape), last.outputs);
}

bool fold_arithmetic(const Node& node, BinaryKind kind, Editor& editor) {
  const bool commutes = kind == BinaryKind::add || kind == BinaryKind::multiply;
  if (!commutes && kind != BinaryKind::subtract && kind != BinaryKind::divide) return false;
  const size_t side = commutes && editor[node.inputs[0]].constant ? 1 : 0;
  const Node* found = find_linear_layer(node.inputs[side], editor);
  const Shape whole = editor[node.output()].shape;
  if (found == nullptr || !editor[node.inputs[1 - side]].constant || editor[node.inputs[side]].shape != whole)
    return false;
  Node layer = *found;
  const int64_t channels = editor[layer.output()].shape.back();
  std::optional<Value> numbers = per_channel(editor[node.inputs[1 - side]], whole, channels);
  if (!numbers) return false;

  layer.inputs.resize(3, no_value);
  if (kind == BinaryKind::multiply || kind == BinaryKind::divide) {
    // Compressed and quantised weights stay as they are.
    if (!editor[layer.inputs[1]].constant || !editor[layer.inputs[1]].type.is_float()) return false;
    if (kind == BinaryKind::divide) {
      const ValueId one = scalar_constant(editor, 1, DType::float32);
      numbers = editor[emit_binary(editor, kind, one, editor.add_value(*numbers))];
    }
    if (!are_safe_factors(*numbers)) return false;
    layer.inputs[1] = scale_weights(editor, layer.inputs[1], *numbers, channels_of_weights(layer, channels));
    if (layer.inputs[2] != no_value)
      layer.inputs[2] = scale_weights(editor, reshaped(editor, layer.inputs[2], {channels}), *numbers, {channels});
  } else {
    const ValueId bias = layer.inputs[2] != no_value ? reshaped(editor, layer.inputs[2], {channels})
                                                     : editor.add_value(zeros_of({}, {channels}));
    layer.inputs[2] = editor.emit(Binary(kind), {bias, editor.add_value(*numbers)});
  }
  emit_and_reshape(std::move(layer), node.output(), editor);
  return true;
}

/// Moves an activation in front of the reshapes after a layer, where back ends fuse the two.
bool hoist_activation(const Node& node, Editor& editor) {
  const Node* layer = find_linear_layer(node.inputs[0], editor);
  if (layer == nullptr || layer->output() == node.inputs[0]) return false;
  return replace_with_reshape(node, editor, editor.emit(*node.as<Unary>(), {layer->output()}));
}

}  // namespace

void fold_batch_norm(Graph& graph) {
  Editor::rewrite(graph, [](const Node& node, Editor& editor) {
    if (const auto* binary = node.as<Binary>()) return fold_arithmetic(node, binary->kind, editor);
    return node.as<Unary>() != nullptr && hoist_activation(node, editor);
  });
}

}  // namespace junco
