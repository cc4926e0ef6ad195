#include "base/fail.h"
#include "vision/families.h"
#include "vision/yolo.h"

namespace junco::vision {
namespace {

BoxLayout box_layout_of(Survey& survey) {
  survey.check_layout({"ssd", "anchors", "distributions", "yolov8", "yolov5", "end-to-end"});
  const auto allows = [&](const char* name) { return survey.options.layout.empty() || survey.options.layout == name; };
  if (allows("ssd") && has_ssd_outputs(survey)) return ssd_layout(survey);
  if (allows("distributions") && has_distribution_outputs(survey)) return distribution_layout(survey);
  if (allows("anchors") && has_anchored_outputs(survey)) return anchored_layout(survey);
  const bool is_other_pose =
      looks_like_pose_estimator(survey) && survey.metadata.keypoints == 0 && survey.options.layout.empty();
  if (!yolo_output(survey) || is_other_pose) refuse_as_other_kind(survey, "a detector");
  const YoloTable table = YoloTable::of(survey, survey.metadata.keypoints * survey.metadata.keypoint_columns);
  const auto find = [table](std::span<const Tensor> outputs, float threshold) {
    const YoloTable sized = table.sized_for(outputs[table.position]);
    return sized.candidates(Reals(outputs[table.position], sized.shape), threshold);
  };
  const auto named = static_cast<int64_t>(survey.metadata.labels ? survey.metadata.labels->size() : 0);
  return {find,
          {table.classes > 0 ? table.classes : named, Classes::Kind::yolo},
          YoloTable::usual_threshold,
          table.overlap()};
}

}  // namespace

bool looks_like_detector(const Survey& survey) {
  return has_ssd_outputs(survey) || has_distribution_outputs(survey) || has_anchored_outputs(survey) ||
         yolo_output(survey);
}

Detector::Decoder choose_detector(Survey& survey) {
  const BoxLayout layout = box_layout_of(survey);
  std::optional<Calibration> calibration;
  for (const TensorInfo& output : survey.outputs)
    calibration = calibration ? calibration : survey.metadata_of(output).calibration;
  if (calibration) survey.note("calibration", "from the metadata");
  const Labels labels = survey.labels_for(layout.classes);
  const float threshold = survey.threshold(layout.threshold);
  const std::optional<float> overlap = survey.options.overlap ? survey.options.overlap : layout.overlap;
  if (overlap) survey.note("overlap", text("{}", *overlap), !survey.options.overlap);

  return [=, top = survey.top()](std::span<const Tensor> outputs, const Transform& transform) {
    std::vector<Candidate> candidates = layout.find(outputs, calibration ? -INFINITY : threshold);
    for (Candidate& candidate : candidates) {
      if (calibration) candidate.score = (*calibration)(candidate.id, candidate.score);
    }
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const Box box = transform.to_source(candidate.box);
      return !(candidate.score >= threshold && candidate.id >= 0 && labels.keeps(candidate.id) && box.width > 0 &&
               box.height > 0);
    });
    keep_best(candidates, overlap ? SIZE_MAX : top);
    if (overlap) suppress_overlaps(candidates, *overlap, top);
    std::vector<Detection> detections;
    detections.reserve(candidates.size());
    for (const Candidate& found : candidates) {
      detections.push_back({found.id, labels[found.id], found.score, transform.to_source(found.box)});
    }
    return detections;
  };
}

}  // namespace junco::vision
