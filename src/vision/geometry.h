#pragma once

#include <algorithm>
#include <cmath>

#include "base/nms.h"
#include "junco/image.h"

namespace junco::vision {

inline Point center_of(const Box& box) { return {box.x + box.width / 2, box.y + box.height / 2}; }

inline nms::Box corners_of(const Box& box) { return nms::Box::from_size(box.x, box.y, box.width, box.height); }

inline float iou_of(const Box& a, const Box& b) { return nms::iou(corners_of(a), corners_of(b)); }

/// Clockwise about the origin, as y points down.
inline Point rotated(Point point, float radians) {
  const float cos = std::cos(radians);
  const float sin = std::sin(radians);
  return {point.x * cos - point.y * sin, point.x * sin + point.y * cos};
}

inline float distance_to_segment(Point point, Point from, Point to) {
  const Point along{to.x - from.x, to.y - from.y};
  const float length = std::max(along.x * along.x + along.y * along.y, 1e-6f);
  const float share = std::clamp(((point.x - from.x) * along.x + (point.y - from.y) * along.y) / length, 0.0f, 1.0f);
  return std::hypot(point.x - from.x - share * along.x, point.y - from.y - share * along.y);
}

}  // namespace junco::vision
