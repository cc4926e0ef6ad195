#pragma once

// Box overlap (IoU) and non-maximum suppression, for the detection ops and the vision tasks.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "base/resource_budget.h"

namespace junco::nms {

/// An axis-aligned box. Its area is stored, since computing it from the size or from the corners rounds differently.
struct Box {
  float top, left, bottom, right, area;

  /// If the corners are swapped, the box intersects nothing.
  static Box from_corners(float top, float left, float bottom, float right) {
    return {top, left, bottom, right, (bottom - top) * (right - left)};
  }

  /// From (y, x, y, x) of any two opposite corners.
  static Box from_any_corners(const float* corners) {
    const auto [top, bottom] = std::minmax(corners[0], corners[2]);
    const auto [left, right] = std::minmax(corners[1], corners[3]);
    return from_corners(top, left, bottom, right);
  }

  static Box from_size(float x, float y, float width, float height) {
    return {y, x, y + height, x + width, width * height};
  }
};

inline float intersection(const Box& a, const Box& b) {
  return std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0f) *
         std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0f);
}

/// Intersection over union; 0 if either box is empty.
inline float iou(const Box& a, const Box& b) {
  if (a.area <= 0 || b.area <= 0) return 0;
  const float shared = intersection(a, b);
  return shared / (a.area + b.area - shared);
}

/// Like `iou(a, b) > threshold`, without the division. It may round the other way, so ops must not use it.
inline bool iou_exceeds(const Box& a, const Box& b, float threshold) {
  const float shared = intersection(a, b);
  return shared > threshold * (a.area + b.area - shared);
}

struct Candidate {
  float score;
  int32_t label;
  int32_t index;  ///< Which box it is.
};

/// Higher scores come first. Ties go to the lower class, and then to the earlier box.
inline bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score > b.score : std::pair(a.label, a.index) < std::pair(b.label, b.index);
}

struct SoftCandidate {
  float score;
  int32_t index;
  int32_t compared;  ///< How many of the kept boxes it has been compared with.
};

/// Soft NMS as LiteRT does it. A box is dropped if its IoU with a kept one reaches the threshold; otherwise, if `sigma`
/// is positive, its score is multiplied by exp(-IoU² / (2 sigma)). `heap` needs room for each score. Returns the number
/// of boxes kept, whose indices are in `kept` and whose final scores are in `kept_scores`, unless that is null.
inline int32_t soft(const float* corners, std::span<const float> scores, float iou_threshold, float score_threshold,
                    float sigma, SoftCandidate* heap, std::span<int32_t> kept, float* kept_scores) {
  const auto box = [&](int64_t index) { return Box::from_any_corners(corners + 4 * index); };
  // Only scores are compared, and one box is pushed at a time, so that ties break as they do in LiteRT.
  SoftCandidate* end = heap;
  const auto push = [&](const SoftCandidate& candidate) {
    if (!(candidate.score > score_threshold)) return;
    *end++ = candidate;
    std::ranges::push_heap(heap, end, {}, &SoftCandidate::score);
  };
  for (int32_t index = 0; index < std::ssize(scores); ++index) push({scores[index], index, 0});
  const int64_t max_kept = std::min<int64_t>(end - heap, std::ssize(kept));
  int32_t count = 0;
  while (count < max_kept && end != heap) {
    std::ranges::pop_heap(heap, end--, {}, &SoftCandidate::score);
    const SoftCandidate best = *end;
    ResourceBudget::spend(count - best.compared + 1);
    float score = best.score;
    bool dropped = false;
    for (int32_t other = count - 1; other >= best.compared && !dropped && score > score_threshold; --other) {
      const float overlap = iou(box(best.index), box(kept[other]));
      dropped = overlap >= iou_threshold;
      if (sigma > 0) score *= std::exp(-0.5f / sigma * overlap * overlap);
    }
    if (dropped) continue;
    // As in LiteRT, a kept box is pushed again and then suppresses itself. An empty box does not, and so repeats.
    push({score, best.index, count});
    if (score != best.score) continue;
    if (kept_scores != nullptr) kept_scores[count] = score;
    kept[count++] = best.index;
  }
  return count;
}

}  // namespace junco::nms
