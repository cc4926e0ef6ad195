#include "vision/landmarks/subjects.h"

#include <numbers>

namespace junco::vision {
namespace {

constexpr float upward = std::numbers::pi_v<float> / 2;

constexpr auto hand_names = std::to_array<std::string_view>({"wrist",
                                                             "thumb_cmc",
                                                             "thumb_mcp",
                                                             "thumb_ip",
                                                             "thumb_tip",
                                                             "index_finger_mcp",
                                                             "index_finger_pip",
                                                             "index_finger_dip",
                                                             "index_finger_tip",
                                                             "middle_finger_mcp",
                                                             "middle_finger_pip",
                                                             "middle_finger_dip",
                                                             "middle_finger_tip",
                                                             "ring_finger_mcp",
                                                             "ring_finger_pip",
                                                             "ring_finger_dip",
                                                             "ring_finger_tip",
                                                             "pinky_mcp",
                                                             "pinky_pip",
                                                             "pinky_dip",
                                                             "pinky_tip"});

constexpr auto body_names = std::to_array<std::string_view>(
    {"nose",        "left_eye_inner",  "left_eye",        "left_eye_outer", "right_eye_inner",
     "right_eye",   "right_eye_outer", "left_ear",        "right_ear",      "mouth_left",
     "mouth_right", "left_shoulder",   "right_shoulder",  "left_elbow",     "right_elbow",
     "left_wrist",  "right_wrist",     "left_pinky",      "right_pinky",    "left_index",
     "right_index", "left_thumb",      "right_thumb",     "left_hip",       "right_hip",
     "left_knee",   "right_knee",      "left_ankle",      "right_ankle",    "left_heel",
     "right_heel",  "left_foot_index", "right_foot_index"});

/// How far to turn a crop so that the way from one point to another has the angle `target` in it.
float turn_for(const auto& from, const auto& to, float target) {
  return target - std::atan2(from.y - to.y, to.x - from.x);
}

/// Moves a rectangle by a fraction of its height, and makes it a square that is `scale` times its longer side.
RotatedRect squared(const RotatedRect& rect, float scale, float shift = 0) {
  const float side = std::max(rect.width, rect.height) * scale;
  return {rect.to_source({0.5f, 0.5f + shift}), side, side, rect.angle};
}

RotatedRect turned_box(const Box& box, float angle) { return {center_of(box), box.width, box.height, angle}; }

/// The box around the points, once they are turned back by `angle`.
Box bounds_of(std::span<const Landmark> points, float angle) {
  Point low{INFINITY, INFINITY};
  Point high{-INFINITY, -INFINITY};
  for (const Landmark& landmark : points) {
    const Point point = rotated({landmark.x, landmark.y}, -angle);
    low = {std::min(low.x, point.x), std::min(low.y, point.y)};
    high = {std::max(high.x, point.x), std::max(high.y, point.y)};
  }
  return Box::between(low, high);
}

RotatedRect crop_palm(const Detection& palm) {
  return squared(turned_box(palm.box, turn_for(palm.keypoints[0], palm.keypoints[2], upward)), 2.6f, -0.5f);
}

/// The fingertips move too fast to guide the next crop.
RotatedRect crop_hand(std::span<const Landmark> points) {
  std::vector<Landmark> steady;
  for (const int index : {0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18}) steady.push_back(points[index]);
  const Point knuckles{(points[5].x + points[13].x) / 4 + points[9].x / 2,
                       (points[5].y + points[13].y) / 4 + points[9].y / 2};
  const float angle = turn_for(points[0], knuckles, upward);
  const Box box = bounds_of(steady, angle);
  return squared({rotated(center_of(box), angle), box.width, box.height, angle}, 2, -0.1f);
}

RotatedRect crop_found_face(const Detection& face) {
  return squared(turned_box(face.box, turn_for(face.keypoints[0], face.keypoints[1], 0)), 1.5f);
}

RotatedRect crop_face(std::span<const Landmark> points) {
  constexpr std::pair eye_corners(33, 263);
  return squared(turned_box(bounds_of(points, 0), turn_for(points[eye_corners.first], points[eye_corners.second], 0)),
                 1.5f);
}

/// From the middle of the hips, and a point above the head on the circle that holds the whole body.
RotatedRect crop_circle(const auto& center, const auto& edge) {
  const float side = 2 * std::hypot(edge.x - center.x, edge.y - center.y);
  return squared({{center.x, center.y}, side, side, turn_for(center, edge, upward)}, 1.25f);
}

RotatedRect crop_found_body(const Detection& body) { return crop_circle(body.keypoints[0], body.keypoints[1]); }

RotatedRect crop_body(std::span<const Landmark> points) { return crop_circle(points[33], points[34]); }

constexpr std::array subjects{
    Subject{"body", 4, 39, 5, 33, body_names, 1, crop_found_body, crop_body},
    Subject{"face", 6, 478, 3, 478, {}, 1, crop_found_face, crop_face},
    Subject{"face", 6, 468, 3, 468, {}, 1, crop_found_face, crop_face},
    Subject{"hand", 7, 21, 3, 21, hand_names, 2.5f, crop_palm, crop_hand},
};

}  // namespace

const Subject* subject_of(const Model& model) {
  const std::vector<TensorInfo> outputs = model.outputs();
  const auto has_output = [&](int64_t count) {
    return std::ranges::any_of(outputs, [&](const TensorInfo& info) { return info.shape.elements() == count; });
  };
  const auto found = std::ranges::find_if(
      subjects, [&](const Subject& subject) { return has_output(subject.points * subject.columns); });
  return found != subjects.end() && has_output(1) ? &*found : nullptr;
}

bool detects(const Model& model, const Subject& subject) {
  return std::ranges::any_of(model.outputs(), [&](const TensorInfo& info) {
    return info.shape.rank() == 3 && info.shape[1] > 1 && info.shape[2] == 4 + 2 * subject.detector_keypoints;
  });
}

}  // namespace junco::vision
