#pragma once

// PoseNet's multi-person decoding, for its custom op and for the vision task that reads its raw maps.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "junco/shape.h"

namespace junco::posenet {

constexpr int keypoints = 17;
constexpr int edges = keypoints - 1;

struct Edge {
  int parent, child;
};

/// A tree from the nose, in COCO's numbering and in the order of the offsets' channels.
// clang-format off
constexpr std::array<Edge, edges> skeleton{{
    {0, 1}, {1, 3}, {0, 2}, {2, 4},
    {0, 5}, {5, 7}, {7, 9}, {5, 11}, {11, 13}, {13, 15},
    {0, 6}, {6, 8}, {8, 10}, {6, 12}, {12, 14}, {14, 16}}};
// clang-format on

/// A position on the heatmap, in cells.
struct GridPoint {
  float y, x;
};

inline float squared_distance(GridPoint a, GridPoint b) {
  return (a.y - b.y) * (a.y - b.y) + (a.x - b.x) * (a.x - b.x);
}

struct Pose {
  std::array<GridPoint, keypoints> points;
  std::array<float, keypoints> scores;
  float score;
};

struct Root {
  GridPoint point;
  int keypoint;
  float logit;
};

inline bool is_weaker(const Root& a, const Root& b) { return a.logit < b.logit; }

/// A feature map [1, height, width, channels], with its values multiplied by `unit`.
class FeatureMap {
 public:
  FeatureMap(std::span<const float> values, const Shape& shape, float unit)
      : height(shape[1]), width(shape[2]), channels_(shape[3]), unit_(unit), values_(values) {}

  float at(int64_t y, int64_t x, int channel) const { return values_[(y * width + x) * channels_ + channel] * unit_; }

  float sample(GridPoint point, int channel) const {
    const auto top = static_cast<int64_t>(point.y);
    const auto left = static_cast<int64_t>(point.x);
    const auto mix = [](float a, float b, float share) { return (1 - share) * a + share * b; };
    const auto row = [&](int64_t y) {
      return mix(at(y, left, channel), at(y, std::min(left + 1, width - 1), channel),
                 point.x - static_cast<float>(left));
    };
    return mix(row(top), row(std::min(top + 1, height - 1)), point.y - static_cast<float>(top));
  }

  /// Moves `point` by the offset at its position, `times` times. It stays on the map even if an offset is NaN.
  GridPoint follow(GridPoint point, int y_channel, int x_channel, int times = 1) const {
    const auto within = [](float position, int64_t size) {
      return std::min(std::max(0.0f, position), static_cast<float>(size - 1));
    };
    for (int i = 0; i < times; ++i) {
      point = {within(point.y + sample(point, y_channel), height), within(point.x + sample(point, x_channel), width)};
    }
    return point;
  }

  int64_t height;
  int64_t width;

 private:
  int64_t channels_;
  float unit_;
  std::span<const float> values_;
};

class PoseDecoder {
 public:
  /// The offsets, and `radius`, are in cells. Keypoints of one kind within that radius are duplicates.
  PoseDecoder(const FeatureMap& logits, const FeatureMap& short_offsets, const FeatureMap& mid_offsets, float threshold,
              float radius)
      : logits_(logits),
        short_offsets_(short_offsets),
        mid_offsets_(mid_offsets),
        threshold_(threshold),
        radius_(radius) {}

  /// Grows a pose from each peak, strongest first, unless an earlier pose has that keypoint there. Returns the
  /// start of `poses`. `peaks` needs room for each of the logits.
  std::span<Pose> find_poses(std::span<Pose> poses, std::span<Root> peaks) const {
    size_t count = 0;
    for (std::span<Root> roots = heap_of_peaks(peaks); !roots.empty() && count < poses.size();
         roots = roots.first(roots.size() - 1)) {
      std::ranges::pop_heap(roots, is_weaker);
      if (is_suppressed(poses.first(count), roots.back().keypoint, roots.back().point)) continue;
      Pose& pose = poses[count];
      grow(pose, roots.back().keypoint, roots.back().point);
      pose.score = std::accumulate(pose.scores.begin(), pose.scores.end(), 0.0f) / keypoints;
      if (pose.score >= threshold_) ++count;
    }
    return rescore(poses.first(count));
  }

  /// Assigns each cell to the pose whose keypoints are nearest to where the cell's offsets lead.
  static void write_masks(const FeatureMap& long_offsets, std::span<const Pose> poses, float* masks) {
    constexpr int refinements = 3;
    const int64_t cells = long_offsets.height * long_offsets.width;
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t y = cell / long_offsets.width;
      const GridPoint start{static_cast<float>(y), static_cast<float>(cell % long_offsets.width)};
      std::array<GridPoint, keypoints> ends{};
      for (int k = 0; k < keypoints; ++k) ends[k] = long_offsets.follow(start, k, keypoints + k, refinements);
      const auto nearest = std::ranges::min_element(poses, {}, [&](const Pose& pose) {
        return std::inner_product(ends.begin(), ends.end(), pose.points.begin(), 0.0f, std::plus(), squared_distance);
      });
      if (nearest != poses.end()) masks[(nearest - poses.begin()) * cells + cell] = 1;
    }
  }

 private:
  bool is_peak(int64_t y, int64_t x, int keypoint) const {
    for (int64_t row = std::max<int64_t>(y - 1, 0); row < std::min(y + 2, logits_.height); ++row) {
      for (int64_t column = std::max<int64_t>(x - 1, 0); column < std::min(x + 2, logits_.width); ++column) {
        if (logits_.at(row, column, keypoint) > logits_.at(y, x, keypoint)) return false;
      }
    }
    return true;
  }

  /// 8-bit logits often tie. Pushing peaks one by one breaks ties as Coral's decoder does.
  std::span<Root> heap_of_peaks(std::span<Root> roots) const {
    const auto lowest = static_cast<float>(-std::log(1 / (threshold_ + 1e-6) - 1));
    size_t count = 0;
    for (int64_t y = 0; y < logits_.height; ++y) {
      for (int64_t x = 0; x < logits_.width; ++x) {
        for (int k = 0; k < keypoints; ++k) {
          if (const float logit = logits_.at(y, x, k); logit >= lowest && is_peak(y, x, k)) {
            roots[count++] = {short_offsets_.follow({static_cast<float>(y), static_cast<float>(x)}, k, keypoints + k),
                              k, logit};
            std::ranges::push_heap(roots.first(count), is_weaker);
          }
        }
      }
    }
    return roots.first(count);
  }

  bool is_suppressed(std::span<const Pose> poses, int keypoint, GridPoint point) const {
    return std::ranges::any_of(
        poses, [&](const Pose& pose) { return squared_distance(pose.points[keypoint], point) <= radius_ * radius_; });
  }

  /// Places `keypoint`, and then, recursively, its neighbours other than `previous`.
  void grow(Pose& pose, int keypoint, GridPoint point, int previous = -1) const {
    constexpr int refinements = 5;
    pose.points[keypoint] = point;
    pose.scores[keypoint] = 1 / (1 + std::exp(-logits_.sample(point, keypoint)));
    for (int edge = 0; edge < edges; ++edge) {
      const bool backward = skeleton[edge].child == keypoint;
      const int next = backward ? skeleton[edge].parent : skeleton[edge].child;
      if (next == previous || (!backward && skeleton[edge].parent != keypoint)) continue;
      // The channels hold y and x for all edges forward, then y and x for all backward.
      const int channel = edge + (backward ? 2 * edges : 0);
      const GridPoint guess = mid_offsets_.follow(point, channel, channel + edges);
      grow(pose, next, short_offsets_.follow(guess, next, keypoints + next, refinements), keypoint);
    }
  }

  /// A keypoint counts only for the best pose that has it there. Returns the poses that still pass, best first.
  std::span<Pose> rescore(std::span<Pose> poses) const {
    std::ranges::sort(poses, std::greater(), &Pose::score);
    for (size_t i = 0; i < poses.size(); ++i) {
      float sum = 0;
      for (int k = 0; k < keypoints; ++k)
        sum += is_suppressed(poses.first(i), k, poses[i].points[k]) ? 0 : poses[i].scores[k];
      poses[i].score = sum / keypoints;
    }
    std::ranges::sort(poses, std::greater(), &Pose::score);
    return poses.first(std::ranges::count_if(poses, [&](const Pose& pose) { return pose.score >= threshold_; }));
  }

  FeatureMap logits_;
  FeatureMap short_offsets_;
  FeatureMap mid_offsets_;
  float threshold_;
  float radius_;
};

}  // namespace junco::posenet
