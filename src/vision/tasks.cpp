#include "base/fail.h"
#include "vision/families.h"
#include "vision/reals.h"

namespace junco {
namespace {

struct Family {
  const char* command;
  const char* noun;
  bool (*suits)(const Survey&);
  void (*choose)(Survey&);
};

template <auto Choose>
void try_out(Survey& survey) {
  Choose(survey);
}

// The more particular first: a pose model's output could pass for a detector's.
constexpr std::array<Family, 4> families{{
    {"pose", "a pose estimator", vision::looks_like_pose_estimator, try_out<vision::choose_pose_estimator>},
    {"detect", "a detector", vision::looks_like_detector, try_out<vision::choose_detector>},
    {"segment", "a segmenter", vision::looks_like_segmenter, try_out<vision::choose_segmenter>},
    {"classify", "a classifier", vision::looks_like_classifier, try_out<vision::choose_classifier>},
}};

const Family* family_of(const Survey& survey) {
  const auto* found = std::ranges::find_if(families, [&](const Family& family) { return family.suits(survey); });
  return found == families.end() ? nullptr : found;
}

}  // namespace

void vision::refuse_as_other_kind(const Survey& survey, std::string_view what) {
  const Family* family = family_of(survey);
  if (family == nullptr || family->noun == what) {
    survey.refuse(text("is not {} of a known layout: it gives {}", what, survey.output_shapes()));
  }
  survey.refuse(text("is not {}: it gives {}, as {} does; use `{}`", what, survey.output_shapes(), family->noun,
                     family->command));
}

size_t vision::only_output(const Survey& survey, std::string_view what,
                           const std::function<bool(const TensorInfo&)>& suits) {
  const auto is_usable = [&](const TensorInfo& info) { return holds_numbers(info.dtype) && suits(info); };
  const auto count = std::ranges::count_if(survey.outputs, is_usable);
  if (count == 0 || (survey.outputs.size() > 1 && (looks_like_detector(survey) || looks_like_pose_estimator(survey)))) {
    refuse_as_other_kind(survey, what);
  }
  if (count > 1) survey.refuse(text("gives {}; name one with the option `outputs`", survey.output_shapes()));
  return std::ranges::find_if(survey.outputs, is_usable) - survey.outputs.begin();
}

Classifier::Classifier(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::choose_classifier) {}

Detector::Detector(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::choose_detector) {}

Segmenter::Segmenter(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::choose_segmenter) {}

PoseEstimator::PoseEstimator(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::choose_pose_estimator) {}

Embedder::Embedder(const ModelSource& source, const TaskOptions& options)
    : ReadyTask(source, options, vision::choose_embedder) {}

std::vector<Finding> describe_task(const ModelSource& source, const TaskOptions& options) {
  Survey survey(source.model, options);
  const Family* family = family_of(survey);
  try {
    if (family != nullptr) family->choose(survey);
  } catch (const Error& error) {
    survey.note("problem", error.what());
  }
  survey.findings.insert(survey.findings.begin(), {"task", family != nullptr ? family->command : "unknown"});
  return survey.findings;
}

}  // namespace junco
