// The DETR family as its authors and Hugging Face export it: for each query, class logits and a normalised centre and
// size; or, with the post-processing included, a label, corners and a score. Ultralytics' export is one table, which
// yolo_layouts.cpp reads.

#include "base/fail.h"
#include "vision/decoders/yolo.h"
#include "vision/preprocess/image_input.h"

namespace junco::vision {

namespace {

constexpr std::array<int64_t, 3> usual_queries{100, detr_queries, 900};

/// The positions of the outputs "labels", "boxes" and "scores" of a model that includes its post-processing.
std::optional<std::array<size_t, 3>> processed_outputs(const TaskContext& context) {
  const std::vector<TensorInfo>& outputs = context.outputs;
  const auto position = [&](const char* name) {
    return static_cast<size_t>(std::ranges::find(outputs, name, &TensorInfo::name) - outputs.begin());
  };
  const std::array positions{position("labels"), position("boxes"), position("scores")};
  const bool takes_size = index_of(context.model, context.options.signature, "orig_target_sizes", true).has_value();
  return takes_size && outputs.size() == 3 && std::ranges::max(positions) < 3 ? std::optional(positions) : std::nullopt;
}

BoxLayout processed_layout(TaskContext& context, std::array<size_t, 3> positions) {
  context.configure_preprocessing(detr_defaults);
  context.note("layout", "rt-detr, with its post-processing");
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    const int64_t count = outputs[positions[2]].shape().elements();
    const FloatView labels(outputs[positions[0]], {1, count});
    const FloatView boxes(outputs[positions[1]], {1, count, 4});
    const FloatView scores(outputs[positions[2]], {1, count});
    std::vector<Candidate> found = best_in_rows(scores.all(), {1, count, 1}, {}, threshold,
                                                [&](int64_t row) { return box_of_corners(boxes.data() + 4 * row); });
    for (Candidate& candidate : found) candidate.id = checked_class_id(labels[candidate.row]);
    return found;
  };
  return {find, {0, Classes::Kind::yolo}, YoloTable::default_threshold};
}

/// Whether the last class is "no object", under a softmax. It then wins nearly everywhere in a picture of nothing,
/// where the logits of a sigmoid are all negative.
bool ends_in_no_object(std::span<const float> logits, int64_t classes) {
  int64_t wins = 0;
  for (size_t first = 0; first < logits.size(); first += classes) {
    const auto [id, logit] = arg_max(&logits[first], classes);
    wins += id == classes - 1 && logit > 0 ? 1 : 0;
  }
  return classes > 1 && 2 * wins * classes > std::ssize(logits);
}

/// A softmax for each row, with "no object" made zero.
std::vector<float> object_probabilities(std::span<const float> logits, int64_t classes) {
  std::vector<float> probabilities(logits.begin(), logits.end());
  for (size_t first = 0; first < logits.size(); first += classes) {
    softmax(std::span(probabilities).subspan(first, classes));
    probabilities[first + classes - 1] = 0;
  }
  return probabilities;
}

}  // namespace

bool has_detr_outputs(const TaskContext& context) {
  const std::vector<TensorInfo>& outputs = context.outputs;
  if (processed_outputs(context)) return true;
  return outputs.size() == 2 && has_anchored_outputs(context) && !context.metadata.anchors &&
         std::ranges::count(usual_queries, outputs[0].shape[1]) > 0 &&
         (outputs[0].shape[2] == 4 || outputs[1].shape[2] == 4) &&
         !has_anchor_axis({outputs[0].shape[1]}, context.input.size);
}

std::optional<BoxLayout> detr_layout(TaskContext& context) {
  if (const auto positions = processed_outputs(context)) return processed_layout(context, *positions);
  // RT-DETR takes 0..1, but RF-DETR has the same outputs and takes ImageNet's normalisation.
  context.configure_preprocessing(context.options.layout == "rt-detr" ? detr_defaults : PreprocessDefaults{});
  ProbeRunner probes(context);
  const auto holds_boxes = [&](size_t position) {
    return context.outputs[position].shape[2] == 4 && holds_scores(Range::of(probes.numbers(position)));
  };
  const size_t position = holds_boxes(0) ? 0 : 1;
  if (!holds_boxes(position) || are_corners(box_coords_of(probes.numbers(position)))) return std::nullopt;
  if (holds_boxes(1 - position) && context.chosen_outputs.empty()) ask_for_boxes_and_scores(context);
  const Shape shape = context.outputs[1 - position].shape;
  const bool has_softmax =
      gives_logits(context, probes, 1 - position) && ends_in_no_object(probes.numbers(1 - position), shape[2]);
  const ScoreEncoding encoding{.logits = !has_softmax && gives_logits(context, probes, 1 - position)};
  const int64_t classes = shape[2] - (has_softmax ? 1 : 0);
  if (has_softmax || context.options.layout == "detr") context.configure_preprocessing({"DETR", "imagenet"});
  context.note("layout", text("{}, {} queries, {} classes{}", has_softmax ? "detr" : "rt-detr", shape[1], classes,
                              encoding.description()));
  context.raw_outputs = Detector::RawOutputs::detr_queries;

  const Point size{static_cast<float>(context.input.size.width), static_cast<float>(context.input.size.height)};
  const auto find = [=](std::span<const Tensor> outputs, float threshold) {
    const FloatView boxes(outputs[position], {1, shape[1], 4});
    const FloatView scores(outputs[1 - position], shape);
    const std::vector<float> probabilities =
        has_softmax ? object_probabilities(scores.all(), shape[2]) : std::vector<float>();
    return best_in_rows(has_softmax ? probabilities : scores.all(), shape, encoding, threshold, [&](int64_t row) {
      const float* box = boxes.data() + 4 * row;
      return Box::around({box[0] * size.x, box[1] * size.y}, box[2] * size.x, box[3] * size.y);
    });
  };
  // DETR gives duplicates middling scores, which a higher threshold drops.
  return BoxLayout{find, {classes}, has_softmax ? 0.7f : YoloTable::default_threshold};
}

}  // namespace junco::vision
