#include "vision/decoders/pose.h"

#include "base/fail.h"
#include "vision/decoders/registry.h"
#include "vision/decoders/yolo.h"

namespace junco::vision {
namespace {

constexpr std::array coco_keypoints{"nose",          "left_eye",       "right_eye",  "left_ear",    "right_ear",
                                    "left_shoulder", "right_shoulder", "left_elbow", "right_elbow", "left_wrist",
                                    "right_wrist",   "left_hip",       "right_hip",  "left_knee",   "right_knee",
                                    "left_ankle",    "right_ankle"};
constexpr int64_t coco_columns = 3 * std::ssize(coco_keypoints);

// MoveNet MultiPose: keypoints, a box and a score, for up to six people.
constexpr int64_t multi_columns = coco_columns + 5;
constexpr int64_t max_people = 20;

bool is_single_movenet(const TaskContext& context) {
  if (context.outputs.size() != 1) return false;
  const Shape& shape = context.outputs[0].shape;
  return shape.rank() == 4 && shape == Shape{1, 1, shape[2], 3} && shape[2] > 1;
}

bool is_multi_movenet(const TaskContext& context) {
  if (context.outputs.size() != 1 || !context.metadata.ultralytics_task.empty()) return false;
  const Shape& shape = context.outputs[0].shape;
  return shape.rank() == 3 && shape == Shape{1, shape[1], multi_columns} && shape[1] <= max_people;
}

/// The position of each of the decoder op's first four outputs among the model's.
std::optional<std::array<size_t, 4>> posenet_roles(const TaskContext& context) {
  std::map<size_t, size_t> roles;
  for (size_t position = 0; position < context.outputs.size(); ++position) {
    const Producer source = producer_of(context, context.outputs[position]);
    if (source.is({"posenetdecoderop"}) && source.position < 4) roles[source.position] = position;
  }
  if (roles.size() < 4 || context.outputs[roles[0]].shape.rank() != 4) return std::nullopt;
  return std::array{roles[0], roles[1], roles[2], roles[3]};
}

/// Whether the last columns of a YOLO output hold keypoints. Further class scores would be near 0 for a probe. An
/// output without any box gives no evidence, and passes.
bool ends_in_keypoints(const Tensor& probed, int64_t extra_columns) {
  const Shape& shape = probed.shape();
  if (shape.rank() != 3 || shape[0] != 1) return false;
  const bool transposed = shape[1] < shape[2] && shape[2] != coco_columns + 6;
  const YoloTable table{.shape = shape,
                        .input = {},
                        .transposed = transposed,
                        .rows = shape[transposed ? 2 : 1],
                        .columns = shape[transposed ? 1 : 2]};
  if (table.columns < 5 + extra_columns) return false;
  const FloatView numbers(probed, shape);
  bool has_boxes = false;
  for (int64_t row = 0; row < table.rows; ++row) {
    has_boxes = has_boxes || table.at(numbers, row, 2) > 0;
    int64_t placed = 0;
    for (int64_t column = table.columns - extra_columns; column < table.columns; column += 3)
      placed += std::min(table.at(numbers, row, column), table.at(numbers, row, column + 1)) > 0.05f ? 3 : 0;
    if (2 * placed > extra_columns) return true;
  }
  return !has_boxes;
}

PoseLayout movenet_layout(TaskContext& context, bool is_multi) {
  const Shape shape = context.outputs[0].shape;
  const int64_t keypoints = is_multi ? std::ssize(coco_keypoints) : shape[2];
  const Size input = context.input.size;
  context.configure_preprocessing(movenet_defaults);
  if (!is_multi && keypoints != std::ssize(coco_keypoints)) {
    const Range range = Range::of(ProbeRunner(context).numbers(0));
    if (!range.is_within(-0.25f, 1.25f)) {
      context.refuse_outputs(
          text(", from {:.3g} to {:.3g}: not MoveNet's normalised keypoints and scores", range.low, range.high));
    }
  }
  context.note("layout", is_multi ? text("movenet, up to {} people", shape[1]) : "movenet, one person");
  const auto find = [=](std::span<const Tensor> outputs, float /*threshold*/) {
    const FloatView numbers(outputs[0], shape);
    std::vector<Pose> poses(shape[1]);
    for (const float* row = numbers.data(); Pose & pose : poses) {
      for (const float* point = row; point < row + 3 * keypoints; point += 3) {
        pose.keypoints.push_back(
            {{}, point[1] * static_cast<float>(input.width), point[0] * static_cast<float>(input.height), point[2]});
        pose.score += point[2] / static_cast<float>(keypoints);
      }
      if (is_multi) {
        pose.score = row[multi_columns - 1];
        row += multi_columns;
      }
    }
    return poses;
  };
  return {find, keypoints};
}

PoseLayout posenet_layout(TaskContext& context, const std::array<size_t, 4>& roles) {
  const Shape shape = context.outputs[roles[0]].shape;
  const int64_t keypoints = shape[2];
  context.configure_preprocessing(posenet_defaults);
  context.note("layout", text("posenet, up to {} people", shape[1]));
  const auto find = [=](std::span<const Tensor> outputs, float /*threshold*/) {
    const FloatView points(outputs[roles[0]], {1, shape[1], keypoints, 2});
    const FloatView point_scores(outputs[roles[1]], {1, shape[1], keypoints});
    const FloatView scores(outputs[roles[2]], {1, shape[1]});
    std::vector<Pose> poses(std::clamp<int64_t>(class_id(FloatView(outputs[roles[3]], {1})[0]), 0, shape[1]));
    for (int64_t person = 0; person < std::ssize(poses); ++person) {
      poses[person].score = scores[person];
      for (int64_t at = person * keypoints; at < (person + 1) * keypoints; ++at) {
        poses[person].keypoints.push_back({{}, points[2 * at + 1], points[2 * at], point_scores[at]});
      }
    }
    return poses;
  };
  return {find, keypoints};
}

/// The largest mean keypoint coordinate of any pose, for `CoordinateUnit::learn`.
float farthest_pose(const YoloTable& table, const FloatView& numbers, const YoloKeypoints& keypoints) {
  float farthest = 0;
  for (int64_t row = 0; row < table.rows; ++row) {
    float sum = 0;
    for (int64_t point = 1; point <= keypoints.count; ++point) {
      const int64_t column = table.columns - point * keypoints.columns;
      sum += std::max(table.at(numbers, row, column), table.at(numbers, row, column + 1));
    }
    if (std::isfinite(sum)) farthest = std::max(farthest, sum / static_cast<float>(keypoints.count));
  }
  return farthest;
}

PoseLayout yolo_layout(TaskContext& context, ProbeRunner& probes, const YoloKeypoints& keypoints) {
  const int64_t columns = keypoints.columns;
  YoloTable table = YoloTable::of(context, probes, keypoints.count * columns);
  const std::optional<float> overlap = context.options.overlap ? context.options.overlap : table.overlap;
  // Some exports have normalised boxes but keypoints in pixels.
  CoordinateUnit unit;
  unit.learn(farthest_pose(table, FloatView(probes.output(table.position), table.shape), keypoints));
  const auto find = [=](std::span<const Tensor> outputs, float threshold) mutable {
    table.update_rows(outputs[table.position]);
    const FloatView numbers(outputs[table.position], table.shape);
    if (!unit.is_known()) unit.learn(farthest_pose(table, numbers, keypoints));
    const Point factors = unit.factors(table.input);
    std::vector<Candidate> candidates = table.candidates(numbers, threshold);
    // Rows of zeros pad an end-to-end table.
    std::erase_if(candidates, [](const Candidate& found) { return !(found.box.width > 0 && found.box.height > 0); });
    keep_top_k(candidates, SIZE_MAX);
    if (overlap) apply_nms(candidates, *overlap, SIZE_MAX);
    std::vector<Pose> poses;
    for (const Candidate& candidate : candidates) {
      Pose& pose = poses.emplace_back(Pose{candidate.score});
      for (int64_t column = table.columns - keypoints.count * columns; column < table.columns; column += columns) {
        const auto number = [&](int64_t offset) { return table.at(numbers, candidate.row, column + offset); };
        pose.keypoints.push_back({{}, number(0) * factors.x, number(1) * factors.y, columns > 2 ? number(2) : 1});
      }
    }
    return poses;
  };
  return {find, keypoints.count, YoloTable::default_threshold};
}

std::optional<PoseLayout> pose_layout_of(TaskContext& context) {
  const std::string& layout = context.options.layout;
  if (has_pose_outputs(context)) {
    if (!layout.empty()) return std::nullopt;
    const auto roles = posenet_roles(context);
    return roles ? posenet_layout(context, *roles) : movenet_layout(context, is_multi_movenet(context));
  }
  if (std::optional<PoseLayout> maps = heat_map_layout(context)) return maps;
  ProbeRunner probes(context);
  const YoloKeypoints keypoints = yolo_keypoints(context, probes, !layout.empty());
  if (keypoints.count == 0) return std::nullopt;
  context.check_layout({"yolov8", "end-to-end"});
  return yolo_layout(context, probes, keypoints);
}

}  // namespace

bool has_pose_outputs(const TaskContext& context) {
  return posenet_roles(context) || is_single_movenet(context) || is_multi_movenet(context);
}

YoloKeypoints yolo_keypoints(TaskContext& context, ProbeRunner& probes, bool is_expected) {
  const std::optional<size_t> position = yolo_output(context);
  const Metadata& metadata = context.metadata;
  if (!position) return {};
  if (metadata.keypoints > 0 && metadata.keypoint_columns >= 2) return {metadata.keypoints, metadata.keypoint_columns};
  if (!metadata.ultralytics_task.empty() && metadata.ultralytics_task != "pose") return {};
  const Shape& shape = context.outputs[*position].shape;
  const int64_t columns = shape[2] == coco_columns + 6 ? coco_columns : std::min(shape[1], shape[2]) - 5;
  const bool has_many_names = context.label_file && context.label_file->size() > 1;
  const bool fits = is_expected || metadata.ultralytics_task == "pose" ? columns > 0 && columns % 3 == 0
                                                                       : columns == coco_columns && !has_many_names;
  if (!fits) return {};
  context.configure_preprocessing(yolo_defaults);
  return ends_in_keypoints(probes.output(*position), columns) ? YoloKeypoints{columns / 3, 3} : YoloKeypoints{};
}

std::optional<AnyDecoder> choose_pose_estimator(TaskContext& context) {
  // Labels name the keypoints here, and so say nothing of YOLO's classes.
  std::optional<LabelFile> names = std::exchange(context.label_file, context.metadata.labels);
  const std::optional<PoseLayout> layout = pose_layout_of(context);
  if (!layout) {
    context.label_file = names;
    return std::nullopt;
  }
  if (context.options.labels.empty() && context.options.label_names.empty()) {
    names.reset();
    if (!context.metadata.keypoint_names.empty()) {
      names = {"the metadata", context.metadata.keypoint_names};
    } else if (layout->keypoints == std::ssize(coco_keypoints)) {
      names = {"COCO's keypoints", {coco_keypoints.begin(), coco_keypoints.end()}};
    }
  }
  context.label_file = names;
  const Labels labels = context.labels_for({layout->keypoints});
  const float threshold = context.threshold(layout->threshold);

  return [=, top = context.top()](std::span<const Tensor> outputs, const Transform& transform) {
    std::vector<Pose> poses = layout->find(outputs, threshold);
    std::erase_if(poses, [&](const Pose& pose) { return !(pose.score >= threshold); });
    keep_top_k(poses, top);
    for (Pose& pose : poses) {
      pose.score = checked_score(pose.score);
      std::vector<Keypoint> kept;
      for (int id = 0; id < std::ssize(pose.keypoints); ++id) {
        const Keypoint& given = pose.keypoints[id];
        const Point point = transform.to_source(Point{given.x, given.y});
        if (labels.keeps(id)) kept.push_back({labels[id], point.x, point.y, checked_score(given.score)});
      }
      pose.keypoints = std::move(kept);
    }
    return poses;
  };
}

}  // namespace junco::vision
