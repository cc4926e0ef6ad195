#pragma once

// COCO's average precision for boxes, as pycocotools computes it: all sizes, and 100 detections a picture and class.

#include <bitset>
#include <span>

#include "datasets/dataset.h"

namespace junco::datasets {

/// From 0.5 to 0.95.
constexpr int iou_thresholds = 10;

struct ScoredBox {
  float score = 0;
  std::array<double, 4> box = {};
};

/// What a detection is at each IoU threshold. It is ignored if it lies on a crowd.
struct Verdict {
  float score = 0;
  std::bitset<iou_thresholds> is_right = {};
  std::bitset<iou_thresholds> is_ignored = {};
};

/// For one class in one picture.
std::vector<Verdict> judge(std::vector<ScoredBox> detections, std::vector<Annotation> truths);

/// For one class, at each threshold. `verdicts` are those of all pictures in their order.
std::array<double, iou_thresholds> average_precisions(std::vector<Verdict> verdicts, int64_t objects);

}  // namespace junco::datasets
