// Converters from ONNX write a grouped convolution as a convolution for each group.

#include "graph/pattern.h"
#include "ops/nn/conv.h"
#include "ops/shape/concat.h"
#include "ops/shape/reshape.h"
#include "ops/shape/slice.h"
#include "passes/passes.h"

namespace junco {
namespace {

constexpr int channel_axis = 3;

/// A convolution of one channel, whose input is a slice of `source`.
struct ChannelConv {
  const Node* node = nullptr;
  ValueId source = no_value;
  int axis = 0;
};

/// The convolution that writes `part`, if it has constant weights and maps slice number `index` to one channel. The
/// slice may be along any axis, since `convert_to_nhwc` moves slices before the transpose of an image.
ChannelConv channel_conv(ValueId part, int64_t index, int64_t count, pattern::Matcher& m) {
  using namespace pattern;
  const Editor& editor = m.editor;
  if (!m.match(part, single_use(op<Conv>(any_value, constant(any_value), constant(any_value))))) return {};
  const Node* conv = m.producer(part);
  const Value& channel = editor[conv->inputs[0]];
  const Node* cut = editor.producer<Slice>(skip_reshapes(editor, conv->inputs[0]));
  if (cut == nullptr || channel.shape[channel_axis] != 1 || editor[part].shape[channel_axis] != 1) return {};
  const Slice& slice = *cut->as<Slice>();
  const Value& source = editor[cut->inputs[0]];
  for (int axis = 0; axis < source.shape.rank() && source.type == channel.type; ++axis) {
    if (source.shape[axis] == count && slice.shape[axis] == 1 && slice.begin[axis] == index &&
        slice.cuts_only(axis, source.shape)) {
      return {conv, cut->inputs[0], axis};
    }
  }
  return {};
}

/// The image whose channels are the slices that `first` and those like it read.
ValueId image_of(const ChannelConv& first, Editor& editor) {
  const Shape source = editor[first.source].shape;
  Shape image = editor[first.node->inputs[0]].shape;
  image[channel_axis] = source[first.axis];
  const Shape folded{source.product(0, first.axis), source[first.axis], source.product(first.axis + 1, source.rank())};
  if (folded[2] == 1) return reshaped(editor, first.source, image);
  return reshaped(editor, editor.emit(Transpose({0, 2, 1}), {reshaped(editor, first.source, folded)}), image);
}

bool merge_into_depthwise(const Node& node, Editor& editor) {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr || concat->axis != channel_axis) return false;
  pattern::Matcher m(editor, node);
  const int64_t count = std::ssize(node.inputs);
  const ChannelConv first = channel_conv(node.inputs[0], 0, count, m);
  if (first.node == nullptr) return false;
  const Shape channel = editor[first.node->inputs[0]].shape;
  const Value filter = editor[first.node->inputs[1]];
  const auto window_of = [&](const Node& conv) { return conv.as<Conv>()->window_for(channel, filter.shape); };
  const Window window = window_of(*first.node);

  std::vector<ValueId> filters;
  std::vector<ValueId> biases;
  ElementType type{filter.dtype(), {.axis = channel_axis}};
  for (const ValueId part : node.inputs) {
    const auto [conv, source, axis] = channel_conv(part, std::ssize(filters), count, m);
    if (source != first.source || axis != first.axis || editor[conv->inputs[0]].shape != channel ||
        editor[part].type != editor[node.output()].type) {
      return false;
    }
    const Value& own = editor[conv->inputs[1]];
    if (own.shape != filter.shape || own.dtype() != filter.dtype() || window_of(*conv) != window ||
        editor[conv->inputs[2]].shape.rank() != 1) {
      return false;
    }
    filters.push_back(conv->inputs[1]);
    biases.push_back(conv->inputs[2]);
    if (own.type.is_float()) continue;
    type.quantization.scales.push_back(own.type.quantization.scale());
    type.quantization.zero_points.push_back(own.type.quantization.zero_point());
  }
  if (type.is_float()) type.quantization = {};
  editor.set_origin(first.node->origin);
  const ValueId image = image_of(first, editor);
  editor.emit_to(node.output(), Conv(window, true),
                 {image, editor.emit(Concat(channel_axis), filters, type), editor.emit(Concat(0), biases)});
  return true;
}

}  // namespace

void merge_split_convs(Graph& graph) { Editor::rewrite(graph, merge_into_depthwise); }

}  // namespace junco
