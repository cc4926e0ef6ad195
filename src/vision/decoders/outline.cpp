#include "vision/decoders/outline.h"

#include <algorithm>
#include <cmath>

#include "vision/geometry.h"

namespace junco::vision {
namespace {

using Polygon = std::vector<Point>;

/// Follows the edges between set and unset pixels.
class EdgeTracer {
 public:
  explicit EdgeTracer(const InstanceMask& mask) : mask_(mask), has_traced_top_(mask.pixels.size()) {}

  /// The outer boundaries, clockwise.
  std::vector<Polygon> boundaries() {
    std::vector<Polygon> found;
    const int width = mask_.region.width;
    for (int y = 0; y < mask_.region.height; ++y) {
      const uint8_t* row = mask_.pixels.data() + index(0, y);
      for (int x = 0; x < width; ++x) {
        if (row[x] == 0 || (y > 0 && row[x - width] != 0) || has_traced_top_[index(x, y)]) continue;
        if (Polygon corners = trace(x, y); is_clockwise(corners)) found.push_back(std::move(corners));
      }
    }
    return found;
  }

 private:
  size_t index(int x, int y) const { return size_t{1} * y * mask_.region.width + x; }

  bool is_set(int x, int y) const {
    return x >= 0 && y >= 0 && x < mask_.region.width && y < mask_.region.height && mask_.pixels[index(x, y)] != 0;
  }

  /// Starts along the top of a pixel, and keeps set pixels on its right.
  Polygon trace(int start_x, int start_y) {
    Polygon corners;
    int x = start_x;
    int y = start_y;
    int dx = 1;
    int dy = 0;
    while (true) {
      if (dx == 1) has_traced_top_[index(x, y)] = true;
      x += dx;
      y += dy;
      const bool left = is_set(x + (dx + dy - 1) / 2, y + (dy - dx - 1) / 2);
      const bool right = is_set(x + (dx - dy - 1) / 2, y + (dy + dx - 1) / 2);
      if (left || !right) {
        corners.push_back({static_cast<float>(x + mask_.region.x), static_cast<float>(y + mask_.region.y)});
        std::tie(dx, dy) = left ? std::pair(dy, -dx) : std::pair(-dy, dx);
      }
      if (x == start_x && y == start_y && dx == 1) return corners;
    }
  }

  static bool is_clockwise(const Polygon& corners) {
    double area = 0;
    for (Point last = corners.back(); const Point next : corners) {
      area += static_cast<double>(last.x - next.x) * (last.y + next.y);
      last = next;
    }
    return area > 0;
  }

  const InstanceMask& mask_;
  std::vector<bool> has_traced_top_;
};

/// Douglas and Peucker's simplification, which turns staircases of pixels into straight lines.
Polygon simplified(const Polygon& staircase) {
  constexpr float tolerance = 0.5f;
  // The true edge passes through the middles of the steps, not through their corners.
  Polygon corners;
  for (Point from = staircase.back(); const Point to : staircase) {
    const float length = std::abs(to.x - from.x) + std::abs(to.y - from.y);
    const Point half{(to.x - from.x) / length / 2, (to.y - from.y) / length / 2};
    corners.push_back({from.x + half.x, from.y + half.y});
    if (length > 1) corners.push_back({to.x - half.x, to.y - half.y});
    from = to;
  }
  corners.push_back(corners.front());
  Polygon kept;
  for (std::vector spans{std::pair(size_t{0}, corners.size() - 1)}; !spans.empty();) {
    const auto [first, last] = spans.back();
    spans.pop_back();
    std::pair farthest(tolerance, first);
    for (size_t at = first + 1; at < last; ++at)
      farthest = std::max(farthest, std::pair(distance_to_segment(corners[at], corners[first], corners[last]), at));
    if (farthest.second == first) {
      kept.push_back(corners[first]);
    } else {
      spans.insert(spans.end(), {{farthest.second, last}, {first, farthest.second}});
    }
  }
  corners.pop_back();
  return kept.size() < 3 ? corners : kept;
}

/// Splices `part` into `whole` where they are nearest.
void bridge(Polygon& whole, Polygon part) {
  std::tuple<float, size_t, size_t> nearest(INFINITY, 0, 0);
  for (size_t i = 0; i < whole.size(); ++i) {
    for (size_t j = 0; j < part.size(); ++j)
      nearest =
          std::min(nearest, std::tuple(std::abs(whole[i].x - part[j].x) + std::abs(whole[i].y - part[j].y), i, j));
  }
  const auto [distance, from, to] = nearest;
  std::ranges::rotate(part, part.begin() + static_cast<ptrdiff_t>(to));
  part.insert(part.end(), {part.front(), whole[from]});
  whole.insert(whole.begin() + static_cast<ptrdiff_t>(from) + 1, part.begin(), part.end());
}

}  // namespace

std::vector<Point> outline_of(const InstanceMask& mask) {
  // Joining takes quadratic time, and only noise has more parts.
  constexpr size_t max_parts = 32;
  std::vector<Polygon> parts = EdgeTracer(mask).boundaries();
  if (parts.empty()) return {};
  std::ranges::stable_sort(parts, std::greater(), &Polygon::size);
  parts.resize(std::min(parts.size(), max_parts));
  Polygon whole = simplified(parts.front());
  for (const Polygon& part : std::span(parts).subspan(1)) bridge(whole, simplified(part));
  return whole;
}

}  // namespace junco::vision
