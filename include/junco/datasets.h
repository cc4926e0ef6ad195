#pragma once

// Work on a whole folder of pictures: measuring a model's accuracy, and calibrating its quantisation.

#include "junco/task.h"

namespace junco {

/// For a classifier, `top1` and `top5` are set; for a detector, `map50` and `map50_95`. All run from 0 to 1.
struct Accuracy {
  std::optional<double> top1 = {};
  std::optional<double> top5 = {};
  std::optional<double> map50 = {};
  std::optional<double> map50_95 = {};

  /// The one to rank by.
  double main() const { return top1.value_or(map50_95.value_or(0)); }
};

struct Evaluation {
  struct Class {
    std::string label;
    int64_t count = 0;  ///< Of its pictures, or of its objects.
    Accuracy accuracy;
  };

  struct Trial {
    std::string pixels;
    Accuracy accuracy;
  };

  int64_t images = 0;
  Accuracy accuracy;
  std::vector<Class> classes;  ///< Those that the data set has examples of, the worst first.
  Milliseconds time{};         ///< The median for a picture, from its pixels to its results.
  int threads = 1;             ///< That each picture had. Several pictures run at once.
  size_t model_bytes = 0;

  /// If the model's pixel range was unknown: how each usual one did on a sample, the best first. That one was used.
  std::vector<Trial> trials;
};

/// Called regularly, on the caller's thread. It may throw, to stop the work.
using ProgressCallback = std::function<void(double fraction)>;

/// Top-1 and top-5 accuracy on a folder that has a folder of pictures for each class, or COCO's box mAP on YOLO or COCO
/// annotations. docs/accuracy.md describes the layouts. `threads` is for all pictures together.
JUNCO_API Evaluation evaluate(const ModelSource& model, const std::filesystem::path& dataset,
                              const TaskOptions& options = {}, const ProgressCallback& on_progress = {});

constexpr size_t default_calibration_pictures = 500;

/// Full-integer quantisation, calibrated on the pictures in a folder and below it. They are prepared as by the model's
/// task with `task`, and the file's metadata records that preprocessing. Beyond `max_pictures`, they are sampled
/// evenly.
JUNCO_API std::vector<uint8_t> quantize_on_pictures(const Model& model, const std::filesystem::path& folder,
                                                    ConvertOptions options = {}, TaskOptions task = {},
                                                    size_t max_pictures = default_calibration_pictures);

}  // namespace junco
