#include "vision/decoders/registry.h"

#include "base/fail.h"
#include "vision/float_view.h"
#include "vision/landmarks/landmark_model.h"
#include "vision/preprocess/image_input.h"

namespace junco {
namespace vision {
namespace {

struct TaskKind {
  std::string_view command;
  std::string_view noun;
  std::optional<AnyDecoder> (*choose)(TaskContext&);
  bool is_suggested = true;
};

// Suggestions go in this order, the most specific task first: a detector can also read a pose model's boxes. Nearly any
// output would pass for an embedding.
constexpr std::array task_kinds{
    TaskKind{"pose", "a pose estimator", choose_pose_estimator},
    TaskKind{"detect", "a detector", choose_detector},
    TaskKind{"segment", "a segmenter", choose_segmenter},
    TaskKind{"depth", "a depth estimator", choose_depth_estimator},
    TaskKind{"image-to-image", "an image-to-image model", choose_image_to_image},
    TaskKind{"classify", "a classifier", choose_classifier},
    TaskKind{"embed", "an embedder", choose_embedder, false},
};

const TaskKind& kind_of(std::string_view command) {
  const auto found = std::ranges::find(task_kinds, command, &TaskKind::command);
  if (found == task_kinds.end()) fail(ErrorCategory::invalid_argument, "there is no task '{}'", command);
  return *found;
}

/// References to everything that choosing a decoder may change.
auto decisions_of(TaskContext& context) {
  return std::tie(context.options, context.label_file, context.findings, context.input, context.normalization,
                  context.pixel_problem, context.aspect, context.pads_after, context.labels, context.default_threshold,
                  context.chosen_outputs, context.outputs);
}

auto copy_of_decisions(TaskContext& context) {
  return std::apply([](const auto&... fields) { return std::tuple(fields...); }, decisions_of(context));
}

/// Drops the options that the user meant for one task, before another is tried.
void reset_task_options(TaskContext& context) {
  context.options.layout.clear();
  context.options.allow = context.options.deny = context.options.label_names = {};
  context.options.labels.clear();
  context.label_file = context.metadata.labels;
  context.configure_preprocessing({});
}

/// `AnyDecoder` lists its alternatives in the order of `task_kinds`.
template <typename Decoder>
Decoder decoder_for(TaskContext& context) {
  return std::get<Decoder>(make_decoder(context, task_kinds[AnyDecoder(Decoder()).index()].command));
}

}  // namespace

Suggestion suggest(TaskContext& context) {
  if (context.options.outputs.empty() && context.outputs.size() > 1 && subject_of(context.model) != nullptr) {
    context.configure_preprocessing(landmark_defaults);
    return {"landmarks", "a landmark model"};
  }
  Suggestion suggestion;
  const auto saved = copy_of_decisions(context);
  for (const TaskKind& kind : task_kinds) {
    try {
      if (kind.is_suggested && kind.choose(context)) return {kind.command, kind.noun};
    } catch (const Error& error) {
      if (suggestion.problem.empty()) suggestion.problem = error.what();
    }
    decisions_of(context) = saved;
  }
  return suggestion;
}

AnyDecoder make_decoder(TaskContext& context, std::string_view command) {
  const TaskKind& wanted = kind_of(command);
  if (std::optional<AnyDecoder> decoder = wanted.choose(context)) return *std::move(decoder);
  const std::string gives = "it gives " + context.output_shapes();
  const std::string layout = context.options.layout;
  reset_task_options(context);
  auto [suggested, noun, problem] = suggest(context);
  if (suggested == command)
    context.refuse(
        text("does not fit the {}: {}; leave that option out", layout.empty() ? "labels" : "layout " + layout, gives));
  if (!suggested.empty())
    context.refuse(text("is not {}: {}, as {} does; use `{}`", wanted.noun, gives, noun, suggested));
  if (problem.starts_with(context.model_name())) problem.replace(0, context.model_name().size(), "it");
  context.refuse(text("is not {} of a known layout: {}", wanted.noun, problem.empty() ? undecodable(gives) : problem));
}

bool task_accepts(TaskContext& context, std::string_view command, std::optional<size_t> position) {
  const auto saved = copy_of_decisions(context);
  bool accepts = false;
  try {
    if (position) {
      const TensorInfo output = context.outputs[*position];
      // The user can only choose it by a name that no other tensor has.
      if (index_of(context.model, context.options.signature, output.name, false) != output.index) return false;
      context.chosen_outputs = {output.index};
      context.outputs = {output};
    }
    reset_task_options(context);
    accepts = kind_of(command).choose(context).has_value();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is the answer.
  }
  decisions_of(context) = saved;
  return accepts;
}

std::vector<size_t> find_outputs(const TaskContext& context, const std::function<bool(const TensorInfo&)>& suits) {
  std::vector<size_t> positions;
  if (context.outputs.size() > 1 && (has_detector_outputs(context) || has_pose_outputs(context))) return positions;
  for (size_t position = 0; position < context.outputs.size(); ++position) {
    if (holds_numbers(context.outputs[position].dtype) && suits(context.outputs[position]))
      positions.push_back(position);
  }
  return positions;
}

void ask_for_output(TaskContext& context, std::string_view command, const std::vector<size_t>& positions) {
  std::vector<std::string> names;
  for (const size_t position : positions) {
    if (task_accepts(context, command, position)) names.push_back(text("'{}'", context.outputs[position].name));
  }
  if (names.empty()) context.refuse_outputs("");
  context.refuse(text("gives {}; for `{}`, name {} with the option `outputs`", context.output_shapes(), command,
                      join(names, " or ")));
}

}  // namespace vision

Classifier::Classifier(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

Detector::Detector(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

void Detector::set_threshold(float threshold) { *context().box_threshold = threshold; }

Detector::RawOutputs Detector::raw_outputs() { return context().raw_outputs; }

Segmenter::Segmenter(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

PoseEstimator::PoseEstimator(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

Embedder::Embedder(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

DepthEstimator::DepthEstimator(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

ImageToImage::ImageToImage(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::decoder_for<Decoder>) {}

Preprocessor::Preprocessor(const ModelSource& source, const TaskOptions& options) : TaskBase(source, options) {
  const vision::Suggestion suggestion = vision::suggest(context());
  task_ = suggestion.command;
  problem_ = suggestion.problem;
}

Tensor Preprocessor::run(const Image& image) {
  prepare(image);
  return engine().input(image_input().position);
}

std::vector<Finding> describe_task(const ModelSource& source, const TaskOptions& options) {
  TaskContext context(source.model, options);
  const auto [command, noun, problem] = vision::suggest(context);
  if (!problem.empty()) context.note("problem", problem);
  context.findings.insert(context.findings.begin(), {"task", std::string(command.empty() ? "unknown" : command)});
  return context.findings;
}

}  // namespace junco
