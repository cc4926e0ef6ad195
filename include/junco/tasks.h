#pragma once

// The ready-made vision tasks. Each works out its model's layout when it is built, and refuses a model of another kind.
// Lists of results have the best first.

#include "junco/results.h"
#include "junco/task.h"

namespace junco {

/// The base of the tasks below: a task whose constructor chooses its decoder.
template <typename Result>
class ReadyTask : public VisionTask<Result> {
 public:
  using Decoder = std::function<Result(std::span<const Tensor> outputs, const Transform& transform)>;

 protected:
  ReadyTask(const ModelSource& source, const TaskOptions& options, Decoder (*choose)(TaskContext&))
      : VisionTask<Result>(source, options), decoder_(choose(this->context())) {}

  Result decode(const Transform& transform) override { return decoder_(this->outputs(), transform); }

 private:
  Decoder decoder_;
};

class JUNCO_API Classifier : public ReadyTask<std::vector<Classification>> {
 public:
  explicit Classifier(const ModelSource& source, const TaskOptions& options = {});
  ~Classifier() override { close(); }
};

class JUNCO_API Detector : public ReadyTask<std::vector<Detection>> {
 public:
  /// Kinds of raw outputs that other programs decode in ways of their own.
  enum class RawOutputs {
    other,
    detr_queries,   ///< A score for each query and class, and no postprocessing.
    sigmoid_grids,  ///< YOLO's grids, after a sigmoid.
  };

  explicit Detector(const ModelSource& source, const TaskOptions& options = {});
  ~Detector() override { close(); }

 protected:
  /// Replaces the option `threshold`, between runs. Filtering the results is not the same: some layouts merge weak
  /// boxes into strong ones.
  void set_threshold(float threshold);

  RawOutputs raw_outputs();
};

class JUNCO_API Segmenter : public ReadyTask<Segmentation> {
 public:
  explicit Segmenter(const ModelSource& source, const TaskOptions& options = {});
  ~Segmenter() override { close(); }
};

class JUNCO_API PoseEstimator : public ReadyTask<std::vector<Pose>> {
 public:
  explicit PoseEstimator(const ModelSource& source, const TaskOptions& options = {});
  ~PoseEstimator() override { close(); }
};

class JUNCO_API Embedder : public ReadyTask<std::vector<float>> {
 public:
  explicit Embedder(const ModelSource& source, const TaskOptions& options = {});
  ~Embedder() override { close(); }
};

class JUNCO_API DepthEstimator : public ReadyTask<DepthMap> {
 public:
  explicit DepthEstimator(const ModelSource& source, const TaskOptions& options = {});
  ~DepthEstimator() override { close(); }
};

/// For style transfer, denoising, super-resolution and the like. The result is RGB or grey, and owns its pixels.
class JUNCO_API ImageToImage : public ReadyTask<Image> {
 public:
  explicit ImageToImage(const ModelSource& source, const TaskOptions& options = {});
  ~ImageToImage() override { close(); }
};

/// Only the preprocessing of whichever task suits a model, or of none. `convert` calibrates with it.
class JUNCO_API Preprocessor : public TaskBase {
 public:
  explicit Preprocessor(const ModelSource& source, const TaskOptions& options = {});

  /// The command of that task, such as "detect"; empty if there is none, and then `problem` may say why.
  const std::string& task() const { return task_; }
  const std::string& problem() const { return problem_; }

  /// The model's input for an image. The next call overwrites it. One thread at a time may call it.
  Tensor run(const Image& image);

 private:
  std::string task_;
  std::string problem_;
};

/// The model as a .tflite file that needs these options no more: `pixels`, `mean`, `deviation`, `labels` and
/// `label_names` go into standard TFLite metadata, and `layout`, `anchors`, `aspect`, `antialias` and `bgr` into its
/// custom part. Throws if they do not fit the model. `write_file` saves it.
JUNCO_API std::vector<uint8_t> add_metadata(const ModelSource& source, const TaskOptions& options);

/// The findings of the task that suits a model, with that task's name first. Throws if the model takes no image.
JUNCO_API std::vector<Finding> describe_task(const ModelSource& source, const TaskOptions& options = {});

}  // namespace junco
