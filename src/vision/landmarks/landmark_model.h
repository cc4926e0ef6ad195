#pragma once

#include "junco/task.h"
#include "vision/decoders/scores.h"
#include "vision/landmarks/subjects.h"

namespace junco::vision {

constexpr PreprocessDefaults landmark_defaults{"MediaPipe's landmark models", "0..1", Aspect::fit};

/// Finds the points of one object in its crop.
class LandmarkModel : public TaskBase {
 public:
  LandmarkModel(const Model& model, const Subject& subject, const TaskOptions& options);

  /// All of the model's points, in the image's pixels. Without a crop, it is the whole image or its region.
  Landmarks find(const Image& image, const std::optional<RotatedRect>& crop);

 private:
  bool uses_image_tensor() const override { return false; }

  /// In the pixels of the model's input.
  Landmarks decode();

  const Subject& subject_;
  size_t points_ = 0;  // These four are positions among the outputs.
  size_t presence_ = 0;
  std::optional<size_t> handedness_;
  std::optional<size_t> heat_maps_;
  ScoreEncoding encoding_;
  std::vector<uint8_t> pixels_;
};

}  // namespace junco::vision
