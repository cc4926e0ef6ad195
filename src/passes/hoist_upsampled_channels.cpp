// Decoders upsample an image, often concatenate it with other channels, and apply a 1x1 convolution. That convolution
// commutes with the resize, so the upsampled channels are multiplied before it, at fewer pixels. The extreme case is an
// ASPP head, which pools an image to one pixel.

#include "ops/elementwise/binary.h"
#include "ops/lowering.h"
#include "ops/nn/conv.h"
#include "ops/nn/resize.h"
#include "ops/shape/concat.h"
#include "ops/shape/slice.h"
#include "passes/passes.h"

namespace junco {
namespace {

constexpr int upsampled_channel_axis = 3;

int64_t pixel_count(const Value& image) { return image.shape.product(1, upsampled_channel_axis); }

/// The resize that writes `id`, if convolving its input to `outputs` channels is much less work; else null.
const Node* upsampling(ValueId id, int64_t outputs, const Editor& editor) {
  const Node* resize = editor.producer<Resize>(id);
  if (resize == nullptr) return nullptr;
  const Value& small = editor[resize->inputs[0]];
  const int64_t channels = small.shape[upsampled_channel_axis];
  if (channels == 0 || small.type != editor[id].type) return nullptr;
  // Resizing an output channel costs about as much as multiplying this many input channels for it.
  constexpr int64_t resize_cost = 16;
  const bool pays = 2 * pixel_count(small) <= pixel_count(editor[id]) && editor.uses(id) == 1 &&
                    channels >= std::min(outputs, resize_cost);
  return pays || pixel_count(small) == 1 ? resize : nullptr;
}

ValueId filter_part(ValueId filter, int64_t first, int64_t count, Editor& editor) {
  return editor.emit(Slice(editor[filter].shape).along(upsampled_channel_axis, first, count), {filter});
}

/// Splits a float convolution of `concat` in two, if its first or last part is upsampled.
bool hoist_part(const Node& node, const Node& concat, Editor& editor) {
  const ValueId filter = node.inputs[1];
  const int64_t outputs = editor[filter].shape[0];
  const int64_t channels = editor[filter].shape[upsampled_channel_axis];
  std::vector<ValueId> parts = concat.inputs;
  const bool leads = upsampling(parts.front(), outputs, editor) != nullptr;
  const Node* resize = upsampling(leads ? parts.front() : parts.back(), outputs, editor);
  if (resize == nullptr) return false;
  parts.erase(leads ? parts.begin() : parts.end() - 1);
  const ValueId small = resize->inputs[0];
  const int64_t hoisted = editor[small].shape[upsampled_channel_axis];
  if (hoisted == channels) return false;

  const Conv pointwise({}, false);
  ValueId shared = editor.emit(
      pointwise, {small, filter_part(filter, leads ? 0 : channels - hoisted, hoisted, editor), node.input(2)});
  if (pixel_count(editor[small]) > 1) shared = editor.emit(*resize->as<Resize>(), {shared});
  const ValueId rest = parts.size() == 1 ? parts[0] : editor.emit(Concat(upsampled_channel_axis), parts);
  const ValueId own =
      editor.emit(pointwise, {rest, filter_part(filter, leads ? hoisted : 0, channels - hoisted, editor)});
  return replace_with(node, editor, Binary(BinaryKind::add), {own, shared});
}

bool hoist_channels(const Node& node, Editor& editor) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->depthwise || editor.uses(node.inputs[0]) != 1) return false;
  const Value image = editor[node.inputs[0]];
  const Value filter = editor[node.inputs[1]];
  if (!filter.constant || filter.shape != Shape{filter.shape[0], 1, 1, image.shape[upsampled_channel_axis]} ||
      conv->window_for(image.shape, filter.shape) != Window{}) {
    return false;
  }
  if (const Node* resize = upsampling(node.inputs[0], filter.shape[0], editor)) {
    // Integers must come out the same, which they do only if pixels are merely copied.
    const Resize& op = *resize->as<Resize>();
    if (!filter.type.is_float() && (op.sampling.bilinear || !image.type.is_byte())) return false;
    const ValueId small =
        editor.emit(Conv({}, false), {resize->inputs[0], node.inputs[1], node.input(2)}, editor[node.output()].type);
    return replace_with(node, editor, op, {small});
  }
  const Node* concat = editor.producer<Concat>(node.inputs[0]);
  return concat != nullptr && concat->as<Concat>()->axis == upsampled_channel_axis && concat->inputs.size() > 1 &&
         filter.type.is_float() && hoist_part(node, *concat, editor);
}

}  // namespace

void hoist_upsampled_channels(Graph& graph) { Editor::rewrite(graph, hoist_channels); }

}  // namespace junco
