#include "base/fail.h"
#include "vision/decoders/registry.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {
namespace {

std::optional<BoxLayout> table_layout(TaskContext& context) {
  ProbeRunner probes(context);
  if (std::optional<BoxLayout> nanodet = nanodet_table_layout(context, probes)) return nanodet;
  const YoloKeypoints keypoints = yolo_keypoints(context, probes, false);
  YoloTable table = YoloTable::of(context, probes, keypoints.count * keypoints.columns);
  const auto find = [table](std::span<const Tensor> outputs, float threshold) mutable {
    table.update_rows(outputs[table.position]);
    return table.candidates(FloatView(outputs[table.position], table.shape), threshold);
  };
  const auto named = static_cast<int64_t>(context.metadata.labels ? context.metadata.labels->size() : 0);
  BoxLayout layout{find,
                   {table.classes > 0 ? table.classes : named, Classes::Kind::yolo},
                   YoloTable::default_threshold,
                   table.overlap};
  if (table.is_oriented) add_oriented_boxes(context, layout);
  if (context.outputs.size() == 2) add_instance_masks(context, table, layout);
  return layout;
}

bool has_table_output(const TaskContext& context) { return yolo_output(context) && !has_pose_outputs(context); }

struct DetectorFamily {
  std::array<std::string_view, 6> layouts;  ///< The values of the option `layout` that select it.
  bool (*matches)(const TaskContext&);
  std::optional<BoxLayout> (*make)(TaskContext&);
};

// The first that matches a model's outputs decodes them.
constexpr std::array detector_families{
    DetectorFamily{{"ssd", "xyxy", "yxyx"}, has_ssd_outputs, ssd_layout},
    DetectorFamily{{"distributions"}, has_dfl_outputs, dfl_layout},
    DetectorFamily{{"ultraface"}, has_ultraface_outputs, ultraface_layout},
    DetectorFamily{{"nanodet"}, has_nanodet_outputs, nanodet_layout},
    DetectorFamily{{"rt-detr", "detr"}, has_detr_outputs, detr_layout},
    DetectorFamily{{"yolo-nas"}, has_yolo_nas_outputs, yolo_nas_layout},
    DetectorFamily{{"yolov4"}, has_yolov4_outputs, yolov4_layout},
    DetectorFamily{{"anchors"}, has_anchored_outputs, anchored_layout},
    DetectorFamily{{"yolov5", "yolov8", "yolox", "rt-detr", "end-to-end", "nanodet"}, has_table_output, table_layout},
    DetectorFamily{{"darknet-grid", "yolov5-grid"}, has_grid_outputs, grid_layout},
    DetectorFamily{{"fomo"}, has_fomo_output, fomo_layout},
};

std::optional<BoxLayout> box_layout_of(TaskContext& context) {
  const std::string& asked = context.options.layout;
  std::vector<std::string_view> known;
  for (const DetectorFamily& family : detector_families) {
    if ((asked.empty() || std::ranges::count(family.layouts, asked) > 0) && family.matches(context)) {
      if (std::optional<BoxLayout> layout = family.make(context)) return layout;
    }
    std::ranges::copy_if(family.layouts, std::back_inserter(known),
                         [&](std::string_view name) { return !name.empty() && std::ranges::count(known, name) == 0; });
  }
  if (has_detector_outputs(context)) context.check_layout(known);
  return std::nullopt;
}

}  // namespace

bool has_detector_outputs(const TaskContext& context) {
  return std::ranges::any_of(detector_families, [&](const DetectorFamily& family) { return family.matches(context); });
}

std::optional<AnyDecoder> choose_detector(TaskContext& context) {
  const std::optional<BoxLayout> layout = box_layout_of(context);
  if (!layout) return std::nullopt;
  std::optional<Calibration> calibration;
  for (const TensorInfo& output : context.outputs)
    calibration = calibration ? calibration : context.metadata_of(output).calibration;
  if (calibration) context.note("calibration", "from the metadata");
  const Labels labels = context.labels_for(layout->classes);
  *context.box_threshold = context.threshold(layout->threshold);
  const std::optional<float> overlap = context.options.overlap ? context.options.overlap : layout->overlap;
  if (overlap) context.note("overlap", text("{}", *overlap), !context.options.overlap);

  return [=, layout = *layout, top = context.top(), current = context.box_threshold](std::span<const Tensor> outputs,
                                                                                     const Transform& transform) {
    const float threshold = *current;
    std::vector<Candidate> candidates = layout.find(outputs, calibration ? -INFINITY : threshold);
    for (Candidate& candidate : candidates)
      candidate.score = calibration ? (*calibration)(candidate.id, candidate.score) : checked_score(candidate.score);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const Box box = transform.to_source(candidate.box);
      return !(candidate.score >= threshold && candidate.id >= 0 && labels.keeps(candidate.id) && box.width > 0 &&
               box.height > 0);
    });
    keep_top_k(candidates, overlap ? SIZE_MAX : top);
    if (overlap) (layout.suppress != nullptr ? layout.suppress : apply_nms)(candidates, *overlap, top);
    std::vector<Detection> detections = map_to_vector(candidates, [&](const Candidate& found) {
      return Detection{found.id, labels[found.id], found.score, transform.to_source(found.box)};
    });
    if (layout.complete) layout.complete(outputs, candidates, transform, detections);
    return detections;
  };
}

}  // namespace junco::vision
