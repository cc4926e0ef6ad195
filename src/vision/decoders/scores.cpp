#include "vision/decoders/scores.h"

#include "base/fail.h"

namespace junco::vision {

std::optional<ScoreEncoding> ScoreEncoding::of(std::span<const float> numbers) {
  const Range range = Range::of(numbers);
  if (holds_scores(range)) return ScoreEncoding{};
  if (range.high > percent / 4 && holds_scores({range.low / percent, range.high / percent}) &&
      range.low > -1)  // Logits may be as large.
    return ScoreEncoding{.full = percent};
  // Nearly all of a detector's anchors are background, and so have very negative logits.
  if (fraction_of(numbers, [](float number) { return number < -1; }) > 0.9) return ScoreEncoding{.logits = true};
  return std::nullopt;
}

float ScoreEncoding::raw_threshold(float threshold) const {
  if (!logits) return full == 1 ? threshold : threshold * full - 0.001f;
  const float score = std::min(threshold, 0.999f);
  return score > 0 ? std::log(score / (1 - score)) - 0.001f : -INFINITY;
}

std::string ScoreEncoding::description() const {
  return logits ? ", as logits" : full != 1 ? text(", from 0 to {}", full) : "";
}

std::vector<Classification> best_classes(std::span<const float> scores, const Labels& labels, float threshold,
                                         size_t top, const std::string& head) {
  std::vector<int> ids;
  for (int id = 0; id < std::ssize(scores); ++id) {
    if (scores[id] >= threshold && labels.keeps(id)) ids.push_back(id);
  }
  const std::span best = std::span(ids).first(std::min(ids.size(), top));
  std::ranges::partial_sort(ids, ids.begin() + std::ssize(best), {},
                            [&](int id) { return std::pair(-scores[id], id); });
  return map_to_vector(best, [&](int id) { return Classification{id, labels[id], scores[id], head}; });
}

void fail_as_no_score(float number) {
  fail(ErrorCategory::runtime,
       "the model gave {:g} where its layout has a score from 0 to 1, so its outputs hold something else", number);
}

}  // namespace junco::vision
