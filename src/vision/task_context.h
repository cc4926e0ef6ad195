#pragma once

#include "junco/tasks.h"
#include "platform/paths.h"
#include "vision/joined_outputs.h"
#include "vision/metadata/labels.h"
#include "vision/metadata/metadata.h"
#include "vision/preprocess/first_layer.h"

namespace junco {

/// The preprocessing that a family of models expects, where a model does not say.
struct PreprocessDefaults {
  std::string_view family = {};  ///< Its name, for `inspect`.
  std::string_view pixels = {};  ///< As `TaskOptions::pixels`. Empty if the family has no single range.
  Aspect aspect = Aspect::stretch;
  uint8_t padding = 0;
  bool bgr = false;
  ResizeFilter filter = ResizeFilter::bilinear;
  bool pads_after = false;  ///< Whether a letterbox has the image in its top left corner.
};

/// Throws for a value that no task takes.
const TaskOptions& checked_options(const TaskOptions& options);

EngineOptions engine_options(const TaskOptions& options);

/// The labels that the options name, or else the model's own.
std::optional<vision::LabelFile> label_file_of(const TaskOptions& options, const vision::Metadata& metadata);

/// Names and shapes, for messages.
std::string describe_tensors(const std::vector<TensorInfo>& tensors);

/// Appends to an error message what a user can do with outputs that no task decodes.
std::string undecodable(std::string_view description);

/// A task's model and engine, and what has been inferred about its preprocessing and outputs.
struct TaskContext {
  TaskContext(const Model& source, const TaskOptions& chosen);

  /// Records a finding for `junco inspect`, replacing any earlier one on the topic.
  void note(const std::string& topic, const std::string& value, bool assumed = false);

  std::string model_name() const { return model.path().empty() ? "the model" : to_utf8(model.path()); }

  /// Throws an `invalid_argument` error whose message is the model's name followed by `cause`.
  [[noreturn]] void refuse(const std::string& cause) const;

  /// The same for outputs that no task decodes. `description` follows their names and shapes.
  [[noreturn]] void refuse_outputs(std::string_view description) const;

  /// Chooses the normalisation and the resizing. The constructor calls it with no defaults; a decoder calls it again if
  /// the output layout reveals the model's family.
  void configure_preprocessing(const PreprocessDefaults& for_layout);

  /// Throws unless an option or the model gives the pixel range.
  void check_pixels() const;

  TensorInfo image_info() const { return engine.input(input.position).info(); }

  /// The first ops that `original` applies to its image, and statistics of their weights. Both are cached.
  const Stem& stem();
  const std::optional<vision::FirstLayer>& first_layer();

  /// The position in `original` of the graph that is run.
  size_t subgraph() const;

  /// The labels that the options name, or else the model's own, with the allow and deny lists applied.
  vision::Labels labels_for(vision::Classes classes);

  /// The score threshold from the options, else from the metadata, else `fallback`.
  float threshold(float fallback);

  /// The option `top`, else `fallback`. "All" is returned as `SIZE_MAX`.
  size_t top(int fallback = 0) const;

  /// Throws unless the layout option is empty or one of these.
  void check_layout(const std::vector<std::string_view>& known) const;

  /// The index in `original` of one of the engine's tensors, or -1.
  int original_index(const TensorInfo& tensor) const;
  const vision::TensorMetadata& metadata_of(const TensorInfo& tensor) const;

  /// The size of the last axis of a node's input; 0 if it has none.
  int64_t input_channels_of(const NodeInfo& node, size_t position) const;

  std::string output_shapes() const { return describe_tensors(outputs); }
  std::vector<Tensor> output_tensors() const;

  /// Whether a table among `outputs` was put together from parts that have a scale each.
  bool has_joined_outputs() const { return joined_.joins_any(); }

  Model model;     ///< The one that the engine runs.
  Model original;  ///< Differs if `model` is an Edge TPU twin, which has an opaque graph and no metadata.
  vision::Metadata metadata;
  TaskOptions options;
  std::optional<vision::LabelFile> label_file;
  std::vector<Finding> findings;
  ImageInput input;
  std::optional<Normalization> normalization;  ///< Also where `input` has none because quantisation undoes it.
  std::string pixel_problem;                   ///< Why the pixel range is unknown; empty if it is known.
  Aspect aspect = Aspect::stretch;
  bool pads_after = false;
  vision::Labels labels = vision::Labels();  ///< What `labels_for` returned last.
  float default_threshold = 0;
  std::shared_ptr<float> box_threshold = std::make_shared<float>();  ///< A detector's decoder reads it in each run.
  Detector::RawOutputs raw_outputs = Detector::RawOutputs::other;
  std::vector<int> chosen_outputs;  ///< Tensor indices from the option `outputs`; empty for all outputs.
  Engine engine;
  std::vector<TensorInfo> outputs;

 private:
  Engine make_engine();
  void choose_outputs();
  bool has_twin() const { return model != original; }

  vision::JoinedOutputs joined_;
  std::optional<Stem> stem_;
  std::optional<std::optional<vision::FirstLayer>> first_layer_;
};

}  // namespace junco
