#include "base/fail.h"
#include "junco/tracking.h"
#include "vision/geometry.h"

namespace junco {
namespace {

/// Positive if `point` is to the right of the way from `from` to `to`, as y points down.
float side_of(Point point, Point from, Point to) {
  return (to.x - from.x) * (point.y - from.y) - (to.y - from.y) * (point.x - from.x);
}

/// The distance to the zone's edge: positive inside it, and negative outside.
float depth_in_zone(Point point, const std::vector<Point>& corners) {
  bool is_inside = false;
  float distance = INFINITY;
  for (Point from = corners.back(); const Point to : corners) {
    if ((from.y > point.y) != (to.y > point.y) && (side_of(point, from, to) > 0) == (to.y > from.y))
      is_inside = !is_inside;
    distance = std::min(distance, vision::distance_to_segment(point, from, to));
    from = to;
  }
  return is_inside ? distance : -distance;
}

/// About the width of a zone, or the length of a line.
float narrow_size(const std::vector<Point>& points) {
  float twice_area = 0;
  float perimeter = 0;
  for (Point from = points.back(); const Point to : points) {
    twice_area += side_of(points[0], from, to);
    perimeter += std::hypot(to.x - from.x, to.y - from.y);
    from = to;
  }
  return points.size() == 2 ? perimeter / 2 : std::abs(twice_area) / perimeter;
}

}  // namespace

Counter::Counter(std::vector<Point> points) : points_(std::move(points)) {
  if (points_.size() < 2 || !std::isnormal(narrow_size(points_))) {
    fail(ErrorCategory::invalid_argument,
         "a line needs two different points, and a zone three or more that go round an area in order");
  }
}

void Counter::update(const std::vector<Detection>& tracked) {
  // Far longer than a tracker keeps an id.
  constexpr int64_t memory_in_frames = 10'000;
  if (std::ranges::count(tracked, 0, &Detection::track) > 0)
    fail(ErrorCategory::invalid_argument, "only tracked detections can be counted; pass them through a Tracker first");
  ++frame_;
  const float size = narrow_size(points_);
  for (auto& [label, counts] : by_label_) counts.inside = 0;
  for (const Detection& found : tracked) {
    const Point center = vision::center_of(found.box);
    const float depth = is_line() ? side_of(center, points_[0], points_[1]) / size : depth_in_zone(center, points_);
    // A box jitters, so an object that stands on the edge must not be counted again and again.
    const bool is_clear = std::abs(depth) > 0.1f * std::min({found.box.width, found.box.height, size});
    if (!is_clear && !visitors_.contains(found.track)) continue;
    Visitor& visitor = visitors_.try_emplace(found.track, Visitor{center, is_line() && depth > 0}).first->second;
    visitor.last_frame = frame_;
    if (is_clear) {
      const bool passes_beside =
          is_line() &&
          side_of(points_[0], visitor.position, center) * side_of(points_[1], visitor.position, center) > 0;
      if (visitor.is_inside != (depth > 0) && !passes_beside)
        ++(depth > 0 ? by_label_[found.label].entered : by_label_[found.label].left);
      visitor = {center, depth > 0, frame_};
    }
    if (!is_line() && visitor.is_inside) ++by_label_[found.label].inside;
  }
  if (frame_ % memory_in_frames == 0)
    std::erase_if(visitors_, [&](const auto& entry) { return frame_ - entry.second.last_frame > memory_in_frames; });
}

Counts Counter::total() const {
  Counts sum;
  for (const auto& [label, counts] : by_label_)
    sum = {sum.entered + counts.entered, sum.left + counts.left, sum.inside + counts.inside};
  return sum;
}

}  // namespace junco
