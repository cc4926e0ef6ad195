#pragma once

// Chooses the decoder for a model. The list of tasks is in registry.cpp, and that of detector families in detector.cpp.

#include <variant>

#include "junco/tasks.h"
#include "vision/task_context.h"

namespace junco::vision {

/// One alternative for each row of the list of tasks, in the same order.
using AnyDecoder = std::variant<PoseEstimator::Decoder, Detector::Decoder, Segmenter::Decoder, DepthEstimator::Decoder,
                                ImageToImage::Decoder, Classifier::Decoder, Embedder::Decoder>;

/// The decoder of the task with this command, such as "detect". If the model does not suit that task, the error names
/// one that accepts it, or else says what the outputs hold.
AnyDecoder make_decoder(TaskContext& context, std::string_view command);

/// The first task that accepts a model, or else the error of the first that recognised its outputs.
struct Suggestion {
  std::string_view command = {};
  std::string_view noun = {};
  std::string problem = {};
};

/// It leaves the context as that task would.
Suggestion suggest(TaskContext& context);

/// Whether a task would accept the model, or just the output at `position`. Ask before advising a user to try it.
bool task_accepts(TaskContext& context, std::string_view command, std::optional<size_t> position = {});

// Each returns nothing if the outputs are not of its kind, and throws if they are but cannot be decoded.
std::optional<AnyDecoder> choose_classifier(TaskContext& context);
std::optional<AnyDecoder> choose_detector(TaskContext& context);
std::optional<AnyDecoder> choose_segmenter(TaskContext& context);
std::optional<AnyDecoder> choose_pose_estimator(TaskContext& context);
std::optional<AnyDecoder> choose_embedder(TaskContext& context);
std::optional<AnyDecoder> choose_depth_estimator(TaskContext& context);
std::optional<AnyDecoder> choose_image_to_image(TaskContext& context);

bool has_detector_outputs(const TaskContext& context);

/// True for MoveNet and PoseNet. YOLO pose models have a detector's outputs.
bool has_pose_outputs(const TaskContext& context);

/// The positions of the numeric outputs that pass a test. None, for a detector or pose model with several outputs.
std::vector<size_t> find_outputs(const TaskContext& context, const std::function<bool(const TensorInfo&)>& suits);

/// Throws an error that offers those of the outputs which the task accepts.
[[noreturn]] void ask_for_output(TaskContext& context, std::string_view command, const std::vector<size_t>& positions);

}  // namespace junco::vision
