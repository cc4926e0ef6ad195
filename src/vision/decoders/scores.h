#pragma once

#include "junco/results.h"
#include "vision/float_view.h"
#include "vision/probe_runner.h"

namespace junco::vision {

/// How far rounding and quantisation may take a score beyond 0 to 1.
constexpr float score_slack = 0.05f;

/// How an output encodes scores: as they are, scaled (percent or 0..255), or as logits.
struct ScoreEncoding {
  static constexpr float percent = 100;

  /// Infers it from a detector's scores for a nearly empty image. Nothing if they cannot be scores.
  static std::optional<ScoreEncoding> of(std::span<const float> numbers);

  float operator()(float number) const { return logits ? sigmoid(number) : number / full; }

  /// The threshold as a raw value, slightly lowered, so that rows can be skipped without a sigmoid.
  float raw_threshold(float threshold) const;

  /// A suffix for `junco inspect`, such as ", as logits"; empty for plain scores.
  std::string description() const;

  bool logits = false;
  float full = 1;  ///< The number for a score of 1, unless they are logits.
};

inline bool holds_scores(const Range& range) { return range.is_within(-score_slack, 1 + score_slack); }

/// The `top` best of the classes that reach the threshold and that the labels keep.
std::vector<Classification> best_classes(std::span<const float> scores, const Labels& labels, float threshold,
                                         size_t top, const std::string& head = {});

[[noreturn]] void fail_as_no_score(float number);

/// Clamps rounding errors; anything further outside 0..1 is an error.
inline float checked_score(float score) {
  if (score < -score_slack || score > 1 + score_slack) fail_as_no_score(score);
  return std::clamp(score, 0.0f, 1.0f);
}

}  // namespace junco::vision
