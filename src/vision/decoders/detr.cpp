// RT-DETR as its authors and Hugging Face export it: for each of 300 queries, class logits and a normalised centre and
// size. Ultralytics' export is one table, which yolo_layouts.cpp reads.

#include "base/fail.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {

bool has_detr_outputs(const TaskContext& context) {
  const std::vector<TensorInfo>& outputs = context.outputs;
  return outputs.size() == 2 && has_anchored_outputs(context) && !context.metadata.anchors &&
         outputs[0].shape[1] == detr_queries && (outputs[0].shape[2] == 4 || outputs[1].shape[2] == 4) &&
         !has_anchor_axis({detr_queries}, context.input.size);
}

std::optional<BoxLayout> detr_layout(TaskContext& context) {
  // RT-DETR takes 0..1, but RF-DETR has the same outputs and takes ImageNet's normalisation.
  context.configure_preprocessing(context.options.layout.empty() ? PreprocessDefaults{} : detr_defaults);
  ProbeRunner probes(context);
  const auto holds_boxes = [&](size_t position) {
    return context.outputs[position].shape[2] == 4 && holds_scores(Range::of(probes.numbers(position)));
  };
  const size_t position = holds_boxes(0) ? 0 : 1;
  if (!holds_boxes(position) || are_corners(box_coords_of(probes.numbers(position)))) return std::nullopt;
  if (holds_boxes(1 - position) && context.chosen_outputs.empty()) ask_for_boxes_and_scores(context);
  const Shape shape = context.outputs[1 - position].shape;
  const ScoreEncoding encoding{.logits = gives_logits(context, probes, 1 - position)};
  context.note("layout", text("rt-detr, {} queries, {} classes{}", shape[1], shape[2], encoding.description()));

  const Point size{static_cast<float>(context.input.size.width), static_cast<float>(context.input.size.height)};
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    const FloatView boxes(outputs[position], {1, shape[1], 4});
    return best_in_rows(FloatView(outputs[1 - position], shape), shape, encoding, threshold, [&](int64_t row) {
      const float* box = boxes.data() + 4 * row;
      return Box::around({box[0] * size.x, box[1] * size.y}, box[2] * size.x, box[3] * size.y);
    });
  };
  return BoxLayout{find, {shape[2]}, YoloTable::default_threshold};
}

}  // namespace junco::vision
