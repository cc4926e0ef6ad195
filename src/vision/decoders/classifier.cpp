// Decoders for an output that is one vector: class scores, or an embedding.

#include <numeric>

#include "base/fail.h"
#include "vision/decoders/registry.h"
#include "vision/decoders/spatial_map.h"
#include "vision/decoders/yolo.h"
#include "vision/landmarks/subjects.h"

namespace junco::vision {
namespace {

enum class VectorKind {
  classes,
  positions,  ///< Or other measurements, too large to be logits.
  features,   ///< An embedding, or numbers that cannot be identified.
  other,
};

struct VectorContents {
  VectorKind kind = VectorKind::classes;
  ScoreEncoding encoding = {};
  std::string problem = {};      ///< Why it cannot be read as class scores.
  std::string alternative = {};  ///< For features: how to have them read as class scores after all.
};

constexpr ScoreEncoding as_logits{.logits = true};

/// The width of a feature vector is nearly always a multiple of this, and a class count seldom is.
constexpr int64_t feature_step = 64;

VectorContents rejected(const TensorInfo& output, VectorKind kind, std::string_view cause,
                        std::string alternative = {}) {
  return {kind, {}, text("gives {} {}, {}", output.name, output.shape, cause), std::move(alternative)};
}

bool is_near(double number, double expected) { return std::abs(number / expected - 1) < 0.02; }

/// Whether labels confirm that many classes. A model's own may be for another output; ImageNet's count needs none.
bool has_names_for(const TaskContext& context, int64_t count) {
  if (count == 1000 || count == 1001) return true;
  if (!context.options.labels.empty() || !context.options.label_names.empty()) return true;
  return context.label_file && std::abs(static_cast<int64_t>(context.label_file->size()) - count) <= 1;
}

/// The range over all three probes, stopping early at the first negative value.
Range probed_range(ProbeRunner& probes, size_t position) {
  Range range = Range::of(probes.numbers(position));
  for (const ProbeRunner::Picture picture : {ProbeRunner::Picture::black, ProbeRunner::Picture::white}) {
    if (range.low < -score_slack) break;
    const Range more = Range::of(probes.numbers(position, picture));
    range = {std::min(range.low, more.low), std::max(range.high, more.high)};
  }
  return range;
}

/// Looks for signs that an output without labels does not hold class scores.
std::optional<VectorContents> rule_out_classes(const TensorInfo& output, FinalOp final_op,
                                               std::span<const float> numbers, bool is_certain) {
  const Range range = Range::of(numbers);
  // Logits lie around 0.
  const double mean = std::accumulate(numbers.begin(), numbers.end(), 0.0) / std::ssize(numbers);
  if (mean > 15 && (numbers.size() > 2 || !is_certain)) {
    return rejected(
        output, VectorKind::positions,
        undecodable(text("with values up to {:.3g}: positions or measurements, not class scores", range.high)));
  }
  if (numbers.size() >= 16 && range.low < 0 &&
      is_near(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0), 1))
    return rejected(output, VectorKind::features, "of length 1, as an embedding does");
  // Classifiers flatten their last map; feature extractors often leave it as it is.
  const bool is_map = output.shape.rank() == 4 && final_op != FinalOp::unknown;
  if ((is_certain && range.low < 0) || (!is_map && std::ssize(numbers) % feature_step != 0)) return std::nullopt;
  return rejected(output, VectorKind::features, "without a softmax or labels, as an embedding does",
                  ", or give labels if it has that many classes");
}

bool is_vector(const TensorInfo& info) {
  return info.shape.elements() > 0 && std::ranges::count(info.shape, 1) >= info.shape.rank() - 1;
}

/// Works out whether a vector holds class scores, coordinates or an embedding.
VectorContents analyze_vector(const TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes,
                              size_t position) {
  const TensorInfo& output = context.outputs[position];
  const std::string& layout = context.options.layout;
  const FinalOp final_op = tracer.final_op(output);
  const int64_t count = output.shape.elements();
  const bool is_quantized = !output.quantization.empty() && output.quantization.scale() != 0;
  // Old files without quantisation parameters have scores from 0 to 255.
  if (output.dtype == DType::uint8 && !is_quantized) return {VectorKind::classes, {.full = UINT8_MAX}};
  if (final_op == FinalOp::softmax || final_op == FinalOp::sigmoid) {
    if (layout != "logits") return {};
    return rejected(output, VectorKind::other, "which holds scores already, not logits; leave out the option `layout`");
  }
  if (final_op == FinalOp::l2_normalize)
    return rejected(output, VectorKind::features, "of length 1, as an embedding does");
  if (final_op == FinalOp::arg_max)
    return rejected(output, VectorKind::other, undecodable("the id of a class without any scores"));
  if (layout.empty() && context.metadata_of(output).calibration) return {};

  VectorContents asked{VectorKind::classes, {.logits = layout == "logits"}};
  const bool is_named = has_names_for(context, count);
  if (is_named && !layout.empty()) return asked;
  if (is_named && final_op == FinalOp::linear) return {VectorKind::classes, as_logits};
  if (const std::optional<Stem::Range> limits = quantized_range_of(output);
      limits && final_op == FinalOp::unknown && layout.empty()) {
    if (limits->low == 0 && is_near(limits->high, 1)) return {};
  }

  const std::vector<float> numbers = probes.numbers(position);
  if (const Range range = Range::of(numbers); final_op == FinalOp::unknown && count > 1 && range.low >= 0) {
    const double sum = std::accumulate(numbers.begin(), numbers.end(), 0.0);
    for (const float full : {1.0f, ScoreEncoding::percent}) {
      if (is_near(sum, full) && layout.empty() && probed_range(probes, position).is_within(0, full * (1 + score_slack)))
        return {VectorKind::classes, {.full = full}};
    }
  }
  if (!is_named) {
    if (const std::optional<VectorContents> problem = rule_out_classes(output, final_op, numbers, !layout.empty()))
      return *problem;
  }
  if (!layout.empty()) return asked;
  const Range range = probed_range(probes, position);
  if (final_op == FinalOp::unknown) return {VectorKind::classes, {.logits = !holds_scores(range)}};
  if (final_op != FinalOp::tanh && (is_named || range.low < -score_slack)) return {VectorKind::classes, as_logits};
  return rejected(
      output, VectorKind::features,
      text("from {:.3g} to {:.3g} without a softmax or a sigmoid: measurements or features", range.low, range.high),
      is_named ? ", or set the option `layout` to logits if it is a classifier"
               : ", or give labels if it is a classifier");
}

struct ClassDecoder {
  std::vector<Classification> operator()(std::span<const Tensor> outputs, const Transform& /*transform*/) const {
    const FloatView values(outputs[position], shape);
    std::vector<float> scores(values.all().begin(), values.all().end());
    if (encoding.logits && scores.size() > 1) {
      softmax(scores);
    } else if (!is_raw) {
      for (float& score : scores) score = checked_score(encoding(score));
    }
    if (is_binary) scores = {1 - scores[0], scores[0]};
    for (int id = 0; calibration && id < std::ssize(scores); ++id) scores[id] = (*calibration)(id, scores[id]);
    return best_classes(scores, labels, threshold, top, head);
  }

  size_t position;
  Shape shape;
  ScoreEncoding encoding;
  bool is_raw = false;     // The user or a score calibration needs the values unchanged.
  bool is_binary = false;  // A single score, for the second of two labels.
  std::optional<Calibration> calibration = {};
  Labels labels = Labels();
  float threshold = 0;
  size_t top = 0;
  std::string head = {};
};

ClassDecoder class_decoder(TaskContext& context, size_t position, const VectorContents& contents) {
  const TensorInfo output = context.outputs[position];
  // The model's first labels may be those of another head.
  const auto has_labels = [](const auto& entry) { return entry.second.labels.has_value(); };
  if (context.options.labels.empty() && context.options.label_names.empty() && context.model.outputs().size() > 1 &&
      std::ranges::any_of(context.metadata.tensors, has_labels))
    context.label_file = context.metadata_of(output).labels;
  ClassDecoder decoder{
      .position = position,
      .shape = output.shape,
      .encoding = contents.encoding,
      .is_binary = output.shape.elements() == 1 && context.label_file && context.label_file->size() == 2,
      .calibration = context.metadata_of(output).calibration};
  decoder.is_raw = (decoder.calibration || context.options.layout == "scores") && !contents.encoding.logits &&
                   contents.encoding.full == 1;
  context.note("layout", text("{} scores{}", output.shape.elements(), contents.encoding.description()));
  if (decoder.calibration) context.note("calibration", "from the metadata");
  decoder.labels = context.labels_for({decoder.is_binary ? 2 : output.shape.elements()});
  decoder.threshold = context.threshold(-INFINITY);
  decoder.top = context.top(5);
  return decoder;
}

/// The outputs that certainly hold class scores: by their last op, or by their labels in the metadata.
std::vector<size_t> classification_heads(const TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes,
                                         std::vector<size_t> positions) {
  const auto final_op = [&](size_t position) { return tracer.final_op(context.outputs[position]); };
  const bool has_softmax = std::ranges::count(positions, FinalOp::softmax, final_op) > 0;
  const auto kind_of = [&](size_t position) { return analyze_vector(context, tracer, probes, position).kind; };
  // A landmark model's sigmoid says whether it found anything.
  if (std::ranges::count(positions, VectorKind::positions, kind_of) > 0) return {};
  std::erase_if(positions, [&](size_t position) {
    const TensorInfo& output = context.outputs[position];
    const bool is_box = has_softmax && output.shape.elements() == 4;
    const bool is_head = final_op(position) == FinalOp::softmax || context.metadata_of(output).labels ||
                         (final_op(position) == FinalOp::sigmoid && !is_box);
    return !is_head || kind_of(position) != VectorKind::classes;
  });
  return positions;
}

/// The name that tells a user most: the metadata's or a signature's, before the tensor's own.
std::string head_name(const TaskContext& context, const TensorInfo& output) {
  if (const std::string& name = context.metadata_of(output).name; !name.empty()) return name;
  for (const Signature& signature : context.model.signatures()) {
    for (const auto& [name, index] : signature.outputs) {
      if (signature.subgraph == context.subgraph() && index == output.index) return name;
    }
  }
  return output.name;
}

/// Decodes each head on its own. Labels from the options go to the one head that has that many classes.
Classifier::Decoder heads_decoder(TaskContext& context, const GraphTracer& tracer, ProbeRunner& probes,
                                  const std::vector<size_t>& heads) {
  const TaskOptions options = context.options;
  const bool has_given = !options.labels.empty() || !options.label_names.empty();
  const std::optional<LabelFile> given = has_given ? context.label_file : std::nullopt;
  const auto fits = [&](size_t position) {
    const int64_t count = context.outputs[position].shape.elements();
    return given && static_cast<int64_t>(given->size()) == std::max<int64_t>(count, given->size() == 2 ? 2 : 1);
  };
  if ((given && std::ranges::count_if(heads, fits) != 1) || !options.allow.empty() || !options.deny.empty())
    ask_for_output(context, "classify", heads);
  std::vector<ClassDecoder> decoders;
  std::vector<std::string> names;
  for (const size_t position : heads) {
    const TensorInfo output = context.outputs[position];
    context.label_file = fits(position) ? given : context.metadata_of(output).labels;
    decoders.push_back(class_decoder(context, position, analyze_vector(context, tracer, probes, position)));
    decoders.back().head = head_name(context, output);
    names.push_back(text("{} with {} scores", decoders.back().head, output.shape.elements()));
  }
  context.note("layout", text("{} heads", heads.size()));
  context.note("heads", join(names));
  context.labels = Labels();
  return [decoders](std::span<const Tensor> outputs, const Transform& transform) {
    std::vector<Classification> all;
    for (const ClassDecoder& decoder : decoders)
      std::ranges::move(decoder(outputs, transform), std::back_inserter(all));
    return all;
  };
}

/// Refuses a model with several vector outputs, and lists those that a task could decode.
[[noreturn]] void refuse_several_vectors(TaskContext& context, const std::vector<size_t>& positions,
                                         bool wants_classes) {
  const GraphTracer tracer(context);
  ProbeRunner probes(context);
  const auto ends_in = [&](size_t position, FinalOp final_op) {
    return tracer.final_op(context.outputs[position]) == final_op;
  };
  const bool has_softmax =
      std::ranges::any_of(positions, [&](size_t position) { return ends_in(position, FinalOp::softmax); });
  std::vector<size_t> classes;
  std::vector<size_t> features;
  for (const size_t position : positions) {
    const VectorContents contents = analyze_vector(context, tracer, probes, position);
    if (contents.kind == VectorKind::positions) context.refuse(contents.problem);
    const bool is_softmax = ends_in(position, FinalOp::softmax);
    const bool is_box = has_softmax && !is_softmax && context.outputs[position].shape.elements() == 4;
    if (contents.kind == VectorKind::classes && !is_box) classes.push_back(position);
    if (!is_softmax && !ends_in(position, FinalOp::sigmoid)) features.push_back(position);
  }
  if (!classes.empty() && (wants_classes || features.empty())) ask_for_output(context, "classify", classes);
  ask_for_output(context, "embed", features.empty() ? positions : features);
}

/// Whether a model's only output holds boxes, keypoints or class ids, and so is no embedding.
bool is_for_another_task(const TaskContext& context) {
  const TensorInfo& output = context.outputs[0];
  if (!context.chosen_outputs.empty()) return false;
  if (spatial_map_of(output, context.input)) return GraphTracer(context).final_op(output) == FinalOp::arg_max;
  if (has_pose_outputs(context)) return count_ops(context, {"argmax", "topkv2"}) > 0;
  return yolo_output(context) &&
         (!context.metadata.ultralytics_task.empty() || has_anchor_axis(output.shape, context.input.size));
}

}  // namespace

std::optional<AnyDecoder> choose_classifier(TaskContext& context) {
  std::vector<size_t> positions = find_outputs(context, [&](const TensorInfo& info) {
    return is_vector(info) && info.dtype != DType::int32 && info.dtype != DType::int64 &&
           !spatial_map_of(info, context.input);
  });
  if (positions.empty() || (positions.size() > 1 && subject_of(context.model) != nullptr)) return std::nullopt;
  context.check_layout({"scores", "logits"});
  const GraphTracer tracer(context);
  ProbeRunner probes(context);
  if (positions.size() > 1) {
    const std::vector<size_t> heads = classification_heads(context, tracer, probes, positions);
    if (heads.empty()) refuse_several_vectors(context, positions, true);
    for (const size_t position : positions) {
      if (std::ranges::count(heads, position) == 0)
        context.findings.push_back(
            {"ignored", describe_tensors({context.outputs[position]}) + ", which is no classification head"});
    }
    if (heads.size() > 1) return heads_decoder(context, tracer, probes, heads);
    positions = heads;
  }
  const TensorInfo output = context.outputs[positions[0]];
  const VectorContents contents = analyze_vector(context, tracer, probes, positions[0]);
  if (contents.kind == VectorKind::features) {
    const std::string naming = text(" and name '{}' with the option `outputs`", output.name);
    context.refuse(text("{}; use `embed`{}{}", contents.problem, task_accepts(context, "embed") ? "" : naming,
                        contents.alternative));
  }
  if (contents.kind != VectorKind::classes) context.refuse(contents.problem);
  return class_decoder(context, positions[0], contents);
}

std::optional<AnyDecoder> choose_embedder(TaskContext& context) {
  const bool is_alone = context.outputs.size() == 1;
  const std::vector<size_t> positions =
      find_outputs(context, [&](const TensorInfo& info) { return is_alone || is_vector(info); });
  if (positions.empty() || (is_alone && is_for_another_task(context))) return std::nullopt;
  context.check_layout({});
  if (positions.size() > 1) refuse_several_vectors(context, positions, false);
  return [position = positions[0], normalize = context.options.normalize](std::span<const Tensor> outputs,
                                                                          const Transform& /*transform*/) {
    std::vector<float> embedding = dequantize(outputs[position]);
    if (!normalize) return embedding;
    const double length = std::sqrt(std::inner_product(embedding.begin(), embedding.end(), embedding.begin(), 0.0));
    for (float& value : embedding) value = length > 0 ? static_cast<float>(value / length) : value;
    return embedding;
  };
}

}  // namespace junco::vision
