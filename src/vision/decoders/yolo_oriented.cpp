// Oriented boxes, as Ultralytics' OBB models give them.

#include "vision/decoders/yolo.h"
#include "vision/geometry.h"

namespace junco::vision {
namespace {

/// The normal distribution that has a box's centre and covariance.
struct BoxGaussian {
  explicit BoxGaussian(const Candidate& found)
      : x(found.box.x + found.box.width / 2), y(found.box.y + found.box.height / 2) {
    const double along = std::pow(found.box.width, 2) / 12;
    const double across = std::pow(found.box.height, 2) / 12;
    const double cos = std::cos(found.angle);
    const double sin = std::sin(found.angle);
    xx = along * cos * cos + across * sin * sin;
    yy = along * sin * sin + across * cos * cos;
    xy = (along - across) * cos * sin;
  }

  double determinant() const { return xx * yy - xy * xy; }

  double x, y, xx, yy, xy;
};

/// ProbIoU (Llerena et al., 2021): one less the Hellinger distance. These models are trained and filtered with it.
double probabilistic_iou(const BoxGaussian& a, const BoxGaussian& b) {
  const double xx = a.xx + b.xx;
  const double yy = a.yy + b.yy;
  const double xy = a.xy + b.xy;
  const double dx = a.x - b.x;
  const double dy = a.y - b.y;
  const double determinant = xx * yy - xy * xy;
  const double bhattacharyya = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (4 * determinant) +
                               std::log(determinant / (4 * std::sqrt(a.determinant() * b.determinant()))) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::max(bhattacharyya, 0.0)));
}

/// Fast NMS, as in Ultralytics: a box that is suppressed still suppresses those with lower scores.
void suppress_oriented(std::vector<Candidate>& candidates, float overlap, size_t most) {
  std::map<int, std::vector<BoxGaussian>> seen_by_class;
  std::vector<Candidate> kept;
  for (const Candidate& candidate : candidates) {
    if (kept.size() == most) break;
    std::vector<BoxGaussian>& seen = seen_by_class[candidate.id];
    const BoxGaussian own(candidate);
    if (std::ranges::none_of(seen, [&](const BoxGaussian& other) { return probabilistic_iou(own, other) > overlap; }))
      kept.push_back(candidate);
    seen.push_back(own);
  }
  candidates = std::move(kept);
}

void add_corners(std::span<const Tensor> /*outputs*/, std::span<const Candidate> candidates, const Transform& transform,
                 std::span<Detection> detections) {
  for (size_t at = 0; at < candidates.size(); ++at) {
    const Box& box = candidates[at].box;
    const Point center = center_of(box);
    Point extent;
    for (const Point side : {Point{0.5f, 0.5f}, Point{0.5f, -0.5f}, Point{-0.5f, -0.5f}, Point{-0.5f, 0.5f}}) {
      const Point reach = rotated({side.x * box.width, side.y * box.height}, candidates[at].angle);
      detections[at].corners.push_back(transform.to_source(Point{center.x + reach.x, center.y + reach.y}));
      extent = {std::max(extent.x, reach.x), std::max(extent.y, reach.y)};
    }
    detections[at].box = transform.to_source(Box::around(center, 2 * extent.x, 2 * extent.y));
  }
}

}  // namespace

void add_oriented_boxes(TaskContext& context, BoxLayout& layout) {
  context.note("boxes", "oriented");
  layout.suppress = suppress_oriented;
  layout.complete = add_corners;
}

}  // namespace junco::vision
