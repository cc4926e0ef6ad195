#pragma once

// The tasks' results as tuples, in the order of the fields in python/junco/_results.py.

#include "junco/results.h"
#include "python/media.h"

namespace junco {

inline nb::tuple to_python(Point point) { return nb::make_tuple(point.x, point.y); }
inline nb::tuple to_python(const Region& region) {
  return nb::make_tuple(region.x, region.y, region.width, region.height);
}
inline nb::tuple to_python(const Box& box) { return nb::make_tuple(box.x, box.y, box.width, box.height); }

inline nb::tuple to_python(const Classification& found) {
  return nb::make_tuple(found.id, decoded(found.label), found.score, decoded(found.head));
}
inline nb::tuple to_python(const Segment& found) {
  return nb::make_tuple(found.id, decoded(found.label), found.pixels);
}
inline nb::tuple to_python(const Keypoint& point) {
  return nb::make_tuple(decoded(point.name), point.x, point.y, point.score);
}
inline nb::tuple to_python(const Landmark& point) {
  return nb::make_tuple(point.name, point.x, point.y, point.z, point.visibility);
}
inline nb::object to_python(std::vector<float> embedding) { return array_of(std::move(embedding)); }

inline nb::tuple to_python(const Detection& found);
inline nb::tuple to_python(const Pose& pose);
inline nb::tuple to_python(const Landmarks& object);

template <typename Item>
nb::object to_python(const std::vector<Item>& items) {
  return list_of(items, [](const Item& item) { return to_python(item); });
}

inline nb::tuple to_python(const Detection& found) {
  const nb::object mask = found.mask
                              ? nb::object(nb::make_tuple(to_python(found.mask->source), to_python(found.mask->region),
                                                          array_of(found.mask->pixels)))
                              : nb::none();
  return nb::make_tuple(found.id, decoded(found.label), found.score, to_python(found.box), to_python(found.keypoints),
                        to_python(found.corners), to_python(found.polygon), mask);
}
inline nb::tuple to_python(const Pose& pose) { return nb::make_tuple(pose.score, to_python(pose.keypoints)); }
inline nb::tuple to_python(const Landmarks& object) {
  return nb::make_tuple(object.score, to_python(object.points), object.label);
}

inline nb::object to_python(Segmentation segmentation) {
  return nb::make_tuple(array_of(std::move(segmentation.mask)), to_python(segmentation.size),
                        to_python(segmentation.classes));
}

inline nb::object to_python(DepthMap depth) {
  return nb::make_tuple(array_of(std::move(depth.values)), to_python(depth.size));
}

using PointFields = std::array<float, 2>;

inline std::vector<Point> points_from(nb::handle points) {
  std::vector<Point> result;
  for (const auto& [x, y] : nb::cast<std::vector<PointFields>>(points)) result.push_back({x, y});
  return result;
}

/// From a `junco.Detection`: only what a tracker and a counter read.
inline Detection plain_detection_from(nb::handle found) {
  const auto [id, label, score, box] = nb::cast<std::tuple<int, std::string, float, std::array<float, 4>>>(found);
  const nb::object track = nb::getattr(found, "track", nb::none());
  return {.id = id,
          .label = label,
          .score = score,
          .box = {box[0], box[1], box[2], box[3]},
          .track = track.is_none() ? 0 : nb::cast<int>(track)};
}

}  // namespace junco
