#include "datasets/average_precision.h"

#include <algorithm>

namespace junco::datasets {
namespace {

/// With a crowd, it is the share of the detection that the crowd covers.
double coco_overlap(const std::array<double, 4>& found, const Annotation& truth) {
  const auto shared = [&](int axis) {
    return std::max(std::min(found[axis] + found[axis + 2], truth.box[axis] + truth.box[axis + 2]) -
                        std::max(found[axis], truth.box[axis]),
                    0.0);
  };
  const double both = shared(0) * shared(1);
  return both > 0 ? both / (found[2] * found[3] + (truth.is_crowd ? 0 : truth.box[2] * truth.box[3] - both)) : 0;
}

}  // namespace

std::vector<Verdict> judge(std::vector<ScoredBox> detections, std::vector<Annotation> truths) {
  constexpr size_t most_detections = 100;
  std::ranges::stable_sort(detections, std::greater(), &ScoredBox::score);
  detections.resize(std::min(detections.size(), most_detections));
  std::ranges::stable_sort(truths, {}, &Annotation::is_crowd);
  std::vector<std::bitset<iou_thresholds>> is_taken(truths.size());
  std::vector<double> overlaps(truths.size());
  std::vector<Verdict> verdicts;
  for (const ScoredBox& found : detections) {
    Verdict& verdict = verdicts.emplace_back(Verdict{found.score});
    std::ranges::transform(truths, overlaps.begin(),
                           [&](const Annotation& truth) { return coco_overlap(found.box, truth); });
    for (int level = 0; level < iou_thresholds; ++level) {
      double least = 0.5 + 0.05 * level;
      std::optional<size_t> best;
      for (size_t at = 0; at < truths.size(); ++at) {
        if (best && !truths[*best].is_crowd && truths[at].is_crowd) break;
        if ((is_taken[at][level] && !truths[at].is_crowd) || overlaps[at] < least) continue;
        least = overlaps[at];
        best = at;
      }
      if (!best) continue;
      is_taken[*best][level] = true;
      (truths[*best].is_crowd ? verdict.is_ignored : verdict.is_right)[level] = true;
    }
  }
  return verdicts;
}

std::array<double, iou_thresholds> average_precisions(std::vector<Verdict> verdicts, int64_t objects) {
  constexpr int recall_points = 101;
  std::ranges::stable_sort(verdicts, std::greater(), &Verdict::score);
  std::array<double, iou_thresholds> averages{};
  for (int level = 0; level < iou_thresholds; ++level) {
    std::vector<double> precisions;  // At each right detection.
    for (double counted = 0; const Verdict& verdict : verdicts) {
      if (!verdict.is_ignored[level]) ++counted;
      if (verdict.is_right[level]) precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
    }
    for (size_t at = precisions.size(); at > 1; --at)
      precisions[at - 2] = std::max(precisions[at - 2], precisions[at - 1]);
    size_t at = 0;
    for (int point = 0; point < recall_points; ++point) {
      while (at < precisions.size() && static_cast<double>(at + 1) / static_cast<double>(objects) < point * 0.01) ++at;
      if (at < precisions.size()) averages[level] += precisions[at] / recall_points;
    }
  }
  return averages;
}

}  // namespace junco::datasets
