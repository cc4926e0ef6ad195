#include <cstring>

#include "graph/editor.h"
#include "ops/lowering.h"
#include "ops/nn/conv.h"
#include "ops/nn/decompress.h"
#include "ops/nn/matmul.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/broadcast.h"
#include "ops/shape/gather.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "passes/passes.h"

namespace junco {
namespace {

// A depthwise kernel vectorises over channels, and the narrowest SIMD vector has four lanes.
constexpr int64_t min_depthwise_channels = 4;

/// Builds a filter [outputs, height, width, inputs] from another. `source(output, row, column, input)` gives the index
/// of the old element, or -1 for a zero. Output o takes the quantisation of old output o % `old_outputs`.
template <typename Source>
ValueId rebuild_filter(Editor& editor, ValueId id, int64_t old_outputs, const Shape& shape, const Source& source) {
  const Value old = editor[id];
  Value filter{{old.dtype(), old.type.quantization}, shape};
  if (Quantization& quantization = filter.type.quantization; quantization.per_axis()) {
    quantization = {};
    for (int64_t output = 0; output < shape[0]; ++output) {
      quantization.scales.push_back(old.type.quantization.scale(output % old_outputs));
      quantization.zero_points.push_back(old.type.quantization.zero_point(output % old_outputs));
    }
  }
  const size_t size = size_of(old.dtype());
  const std::shared_ptr<std::byte> elements = allocate_bytes(filter.byte_size());
  std::byte* next = elements.get();
  for (int64_t output = 0; output < shape[0]; ++output) {
    const int32_t zero = filter.type.quantization.zero_point(output);
    for (int64_t tap = 0; tap < shape[1] * shape[2]; ++tap) {
      for (int64_t input = 0; input < shape[3]; ++input, next += size) {
        const int64_t at = source(output, tap / shape[2], tap % shape[2], input);
        std::memcpy(next, at < 0 ? static_cast<const void*>(&zero) : old.constant.get() + at * size, size);
      }
    }
  }
  filter.constant = elements;
  return editor.add_value(filter);
}

/// A convolution's bias repeated `times` times, or `no_value` if it has none.
ValueId repeated_bias(Editor& editor, const Node& node, int64_t times) {
  if (node.input(2) == no_value) return no_value;
  const int64_t count = editor[node.inputs[2]].shape.elements();
  const ValueId bias = reshaped(editor, node.inputs[2], {count});
  const ValueId positions = computed_constant<int32_t>(editor, {count * times}, [&](int64_t i) { return i % count; });
  return editor.emit(Gather(-1, 0), {bias, positions});
}

bool lower_depthwise(const Node& node, const Conv& conv, Editor& editor) {
  ValueId image = node.inputs[0];
  ValueId weights = node.inputs[1];
  const Shape filter = editor[weights].shape;
  const int64_t channels = editor[image].shape[3];
  const int64_t multiplier = filter[3] / channels;
  // Dynamic quantisation does not pay with so few multiplies for each input, so dequantise the weights.
  if (editor[image].type.is_float()) weights = as_float(editor, weights);
  const bool dense = channels < min_depthwise_channels;
  if (dense) {
    weights =
        rebuild_filter(editor, weights, filter[3], {filter[3], filter[1], filter[2], channels},
                       [&](int64_t output, int64_t row, int64_t column, int64_t input) {
                         return input == output / multiplier ? (row * filter[2] + column) * filter[3] + output : -1;
                       });
  } else if (multiplier > 1) {
    Shape repeated = editor[image].shape;
    const Shape column{repeated.elements(), 1};
    repeated[3] = filter[3];
    image = editor.emit(Broadcast(column, {column[0], multiplier}), {reshaped(editor, image, column)});
    image = reshaped(editor, image, repeated);
  }
  if (image == node.inputs[0] && weights == node.inputs[1]) return false;
  return replace_with(node, editor, Conv(conv.window, !dense, conv.padding), {image, weights, node.input(2)});
}

/// Groups of one input channel are a depthwise convolution. Other narrow groups would leave most SIMD lanes idle, so
/// they are merged into wider groups with block-diagonal weights.
bool lower_grouped(const Node& node, const Conv& conv, Editor& editor) {
  const Shape filter = editor[node.inputs[1]].shape;
  const int64_t groups = editor[node.inputs[0]].shape[3] / filter[3];
  if (filter[3] == 1) {
    ElementType type = editor[node.inputs[1]].type;
    if (type.quantization.per_axis()) type.quantization.axis = 3;
    Node depthwise = node;
    depthwise.op = std::make_shared<Conv>(conv.window, true, conv.padding);
    depthwise.inputs[1] = editor.emit(Transpose({3, 1, 2, 0}), {node.inputs[1]}, type);
    if (!lower_depthwise(depthwise, *depthwise.as<Conv>(), editor)) editor.emit(depthwise);
    return true;
  }
  constexpr int64_t widest_vector = 16;
  const int64_t outputs = filter[0] / groups;
  int64_t joined = std::clamp<int64_t>(widest_vector / std::max<int64_t>(outputs, 1), 1, groups);
  while (groups % joined != 0) --joined;
  if (joined == 1) return false;
  const ValueId weights =
      rebuild_filter(editor, node.inputs[1], filter[0], {filter[0], filter[1], filter[2], joined * filter[3]},
                     [&](int64_t output, int64_t row, int64_t column, int64_t input) {
                       if (input / filter[3] != output / outputs % joined) return int64_t{-1};
                       return ((output * filter[1] + row) * filter[2] + column) * filter[3] + input % filter[3];
                     });
  return replace_with(node, editor, conv, {node.inputs[0], weights, node.input(2)});
}

/// Sub-pixel convolution: each phase of the stride is an ordinary convolution. One convolution computes all phases as
/// channels, and a depth-to-space moves them into place.
bool lower_transposed(const Node& node, const TransposeConv& conv, Editor& editor) {
  const Shape input = editor[node.inputs[0]].shape;
  const Shape filter = editor[node.inputs[1]].shape;
  const WindowAxis& y = conv.window.y;
  const WindowAxis& x = conv.window.x;
  // A stride much larger than the filter would make a filter that is mostly zeros.
  if (y.stride > 2 * filter[1] || x.stride > 2 * filter[2] || input.elements() == 0) return false;
  if (y.dilation != 1 || x.dilation != 1) return false;
  const int64_t phases = y.stride * x.stride;
  const Shape shape{phases * filter[0], divide_up(filter[1], y.stride), divide_up(filter[2], x.stride), filter[3]};
  const ValueId weights = rebuild_filter(
      editor, node.inputs[1], filter[0], shape, [&](int64_t output, int64_t row, int64_t column, int64_t channel) {
        const int64_t phase = output / filter[0];
        const int64_t tap_y = phase / x.stride + (shape[1] - 1 - row) * y.stride;
        const int64_t tap_x = phase % x.stride + (shape[2] - 1 - column) * x.stride;
        if (tap_y >= filter[1] || tap_x >= filter[2]) return int64_t{-1};
        return ((output % filter[0] * filter[1] + tap_y) * filter[2] + tap_x) * filter[3] + channel;
      });
  const ValueId bias = repeated_bias(editor, node, phases);
  const int64_t rows = std::max(divide_up(conv.height + y.before, y.stride), input[1]);
  const int64_t columns = std::max(divide_up(conv.width + x.before, x.stride), input[2]);
  const Window window{{.before = shape[1] - 1, .after = rows - input[1]},
                      {.before = shape[2] - 1, .after = columns - input[2]}};
  ValueId result = editor.emit(Conv(window, false), {node.inputs[0], weights, bias}, editor[node.output()].type);
  result = reshaped(editor, result, {input[0] * rows, columns, y.stride, x.stride * filter[0]});
  const Shape whole{input[0], rows * y.stride, columns * x.stride, filter[0]};
  result = reshaped(editor, editor.emit(Transpose({0, 2, 1, 3}), {result}), whole);
  return replace_with(node, editor, Slice(whole).along(1, y.before, conv.height).along(2, x.before, conv.width),
                      {result});
}

/// With few output channels most SIMD lanes would be idle. So neighbouring output pixels are computed as extra channels
/// of a wider filter, which holds a shifted copy of the old filter for each.
bool lower_narrow_output(const Node& node, const Conv& conv, Editor& editor) {
  const Shape filter = editor[node.inputs[1]].shape;
  const Shape output = editor[node.output()].shape;
  Window window = conv.window_for(editor[node.inputs[0]].shape, filter);
  const int64_t stride = window.x.stride;
  if (window.x.dilation != 1) return false;
  // Multiplies for each pixel, in vectors of eight. A single vector is bound by loads, so it counts as 1.5.
  const auto cost = [&](int64_t pixels) {
    const double vectors = std::max(static_cast<double>(divide_up(pixels * filter[0], 8)), 1.5);
    return static_cast<double>(filter[2] + (pixels - 1) * stride) * vectors / static_cast<double>(pixels);
  };
  int64_t pixels = 1;
  for (int64_t more = 2; more * filter[0] <= 32 && 4 * more <= output[2]; more *= 2) {
    if (cost(more) < cost(pixels) * (pixels == 1 ? 0.8 : 1.1)) pixels = more;
  }
  if (pixels == 1) return false;

  const Shape shape{pixels * filter[0], filter[1], filter[2] + (pixels - 1) * stride, filter[3]};
  const ValueId weights = rebuild_filter(
      editor, node.inputs[1], filter[0], shape, [&](int64_t out, int64_t row, int64_t column, int64_t channel) {
        const int64_t tap = column - out / filter[0] * stride;
        return tap < 0 || tap >= filter[2]
                   ? -1
                   : ((out % filter[0] * filter[1] + row) * filter[2] + tap) * filter[3] + channel;
      });
  Shape whole = output;
  whole[2] = round_up(output[2], pixels);
  window.x.stride *= pixels;
  window.x.after += (whole[2] - output[2]) * stride;
  const ValueId wide = editor.emit(Conv(window, false), {node.inputs[0], weights, repeated_bias(editor, node, pixels)},
                                   editor[node.output()].type);
  return replace_with(node, editor, Slice(whole).along(2, 0, output[2]), {reshaped(editor, wide, whole)});
}

/// Back ends pack a filter once, so a filter that is computed at run time uses im2col and a matrix product instead.
bool lower_to_im2col(const Node& node, const Conv& conv, Editor& editor) {
  constexpr double max_im2col_elements = 1 << 26;
  const Shape input = editor[node.inputs[0]].shape;
  const Shape filter = editor[node.inputs[1]].shape;
  const Value output = editor[node.output()];
  const Window window = conv.window_for(input, filter);
  const int64_t lines = output.shape.product(0, 2);
  const int64_t taps = filter[1] * filter[2];
  const double copied =
      static_cast<double>(lines * std::max(input[2], output.shape[2])) * static_cast<double>(taps * input[3]);
  if (filter[3] != input[3] || copied > max_im2col_elements || input.elements() == 0) return false;
  if (conv.depthwise && !editor[node.inputs[1]].type.is_float()) return false;

  ValueId windows = sliding_windows(editor, node.inputs[0], window.y, filter[1], output.shape[1]);
  windows = reshaped(editor, windows, {lines, input[2], filter[1] * input[3]});
  windows = sliding_windows(editor, windows, window.x, filter[2], output.shape[2]);
  const int64_t pixels = lines * output.shape[2];
  const ValueId weights = editor.emit(Transpose({0, 2, 1, 3}), {node.inputs[1]});
  const int64_t depth = taps * input[3];
  windows = reshaped(editor, windows, {pixels, depth});
  ValueId result = no_value;
  if (conv.depthwise) {
    result = emit_binary(editor, BinaryKind::multiply, windows, reshaped(editor, weights, {depth}));
    result = editor.emit(Reduce(ReduceKind::sum, 1, 2), {reshaped(editor, result, {pixels, taps, input[3]})});
    if (node.input(2) != no_value)
      result = emit_binary(editor, BinaryKind::add, result, reshaped(editor, node.inputs[2], {input[3]}));
  } else {
    const std::vector inputs{windows, reshaped(editor, weights, {filter[0], depth}), node.input(2)};
    result = editor.emit(MatMul(true), inputs, output.type);
  }
  return replace_with_reshape(node, editor, result);
}

bool lower_convolution(const Node& node, Editor& editor) {
  const auto* conv = node.as<Conv>();
  const auto* transposed = node.as<TransposeConv>();
  if (transposed == nullptr && conv == nullptr) return false;
  if (const Value& filter = editor[node.inputs[1]]; !filter.constant) {
    // Back ends pack narrow integers straight from their stored form.
    const bool is_stored = filter.type.is_byte() && editor.producer<Decompress>(node.inputs[1]) != nullptr;
    return conv != nullptr && (!is_stored || conv->depthwise) && lower_to_im2col(node, *conv, editor);
  }
  if (transposed != nullptr) return lower_transposed(node, *transposed, editor);
  if (conv->depthwise) return lower_depthwise(node, *conv, editor);
  const bool is_grouped = editor[node.inputs[1]].shape[3] < editor[node.inputs[0]].shape[3];
  return is_grouped ? lower_grouped(node, *conv, editor) : lower_narrow_output(node, *conv, editor);
}

/// Whether a convolution slides down a single column of pixels, as ONNX's 1-D ones do. `values` is a graph or its
/// editor.
bool slides_down_column(const Node& node, const auto& values) {
  const auto* conv = node.as<Conv>();
  const auto* transposed = node.as<TransposeConv>();
  if (conv == nullptr && transposed == nullptr) return false;
  const Value& filter = values[node.inputs[1]];
  const Shape& input = values[node.inputs[0]].shape;
  return filter.constant && std::max(input[1], filter.shape[1]) > 1 && input[2] == 1 && filter.shape[2] == 1 &&
         values[node.output()].shape[2] == 1 && (conv != nullptr ? conv->window : transposed->window).x.before == 0;
}

/// The kernels work along rows, and a column becomes a row by a reshape.
bool turn_column_into_row(const Node& node, Editor& editor) {
  if (!slides_down_column(node, editor)) return false;
  const auto as_row = [&](ValueId id) {
    const Shape shape = editor[id].shape;
    return reshaped(editor, id, {shape[0], 1, shape[1], shape[3]});
  };
  const std::vector inputs{as_row(node.inputs[0]), as_row(node.inputs[1]), node.input(2)};
  const ElementType type = editor[node.output()].type;
  const auto* conv = node.as<Conv>();
  const auto* transposed = node.as<TransposeConv>();
  return replace_with_reshape(
      node, editor,
      conv != nullptr ? editor.emit(Conv({{}, conv->window.y}, conv->depthwise, conv->padding), inputs, type)
                      : editor.emit(TransposeConv({{}, transposed->window.y}, 1, transposed->height), inputs, type));
}

}  // namespace

void lower_convs(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, [&](const Node& node) { return slides_down_column(node, graph); }))
    Editor::rewrite(graph, turn_column_into_row);
  Editor::rewrite(graph, lower_convolution);
}

}  // namespace junco
