// Rewrites a graph until each node matches a builtin op that LiteRT can run. A rule returns whether it replaced its
// node.

#include "formats/tflite/builtins.h"
#include "formats/tflite/export.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/binary_loops.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/erf.h"
#include "ops/elementwise/select.h"
#include "ops/lowering.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/broadcast.h"
#include "ops/shape/concat.h"
#include "ops/shape/gather.h"
#include "ops/shape/pad.h"
#include "ops/shape/reshape.h"
#include "ops/shape/scatter.h"
#include "ops/shape/slice.h"

namespace junco::tflite {
namespace {

// The most axes that all of LiteRT's kernels of each kind take.
constexpr int max_elementwise_rank = 4;
constexpr int max_rank = 5;

/// Emits the op of `like` with other inputs, and returns its output.
ValueId emit_like(Editor& editor, const Node& like, std::vector<ValueId> inputs, ElementType type) {
  const Node node{like.op, std::move(inputs), {editor.add_value({std::move(type)})}, like.origin};
  editor.emit(node);
  return node.output();
}

/// The bias of a layer with `channels` outputs, as a vector; zeros if it has none.
ValueId bias_of(const Node& node, Editor& editor, int64_t channels) {
  if (node.input(2) != no_value) return reshaped(editor, node.inputs[2], {channels});
  const ElementType& input = editor[node.inputs[0]].type;
  ElementType type;
  if (!input.is_float()) {
    type = {input.is_byte() ? DType::int32 : DType::int64, editor[node.inputs[1]].type.quantization};
    type.quantization.axis = 0;
    for (float& scale : type.quantization.scales) scale *= input.quantization.scale();
    std::ranges::fill(type.quantization.zero_points, 0);
  }
  return editor.add_value(zeros_of(type, {channels}));
}

/// Removes the padding from `window`, and returns it as an explicit `Pad`.
Pad take_padding(Window& window) {
  Pad pad(PadMode::constant);
  pad.before = {0, std::exchange(window.y.before, 0), std::exchange(window.x.before, 0)};
  pad.after = {0, std::exchange(window.y.after, 0), std::exchange(window.x.after, 0)};
  return pad;
}

/// Emits the op of `node` on dequantised inputs, and quantises its result.
bool compute_in_float(const Node& node, Editor& editor) {
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : inputs) id = as_float(editor, id);
  emit_converted(editor, emit_like(editor, node, inputs, {}), node.output());
  return true;
}

/// LiteRT's layers ignore the zero point of int8 weights, or refuse it.
bool has_asymmetric_weights(const Node& node, const Editor& editor) {
  const ElementType& weights = editor[node.inputs[1]].type;
  return weights.dtype == DType::int8 && std::ranges::any_of(weights.quantization.zero_points, std::identity());
}

/// With float activations, LiteRT refuses a uint8 filter, and reads a scale for each channel of a depthwise one even if
/// there is only one.
bool has_unsuitable_filter(const Node& node, const Editor& editor, bool depthwise) {
  const Value& filter = editor[node.inputs[1]];
  const bool lacks_scales =
      depthwise && filter.type.is_byte() && std::ssize(filter.type.quantization.scales) < filter.shape[3];
  return has_asymmetric_weights(node, editor) ||
         (editor[node.inputs[0]].type.is_float() && (filter.dtype() == DType::uint8 || lacks_scales));
}

bool legalize_pool(const Node& node, Editor& editor, const Pool& pool) {
  const Value image = editor[node.inputs[0]];
  const Window padded = pool.window_for(image.shape);
  if (padding_mode(padded, image.shape, pool.height, pool.width)) return false;
  Window window = padded;
  const Pad pad = take_padding(window);
  const Pool valid(pool.kind, pool.height, pool.width, window, Padding::valid);
  if (pool.kind == ReduceKind::maximum) {
    const float lowest = image.type.is_float() ? std::numeric_limits<float>::lowest()
                                               : static_cast<float>(integer_range(image.dtype()).min);
    const ValueId filler = editor.add_value(constant_of(image.type, {}, &lowest));
    return replace_with(node, editor, valid, {editor.emit(pad, {node.inputs[0], filler})});
  }
  if (!image.type.is_float()) return compute_in_float(node, editor);
  // The zeros must not count in the mean.
  const Shape output = editor[node.output()].shape;
  const ValueId corrections = computed_constant<float>(editor, {output[1], output[2], 1}, [&](int64_t pixel) {
    const int64_t inside = padded.y.taps_inside(pixel / output[2], pool.height, image.shape[1]).size() *
                           padded.x.taps_inside(pixel % output[2], pool.width, image.shape[2]).size();
    return static_cast<double>(pool.height * pool.width) / static_cast<double>(inside);
  });
  const ValueId means = editor.emit(valid, {editor.emit(pad, {node.inputs[0]})});
  return replace_with(node, editor, Binary(BinaryKind::multiply), {means, corrections});
}

bool legalize_conv(const Node& node, Editor& editor, const Conv& conv) {
  if (has_unsuitable_filter(node, editor, conv.depthwise)) return compute_in_float(node, editor);
  const Shape image = editor[node.inputs[0]].shape;
  const Shape filter = editor[node.inputs[1]].shape;
  const ValueId bias = bias_of(node, editor, editor[node.output()].shape.back());
  Window window = conv.window_for(image, filter);
  ValueId input = node.inputs[0];
  if (!padding_mode(window, image, filter[1], filter[2])) {
    input = editor.emit(take_padding(window), {input, no_value});
  } else if (bias == node.input(2)) {
    return false;
  }
  return replace_with(node, editor, Conv(window, conv.depthwise), {input, node.inputs[1], bias});
}

/// Computes the full, unpadded output, and then crops it.
bool legalize_transpose_conv(const Node& node, Editor& editor, const TransposeConv& conv) {
  if (has_unsuitable_filter(node, editor, false)) return compute_in_float(node, editor);
  if (padding_mode(editor.graph(), node, conv)) return false;
  const Shape input = editor[node.inputs[0]].shape;
  const Shape filter = editor[node.inputs[1]].shape;
  Slice crop(editor[node.output()].shape);
  crop.begin = {0, conv.window.y.before, conv.window.x.before};
  const auto size = [&](const WindowAxis& along, int axis) {
    return std::max(along.source(input[axis] - 1, filter[axis]), crop.shape[axis]) + along.before;
  };
  const auto& [y, x] = conv.window;
  if (y.before == 0 && x.before == 0 && size(y, 1) == conv.height && size(x, 2) == conv.width) return false;
  const TransposeConv whole({{y.stride, y.dilation}, {x.stride, x.dilation}}, size(y, 1), size(x, 2));
  return replace_with(node, editor, crop, {editor.emit(whole, node.inputs, editor[node.output()].type)});
}

/// Broadcasts `id` to `shape`, and reshapes the result to `view`.
ValueId broadcast_to(Editor& editor, ValueId id, const Shape& shape, const Shape& view) {
  if (editor[id].shape.elements() != shape.elements()) id = editor.emit(Broadcast(editor[id].shape, shape), {id});
  return reshaped(editor, id, view);
}

bool legalize_matmul(const Node& node, Editor& editor, const MatMul& product) {
  // BATCH_MATMUL takes a zero point, but only with a quantised input and without a bias.
  if (has_asymmetric_weights(node, editor) && (node.input(2) != no_value || editor[node.inputs[0]].type.is_float()))
    return compute_in_float(node, editor);
  const Value b = editor[node.inputs[1]];
  const Value result = editor[node.output()];
  const int rank = b.shape.rank();
  const bool is_dense_layer = is_fully_connected(editor.graph(), node);
  if (!is_dense_layer && b.constant && b.type.is_float() && batch_axes(b.shape).elements() == 1) {
    ValueId weights = reshaped(editor, node.inputs[1], {b.shape[rank - 2], b.shape.back()});
    if (!product.transpose_b) weights = editor.emit(swap_last_axes(2), {weights});
    const std::vector inputs{node.inputs[0], weights, node.input(2)};
    if (editor[inputs[0]].shape.rank() < rank)
      return replace_with_reshape(node, editor, editor.emit(MatMul(true), inputs));
    return replace_with(node, editor, MatMul(true), inputs);
  }
  if (is_dense_layer) return false;
  if (node.input(2) != no_value && result.type.is_float()) {
    const ValueId unbiased = editor.emit(product, {node.inputs[0], node.inputs[1]});
    return replace_with(node, editor, Binary(BinaryKind::add), {unbiased, bias_of(node, editor, result.shape.back())});
  }
  if (result.shape.rank() <= max_rank) return false;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : std::span(inputs).first(2)) {
    const Shape own = editor[id].shape;
    const Shape stack{batch_axes(result.shape).elements(), own[own.rank() - 2], own.back()};
    Shape whole = batch_axes(result.shape);
    whole.push_back(stack[1]);
    whole.push_back(stack[2]);
    id = broadcast_to(editor, id, whole, stack);
  }
  return replace_with_reshape(node, editor, editor.emit(product, inputs, result.type));
}

bool legalize_unary(const Node& node, Editor& editor, const Unary& unary) {
  const TensorExpr x{&editor, node.inputs[0]};
  const ElementType type = editor[x.id].type;
  if (unary.kind == UnaryKind::silu)
    return replace_with(node, editor, Binary(BinaryKind::multiply), {x.id, x.apply(UnaryKind::logistic).id});
  if (unary.kind == UnaryKind::square && type.dtype == DType::int32)
    return replace_with(node, editor, Binary(BinaryKind::multiply), {x.id, x.id});
  if (unary.kind != UnaryKind::clamp || !type.quantization.empty() || (type.is_float() && relu_for(unary) != nullptr)) {
    return false;
  }
  const TensorExpr raised = x.apply(BinaryKind::maximum, unary.alpha);
  return replace_with(node, editor, Binary(BinaryKind::minimum), {raised.id, x.scalar(unary.beta).id});
}

/// LiteRT's int8 softmax has one fixed scale and zero point for its output.
bool legalize_softmax(const Node& node, Editor& editor, const Softmax& /*softmax*/) {
  const ElementType fixed{DType::int8, {{1.0f / 256}, {-128}}};
  const ElementType& result = editor[node.output()].type;
  return result.dtype == DType::int8 && result != fixed && compute_in_float(node, editor);
}

bool expand_layer_norm(const Node& node, Editor& editor, const LayerNorm& norm) {
  const TensorExpr x{&editor, node.inputs[0]};
  const Reduce row_mean(ReduceKind::mean, editor[x.id].shape.rank() - 1, editor[x.id].shape.rank());
  const auto mean = [&](TensorExpr of) { return TensorExpr{&editor, editor.emit(row_mean, {of.id})}; };
  const TensorExpr centered = x - mean(x);
  const TensorExpr factor = (mean(centered.apply(UnaryKind::square)) + norm.epsilon).apply(UnaryKind::rsqrt);
  return replace_with(node, editor, Binary(BinaryKind::multiply), {centered.id, factor.id});
}

/// Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
bool expand_erf(const Node& node, Editor& editor, const Erf& erf) {
  const TensorExpr x{&editor, node.inputs[0]};
  if (!editor[x.id].type.is_float()) return false;
  const TensorExpr one = x.scalar(1);
  const TensorExpr t = one / (x.apply(UnaryKind::abs) * 0.3275911f + one);
  TensorExpr sum = t * 1.061405429f;
  for (const float coefficient : {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f})
    sum = (sum + coefficient) * t;
  const TensorExpr magnitude = one - sum * x.apply(UnaryKind::square).apply(UnaryKind::negate).apply(UnaryKind::exp);
  const TensorExpr result = x.apply(UnaryKind::sign) * magnitude;
  return replace_with_reshape(node, editor, (erf.complement ? one - result : result).id);
}

/// Computes in int32, since LiteRT treats 8- and 16-bit integers as quantised even if they have no scale.
bool widen_integers(const Node& node, Editor& editor) {
  const auto is_small = [&](ValueId id) {
    const ElementType& type = editor[id].type;
    return is_integer(type.dtype) && size_of(type.dtype) < 4 && type.quantization.empty();
  };
  if (!std::ranges::all_of(node.inputs, is_small)) return false;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : inputs) id = emit_cast(editor, id, DType::int32);
  if (is_small(node.output()))
    return replace_with(node, editor, Cast(), {emit_like(editor, node, inputs, {DType::int32})});
  editor.emit({node.op, inputs, node.outputs, node.origin});
  return true;
}

/// Lowers the rank by merging adjacent axes that broadcast in the same way. If too many axes are left, it broadcasts
/// the operands explicitly.
bool merge_axes(const Node& node, Editor& editor) {
  const Value result = editor[node.output()];
  const int rank = result.shape.rank();
  if (rank <= max_elementwise_rank) return false;
  std::vector<Shape> views(node.inputs.size());
  std::vector<bool> previous;
  for (int axis = 0; axis < rank; ++axis) {
    if (result.shape[axis] == 1) continue;
    std::vector<bool> is_whole;
    for (const ValueId id : node.inputs) {
      const int own = axis - rank + editor[id].shape.rank();
      is_whole.push_back(own >= 0 && editor[id].shape[own] != 1);
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (is_whole != previous) views[i].push_back(1);
      if (is_whole[i]) views[i][views[i].rank() - 1] *= result.shape[axis];
    }
    previous = is_whole;
  }
  std::vector<ValueId> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = views[i].rank() <= max_elementwise_rank
                    ? reshaped(editor, inputs[i], views[i])
                    : broadcast_to(editor, inputs[i], result.shape, {result.shape.elements()});
  }
  return replace_with_reshape(node, editor, emit_like(editor, node, inputs, result.type));
}

bool legalize_binary(const Node& node, Editor& editor, const Binary& op) {
  const Shape shape = editor[node.output()].shape;
  // PRELU does not broadcast its first operand, nor ATAN2 either one.
  const size_t whole = op.kind == BinaryKind::atan2 ? 2 : op.kind == BinaryKind::prelu ? 1 : 0;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& id : std::span(inputs).first(whole)) id = broadcast_to(editor, id, shape, shape);
  if (inputs != node.inputs) return replace_with(node, editor, op, inputs);
  return merge_axes(node, editor) || (!is_bitwise(op.kind) && widen_integers(node, editor));
}

bool legalize_select(const Node& node, Editor& editor, const Select& select) {
  Shape rows = editor[node.inputs[0]].shape;
  const int rank = editor[node.output()].shape.rank();
  if (!select.by_first_axis || rows.rank() != 1 || rank <= 1) return merge_axes(node, editor);
  while (rows.rank() < rank) rows.push_back(1);
  return replace_with(node, editor, Select(), {reshaped(editor, node.inputs[0], rows), node.inputs[1], node.inputs[2]});
}

/// Slices or pads a tensor of many axes one axis at a time, as the middle one of three. `op_for(axis, view)` gives the
/// op for the axis.
template <typename OpFor>
bool along_each_axis(const Node& node, Editor& editor, const OpFor& op_for) {
  Shape shape = editor[node.inputs[0]].shape;
  if (shape.rank() <= max_rank) return false;
  std::vector<ValueId> inputs = node.inputs;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Shape view{shape.product(0, axis), shape[axis], shape.product(axis + 1, shape.rank())};
    const auto op = op_for(axis, view);
    if (!op) continue;
    inputs[0] = reshaped(editor, inputs[0], view);
    inputs[0] = editor.emit(*op, inputs);
    shape[axis] = editor[inputs[0]].shape[1];
  }
  return replace_with_reshape(node, editor, inputs[0]);
}

bool legalize_slice(const Node& node, Editor& editor, const Slice& slice) {
  return along_each_axis(node, editor, [&](int axis, const Shape& view) {
    Slice part = Slice(view).along(1, slice.begin[axis], slice.shape[axis]);
    part.step[1] = slice.step[axis];
    return part.shape == view && part.step[1] == 1 ? std::nullopt : std::optional(part);
  });
}

bool legalize_pad(const Node& node, Editor& editor, const Pad& pad) {
  return along_each_axis(node, editor, [&](int axis, const Shape& /*view*/) {
    Pad part(pad.mode);
    part.before[1] = pad.before[axis];
    part.after[1] = pad.after[axis];
    return part.before[1] + part.after[1] == 0 ? std::nullopt : std::optional(part);
  });
}

/// A rearrangement without a builtin op, such as the framing of a signal, becomes a gather with constant indices.
bool rearrange_by_gather(const Node& node, Editor& editor, const StridedCopy& op) {
  if (node.as<Transpose>() != nullptr || node.as<Slice>() != nullptr || node.as<Broadcast>() != nullptr) return false;
  const Shape input = editor[node.inputs[0]].shape;
  const StridedCopy::Source from = op.source(dense_strides(input));
  Shape rows = editor[node.output()].shape;
  const int last = rows.rank() - 1;
  const int64_t length = input.back();
  const auto starts_a_row = [&](int64_t offset) { return offset % length == 0; };
  const bool keeps_rows = rows.back() == length && from.strides[last] == 1 && starts_a_row(from.first) &&
                          std::all_of(from.strides.begin(), from.strides.begin() + last, starts_a_row);
  if (keeps_rows) rows.erase(last);
  const int64_t width = keeps_rows ? length : 1;
  std::vector<int64_t> positions;
  for_each_position<1>(rows, {from.strides},
                       [&](const auto& offset) { positions.push_back((from.first + offset[0]) / width); });
  const ValueId table = reshaped(editor, node.inputs[0], {input.elements() / width, width});
  return replace_with_reshape(node, editor, editor.emit(Gather(0, 0), {table, list_constant(editor, positions)}));
}

bool legalize_gather(const Node& node, Editor& editor, const Gather& gather) {
  if (gather.outside != Gather::Outside::from_end) return false;
  const Shape& shape = editor[node.inputs[0]].shape;
  const int64_t size = shape[resolve_axis(gather.axis, shape.rank())];
  const TensorExpr index{&editor, node.inputs[1]};
  const ValueId is_negative = index.apply(BinaryKind::less, 0.0).id;
  const TensorExpr length{&editor, editor.add_value(constant_of({editor.dtype(index.id)}, {}, &size))};
  const ValueId from_end = (index + length).id;
  const ValueId position = editor.emit(Select(), {is_negative, from_end, index.id}, editor[index.id].type);
  return replace_with(node, editor, Gather(gather.axis, gather.batch_axes), {node.inputs[0], position});
}

bool legalize_reduce(const Node& node, Editor& editor, const Reduce& reduce) {
  if (reduce.first != reduce.last) return widen_integers(node, editor);
  const ValueId column = reshaped(editor, node.inputs[0], {editor[node.inputs[0]].shape.elements(), 1});
  return replace_with_reshape(node, editor,
                              editor.emit(Reduce(reduce.kind, 1, 2), {column}, editor[node.output()].type));
}

/// LiteRT's SCATTER_ND does not take 64-bit indices.
bool legalize_scatter(const Node& node, Editor& editor, const Scatter& scatter) {
  if (editor[node.inputs[1]].dtype() != DType::int64) return false;
  const ValueId positions = emit_cast(editor, node.inputs[1], DType::int32);
  return replace_with(node, editor, scatter, {node.inputs[0], positions, node.inputs[2]});
}

/// In a .tflite file, an empty constant looks the same as a tensor that nothing writes.
bool drop_empty_inputs(const Node& node, Editor& editor, const Concat& concat) {
  std::vector<ValueId> parts = node.inputs;
  if (std::erase_if(parts, [&](ValueId id) { return editor[id].shape.elements() == 0; }) == 0) return false;
  return replace_with(node, editor, concat, parts);
}

template <typename T>
bool try_rule(const Node& node, Editor& editor, bool (*rule)(const Node&, Editor&, const T&)) {
  return node.as<T>() != nullptr && rule(node, editor, *node.as<T>());
}

}  // namespace

void legalize(Graph& graph) {
  // The nodes that one rule emits may need another rule.
  for (bool changed = true; std::exchange(changed, false);) {
    Editor::rewrite(graph, [&](const Node& node, Editor& editor) {
      const auto any_of = [&](auto... rules) { return (try_rule(node, editor, rules) || ...); };
      const bool replaced = any_of(legalize_pool, legalize_conv, legalize_transpose_conv, legalize_matmul,
                                   legalize_unary, legalize_softmax, expand_layer_norm, expand_erf, legalize_binary,
                                   legalize_select, legalize_slice, legalize_pad, rearrange_by_gather, legalize_gather,
                                   legalize_reduce, legalize_scatter, drop_empty_inputs);
      changed |= replaced;
      return replaced;
    });
  }
}

}  // namespace junco::tflite
