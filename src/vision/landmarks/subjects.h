#pragma once

// What differs between hands, faces and bodies: the points, and how each is cropped. The numbers are MediaPipe's.

#include <span>
#include <string_view>

#include "junco/model.h"
#include "junco/results.h"
#include "vision/landmarks/rotated_crop.h"

namespace junco::vision {

struct Subject {
  std::string_view noun;
  int64_t detector_keypoints;
  int64_t points;                           ///< That the landmark model gives.
  int64_t columns;                          ///< For each point: x, y and z, and then any visibility and presence.
  int64_t reported;                         ///< How many of the points are landmarks. The rest only guide the crop.
  std::span<const std::string_view> names;  ///< Empty if the points are numbered.
  float depth_scale;                        ///< What z is multiplied by.
  RotatedRect (*crop_detection)(const Detection& found);
  RotatedRect (*crop_points)(std::span<const Landmark> points);
};

/// The subject of a landmark model, by the size of an output. Null for any other model.
const Subject* subject_of(const Model& model);

/// Whether the model is a Blaze detector whose keypoints are those that the subject's crop needs.
bool detects(const Model& model, const Subject& subject);

}  // namespace junco::vision
