// Turns task options into metadata, and checks that a task then reads the model in the same way without them.

#include "base/fail.h"
#include "vision/decoders/registry.h"

namespace junco {
namespace {

/// The output whose labels a task reads: the chosen one, one that has labels, or one with a score for each class.
size_t labeled_position(const TaskContext& context) {
  const std::vector<TensorInfo> outputs = context.model.outputs();
  const auto rank = [&](const TensorInfo& info) {
    return std::tuple(std::ranges::count(context.chosen_outputs, info.index),
                      context.metadata_of(info).labels.has_value(),
                      info.shape.rank() > 0 && info.shape.back() == context.labels.count());
  };
  return std::ranges::max_element(outputs, {}, rank) - outputs.begin();
}

/// A line for each id from `first` on.
std::vector<std::string> label_lines(const std::map<int, std::string>& names, int first, int64_t classes) {
  std::vector<std::string> lines;
  for (int id = first; id < std::max<int64_t>(names.rbegin()->first + 1, classes); ++id)
    lines.push_back(names.contains(id) ? names.at(id) : "???");
  return lines;
}

bool reads_back(const std::vector<uint8_t>& file, const TaskContext& wanted, const std::map<int, std::string>& names) {
  const Model model = Model::load(std::as_bytes(std::span(file)), {}, {.limits = wanted.model.limits()});
  TaskContext context(model, {.device = "cpu",
                              .shapes = wanted.options.shapes,
                              .input = wanted.options.input,
                              .outputs = wanted.options.outputs});
  vision::suggest(context);
  return std::ranges::includes(context.labels.names(), names);
}

}  // namespace

std::vector<uint8_t> add_metadata(const ModelSource& source, const TaskOptions& given) {
  TaskOptions options = given;
  options.twin.emplace();
  TaskContext context(source.model, options);
  if (context.subgraph() != 0) context.refuse("can have metadata only for its main signature");
  const vision::Suggestion suggestion = vision::suggest(context);
  const bool has_labels = !options.labels.empty() || !options.label_names.empty();
  if (suggestion.command.empty() && (has_labels || !options.layout.empty() || !options.anchors.empty())) {
    if (!suggestion.problem.empty()) throw Error(ErrorCategory::invalid_argument, suggestion.problem);
    context.refuse_outputs(", so there is nothing to give labels or a layout to");
  }
  const vision::StoredOptions& earlier = context.metadata.stored;
  const TaskOptions& all = context.options;
  const bool overrides_labels = earlier.overrides_labels || (has_labels && !context.metadata.ultralytics_task.empty());
  vision::MetadataChanges changes{
      .image_position = context.input.position,
      .is_grey = context.input.channels == 1,
      .normalization = context.normalization,
      .labeled_position = labeled_position(context),
      .stored = {all.layout, all.anchors, all.aspect, all.antialias, context.input.bgr, overrides_labels}};
  // What is only a family's convention must not come to look like a fact.
  if (options.pixels.empty() && options.mean.empty() && options.deviation.empty()) changes.normalization.reset();
  if (!has_labels) return vision::write_metadata(source.model, changes);

  const std::map<int, std::string> names = context.labels.names();
  if (names.empty())
    context.refuse("has several heads or none; name the one that the labels are for with the option `outputs`");
  // Some detectors count their classes from 1, and their lists start there. An SSD's count may include a background.
  for (const int first : {0, names.begin()->first}) {
    for (const int64_t classes : {int64_t{0}, context.labels.count()}) {
      changes.labels = label_lines(names, first, classes);
      if (std::vector<uint8_t> file = vision::write_metadata(source.model, changes); reads_back(file, context, names))
        return file;
    }
  }
  context.refuse("cannot hold these labels: as a list with one name on each line, they would not be read the same way");
}

}  // namespace junco
