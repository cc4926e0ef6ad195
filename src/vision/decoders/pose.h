#pragma once

#include "junco/results.h"
#include "vision/task_context.h"

namespace junco::vision {

constexpr PreprocessDefaults movenet_defaults{"MoveNet", "0..255", Aspect::fit};
constexpr PreprocessDefaults posenet_defaults{"PoseNet", "-1..1", Aspect::fit};

/// How to read poses from one family's outputs.
struct PoseLayout {
  /// Returns at least the poses that reach the threshold, in input pixels and without keypoint names.
  std::function<std::vector<Pose>(std::span<const Tensor> outputs, float threshold)> find;
  int64_t keypoints = 0;
  float threshold = 0.2f;
};

/// For a model that gives a heat map for each keypoint, alone or with maps of offsets. Nothing for any other.
std::optional<PoseLayout> heat_map_layout(TaskContext& context);

}  // namespace junco::vision
