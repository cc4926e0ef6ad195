#include "vision/task_context.h"

#include <cmath>

#include "base/fail.h"
#include "platform/paths.h"
#include "vision/float_view.h"
#include "vision/preprocess/image_input.h"

namespace junco {
namespace {

TaskOptions with_stored_options(TaskOptions options, const vision::StoredOptions& stored) {
  if (options.layout.empty() && options.outputs.empty()) options.layout = stored.layout;
  if (options.anchors.empty()) options.anchors = stored.anchors;
  if (!options.aspect) options.aspect = stored.aspect;
  if (!options.antialias) options.antialias = stored.antialias;
  options.bgr = options.bgr || stored.bgr;
  return options;
}

/// Whether an output has a data-dependent shape, whose dynamic dimensions are 1 until the first run.
bool has_dynamic_shape(const Tensor& output) {
  if (output.shape().rank() == 0) return true;  // A frozen graph does not even give the rank.
  const Shape& signature = output.info().shape_signature;
  for (int axis = 1; axis < std::min(signature.rank(), output.shape().rank()); ++axis) {
    if (signature[axis] == -1 && output.shape()[axis] == 1) return true;
  }
  return false;
}

}  // namespace

const TaskOptions& checked_options(const TaskOptions& options) {
  const float overlap = options.overlap.value_or(0);
  require_argument(!std::isnan(options.threshold.value_or(0)), "the threshold is not a number");
  require_argument(options.top.value_or(0) >= 0, "top cannot be negative, but is {}; 0 keeps all results",
                   options.top.value_or(0));
  require_argument(overlap >= 0 && overlap <= 1, "the overlap must be from 0 to 1, not {}", overlap);
  require_argument(options.labels.empty() || options.label_names.empty(), "give a label file or names, not both");
  for (const size_t count : {options.mean.size(), options.deviation.size()})
    require_argument(count != 2 && count <= 3, "a mean or a deviation is one number or three, not {}", count);
  for (const float mean : options.mean) require_argument(std::isfinite(mean), "a mean must be finite, not {}", mean);
  for (const float deviation : options.deviation)
    require_argument(std::isnormal(deviation), "a deviation must be finite and not 0, but is {}", deviation);
  require_argument(
      options.anchors.size() % 2 == 0 && std::ranges::all_of(options.anchors, [](float size) { return size > 0; }),
      "anchors are pairs of a width and a height, each above 0");
  require_argument(options.pixels.empty() || std::ranges::count(vision::pixel_ranges, options.pixels) > 0,
                   "there is no pixel range '{}'; there are {}", options.pixels, join(vision::pixel_ranges));
  require_argument(options.pixels.empty() || (options.mean.empty() && options.deviation.empty()),
                   "give a pixel range, or a mean and a deviation, not both");
  return options;
}

std::optional<vision::LabelFile> label_file_of(const TaskOptions& options, const vision::Metadata& metadata) {
  if (!options.labels.empty()) return vision::read_labels(options.labels);
  if (!options.label_names.empty()) return vision::LabelFile{"the list of labels", options.label_names};
  return metadata.labels;
}

EngineOptions engine_options(const TaskOptions& options) {
  EngineOptions wanted{options.device, options.threads, options.signature, options.shapes};
  wanted.delegates = options.delegates;
  wanted.twin = options.twin;
  wanted.gpu = options.gpu;
  wanted.precision = options.precision;
  return wanted;
}

TaskContext::TaskContext(const Model& source, const TaskOptions& chosen)
    : model(source),
      original(source),
      metadata(vision::read_metadata(model)),
      options(checked_options(with_stored_options(chosen, metadata.stored))),
      label_file(label_file_of(options, metadata)),
      engine(make_engine()) {
  model = engine.model();
  if (has_twin()) {
    std::map<std::string, Shape> shapes = options.shapes;
    input = vision::find_image_input(*this, shapes);
    choose_outputs();
    note("twin", to_utf8(model.path()));
  }
  vision::fill_companion_inputs(*this);
  if (std::ranges::any_of(output_tensors(), has_dynamic_shape)) {
    engine.run();
    engine.reset_state();
  }
  for (const Tensor& tensor : output_tensors()) outputs.push_back(tensor.info());
  if (chosen_outputs.empty()) outputs = (joined_ = vision::JoinedOutputs(outputs)).infos();
  configure_preprocessing({});
  for (const std::string& problem : metadata.problems) findings.push_back({"ignored", problem});
}

Engine TaskContext::make_engine() {
  EngineOptions wanted = engine_options(options);
  input = vision::find_image_input(*this, wanted.shapes);
  choose_outputs();
  const std::vector<TensorInfo> all_outputs = model.outputs(options.signature);
  for (const int index : chosen_outputs) {
    if (std::ranges::count(all_outputs, index, &TensorInfo::index) == 0) wanted.keep.push_back(index);
  }
  return Engine(model, wanted);
}

void TaskContext::choose_outputs() {
  chosen_outputs = vision::map_to_vector(options.outputs, [&](const std::string& name) {
    const std::optional<int> index = vision::index_of(model, options.signature, name, false);
    if (!index) refuse(text("has no tensor '{}'; 'junco inspect' lists its outputs", name));
    return *index;
  });
}

int TaskContext::original_index(const TensorInfo& tensor) const {
  if (!has_twin()) return tensor.index;
  for (const auto ports : {&Model::inputs, &Model::outputs}) {
    const std::vector<TensorInfo> own = (model.*ports)(options.signature);
    const std::vector<TensorInfo> theirs = (original.*ports)(options.signature);
    if (std::ranges::count(own, tensor.index, &TensorInfo::index) == 0) continue;
    // A twin's tensors may come in another order.
    const auto found = theirs.size() == 1 && own.size() == 1
                           ? theirs.begin()
                           : std::ranges::find(theirs, tensor.name, &TensorInfo::name);
    if (found != theirs.end()) return found->index;
  }
  return -1;
}

std::vector<Tensor> TaskContext::output_tensors() const {
  if (chosen_outputs.empty()) return joined_.joins_any() ? joined_(engine.outputs()) : engine.outputs();
  return vision::map_to_vector(chosen_outputs, [&](int index) { return engine.tensor(index); });
}

void TaskContext::note(const std::string& topic, const std::string& value, bool assumed) {
  const auto earlier = std::ranges::find(findings, topic, &Finding::topic);
  (earlier != findings.end() ? *earlier : findings.emplace_back()) = {topic, value, assumed};
}

void TaskContext::refuse_outputs(std::string_view description) const {
  refuse(undecodable(text("gives {}{}", output_shapes(), description)));
}

void TaskContext::refuse(const std::string& cause) const {
  fail(ErrorCategory::invalid_argument, "{} {}", model_name(), cause);
}

void TaskContext::configure_preprocessing(const PreprocessDefaults& for_layout) {
  const PreprocessDefaults defaults =
      for_layout.pixels.empty() ? vision::recognize_architecture(*this).value_or(for_layout) : for_layout;
  input.padding = for_layout.padding;
  pads_after = for_layout.pads_after;
  input.bgr = options.bgr || options.pixels == "caffe" || defaults.bgr;
  const char* colors = input.channels == 1 ? "grey" : input.bgr ? "BGR" : "RGB";
  std::ranges::find(findings, "image", &Finding::topic)->value =
      text("{} by {}, {}, {}, {}", input.size.width, input.size.height, colors, input.channels_first ? "NCHW" : "NHWC",
           input.dtype);
  vision::choose_normalization(*this, defaults);
  aspect = options.aspect.value_or(for_layout.aspect == Aspect::stretch ? defaults.aspect : for_layout.aspect);
  note("aspect", std::string(vision::aspect_names[static_cast<size_t>(aspect)]), !options.aspect);
  input.filter = !options.antialias   ? defaults.filter
                 : *options.antialias ? std::max(defaults.filter, ResizeFilter::antialiased_bilinear)
                                      : ResizeFilter::bilinear;
  constexpr std::array filters{"bilinear", "bilinear, antialiased", "bicubic, antialiased"};
  note("filter", filters[static_cast<size_t>(input.filter)], !options.antialias);
}

void TaskContext::check_pixels() const {
  if (!pixel_problem.empty()) refuse(pixel_problem);
}

const Stem& TaskContext::stem() {
  if (stem_) return *stem_;
  const std::vector<TensorInfo> inputs = original.inputs(options.signature);
  std::vector<Shape> shapes(inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    shapes[position] = has_twin() ? inputs[position].shape : engine.input(position).shape();
  }
  const size_t position = std::ranges::find(inputs, original_index(image_info()), &TensorInfo::index) - inputs.begin();
  return stem_.emplace(position < inputs.size() ? Stem::of(original, options.signature, shapes, position) : Stem{});
}

const std::optional<vision::FirstLayer>& TaskContext::first_layer() {
  return first_layer_ ? *first_layer_ : first_layer_.emplace(vision::FirstLayer::of(stem()));
}

size_t TaskContext::subgraph() const {
  const auto found = std::ranges::find(original.signatures(), options.signature, &Signature::key);
  return options.signature.empty() || found == original.signatures().end() ? 0 : found->subgraph;
}

vision::Labels TaskContext::labels_for(vision::Classes classes) {
  labels = vision::Labels(classes.count);
  note("labels", "none");
  if (label_file) {
    // The model's own label list may be too short, which must not make the model unusable.
    const bool is_own = options.labels.empty() && options.label_names.empty();
    try {
      labels = vision::Labels(*label_file, classes);
    } catch (const Error& error) {
      if (!is_own) throw;
      if (classes.kind == vision::Classes::Kind::ssd) labels = vision::Labels(*label_file, {0, classes.kind});
      findings.push_back({"mismatch", error.what()});
    }
    if (labels.size() > 0) note("labels", text("{} from {}", labels.size(), label_file->origin));
  }
  labels.filter(options.allow, options.deny);
  return labels;
}

float TaskContext::threshold(float fallback) {
  std::optional<float> stored;
  for (const TensorInfo& output : outputs) stored = stored ? stored : metadata_of(output).threshold;
  default_threshold = stored.value_or(fallback);
  const float value = options.threshold.value_or(default_threshold);
  if (std::isfinite(value)) note("threshold", text("{}", value), !options.threshold && !stored);
  return value;
}

size_t TaskContext::top(int fallback) const {
  const int count = options.top.value_or(fallback);
  return count == 0 ? SIZE_MAX : count;
}

void TaskContext::check_layout(const std::vector<std::string_view>& known) const {
  // A stored layout is for one task, and must not keep the model from another, such as `embed`.
  if (options.layout.empty() || options.layout == metadata.stored.layout ||
      std::ranges::count(known, options.layout) > 0)
    return;
  fail(ErrorCategory::invalid_argument, "this task has no layout '{}'; it has {}", options.layout,
       known.empty() ? "none" : join(known));
}

const vision::TensorMetadata& TaskContext::metadata_of(const TensorInfo& tensor) const {
  static const vision::TensorMetadata none;
  const auto found = metadata.tensors.find(original_index(tensor));
  return found != metadata.tensors.end() ? found->second : none;
}

int64_t TaskContext::input_channels_of(const NodeInfo& node, size_t position) const {
  if (position >= node.inputs.size() || node.inputs[position] < 0) return 0;
  return (has_twin() ? original.tensors(options.signature) : engine.tensor_infos())[node.inputs[position]].shape.back();
}

std::string describe_tensors(const std::vector<TensorInfo>& tensors) {
  return join(
      vision::map_to_vector(tensors, [](const TensorInfo& info) { return text("{} {}", info.name, info.shape); }));
}

std::string undecodable(std::string_view description) {
  return text("{}; no task decodes this. Get the raw outputs with 'junco run', or subclass VisionTask to decode them",
              description);
}

}  // namespace junco
