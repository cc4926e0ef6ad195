#pragma once

// What the families of detectors have in common.

#include "vision/reals.h"
#include "vision/survey.h"

namespace junco::vision {

struct Candidate {
  int id = 0;
  float score = 0;
  Box box;          ///< In the input's pixels.
  int64_t row = 0;  ///< Of the output that it came from.
};

/// How one family's outputs hold boxes.
struct BoxLayout {
  using Finder = std::function<std::vector<Candidate>(std::span<const Tensor> outputs, float threshold)>;

  Finder find;  ///< Gives at least those that reach the threshold.
  Classes classes;
  float threshold = 0.4f;
  std::optional<float> overlap = {};  ///< Unset if the model has suppressed overlaps itself.
};

/// Drops each candidate that overlaps a better one of its class, and keeps at most `most`. They must be sorted.
void suppress_overlaps(std::vector<Candidate>& candidates, float overlap, size_t most);

/// A class id that a model gave as a real number; -1 if it is none.
int class_id(float value);

bool has_ssd_outputs(const Survey& survey);
bool has_anchored_outputs(const Survey& survey);
bool has_distribution_outputs(const Survey& survey);

BoxLayout ssd_layout(Survey& survey);
BoxLayout anchored_layout(Survey& survey);
BoxLayout distribution_layout(Survey& survey);

}  // namespace junco::vision
