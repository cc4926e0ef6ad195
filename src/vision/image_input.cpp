#include "vision/image_input.h"

#include <cmath>

#include "base/fail.h"

namespace junco::vision {
namespace {

// For an input of any size. MoveNet MultiPose, the best known, is made for this.
constexpr int64_t usual_side = 256;

size_t image_position(const Survey& survey, const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> described;
  described.reserve(inputs.size());
  for (const TensorInfo& info : inputs) described.push_back(text("{} {}", info.name, info.shape));
  if (const std::string& name = survey.options.input; !name.empty()) {
    const auto found =
        std::ranges::find(inputs, index_of(survey.model, survey.options.signature, name, true), &TensorInfo::index);
    if (found == inputs.end()) survey.refuse(text("has no input '{}'; it has {}", name, join(described)));
    return found - inputs.begin();
  }
  if (inputs.size() == 1) return 0;
  const auto could_be = [](const TensorInfo& info) { return info.shape.rank() == 4; };
  if (std::ranges::count_if(inputs, could_be) != 1) {
    survey.refuse(text("has the inputs {}; name the one for the image with the option `input`", join(described)));
  }
  return std::ranges::find_if(inputs, could_be) - inputs.begin();
}

Normalization spanning(float low, float high) {
  const float deviation = 255 / (high - low);
  const float mean = 0 - low * deviation;
  return {{mean, mean, mean}, {deviation, deviation, deviation}};
}

/// What the graph's first steps say of a float input's range: a model may scale pixels itself, or quantise them.
std::optional<Normalization> implied_by_graph(const Survey& survey, int index) {
  const Model& model = survey.model;
  if (!survey.options.signature.empty()) return std::nullopt;
  for (const NodeInfo& node : model.nodes()) {
    const auto operand = std::ranges::find(node.inputs, index);
    if (operand == node.inputs.end() || node.outputs.empty()) continue;
    if (node.op == "TRANSPOSE" || node.op == "RESHAPE" || node.op == "CAST" || node.op.starts_with("RESIZE_")) {
      index = node.outputs[0];
      continue;
    }
    if (node.op == "QUANTIZE") {
      const TensorInfo info = model.tensors()[node.outputs[0]];
      if (size_of(info.dtype) != 1 || !std::isnormal(info.quantization.scale())) break;
      const auto zero = static_cast<float>(info.quantization.zero_point() + (info.dtype == DType::int8 ? 128 : 0));
      return spanning(-zero * info.quantization.scale(), (255 - zero) * info.quantization.scale());
    }
    if (node.inputs.size() != 2) break;
    int other = node.inputs[operand == node.inputs.begin() ? 1 : 0];
    // Half-precision constants reach their readers through a DEQUANTIZE.
    for (const NodeInfo& widening : model.nodes()) {
      if (widening.op == "DEQUANTIZE" && widening.outputs == std::vector{other} && !widening.inputs.empty())
        other = widening.inputs[0];
    }
    const std::optional<Tensor> constant = other < 0 ? std::nullopt : model.constant(other);
    if (!constant || constant->shape().elements() < 1 || constant->shape().elements() > 4) break;
    if (constant->dtype() != DType::float32 && constant->dtype() != DType::float16) break;
    const float size = std::abs(dequantize(*constant)[0]);
    const bool is_large = size > 30 && (node.op == "DIV" || node.op == "SUB" || node.op == "ADD");
    if (is_large || (size > 0 && size < 1.0f / 30 && node.op == "MUL")) return Normalization{};
    break;
  }
  return std::nullopt;
}

/// Whether quantising these real numbers comes to something else than the pixels themselves, yet fits the type.
bool calls_for_requantizing(const Normalization& normalization, const TensorInfo& info) {
  if (info.quantization.empty() || !(info.quantization.scale() > 0)) return false;
  const auto zero = static_cast<float>(info.quantization.zero_point() + (info.dtype == DType::int8 ? 128 : 0));
  bool differs = false;
  for (int channel = 0; channel < 3; ++channel) {
    for (const float pixel : {0.0f, 255.0f}) {
      const float stored =
          (pixel - normalization.mean[channel]) / normalization.deviation[channel] / info.quantization.scale() + zero;
      if (stored < -16 || stored > 255 + 16) return false;
      differs = differs || std::abs(stored - pixel) > 2;
    }
  }
  return differs;
}

std::string numbers_text(const std::array<float, 3>& numbers) {
  return std::ranges::count(numbers, numbers[0]) == 3 ? text("{:g}", numbers[0])
                                                      : text("[{:g}, {:g}, {:g}]", numbers[0], numbers[1], numbers[2]);
}

}  // namespace

std::optional<int> index_of(const Model& model, const std::string& signature, const std::string& name, bool of_input) {
  for (const Signature& entry : model.signatures()) {
    const std::map<std::string, int>& names = of_input ? entry.inputs : entry.outputs;
    const bool applies = signature.empty() ? &entry == model.signatures().data() : entry.key == signature;
    if (applies && names.contains(name)) return names.at(name);
  }
  for (const TensorInfo& info : of_input ? model.inputs(signature) : model.tensors(signature)) {
    if (info.name == name) return info.index;
  }
  return std::nullopt;
}

ImageInput find_image_input(Survey& survey, std::map<std::string, Shape>& shapes) {
  const std::vector<TensorInfo> inputs = survey.model.inputs(survey.options.signature);
  const size_t position = image_position(survey, inputs);
  const TensorInfo& info = inputs[position];
  Shape shape = info.shape;
  bool is_resized = false;
  for (const auto& [name, given] : shapes) {
    if (index_of(survey.model, survey.options.signature, name, true) != info.index) continue;
    shape = given;
    is_resized = true;
  }
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (shape.rank() != 4 || shape[0] != 1 || shape.elements() < 1 || !(is_channels(shape[3]) || is_channels(shape[1]))) {
    survey.refuse(
        text("takes no image: its input '{}' has shape {}, not [1, height, width, channels] or [1, channels, "
             "height, width] with 1, 3 or 4 channels",
             info.name, shape));
  }
  if (constexpr std::array types{DType::float32, DType::uint8, DType::int8, DType::int16, DType::int32};
      std::ranges::count(types, info.dtype) == 0) {
    survey.refuse(text("takes no image: its input '{}' is of type {}", info.name, info.dtype));
  }
  const bool has_signature = info.shape_signature.rank() == 4;
  const bool channels_first = !is_channels(shape[3]) || (has_signature && info.shape_signature[3] == -1);
  const int rows = channels_first ? 2 : 1;
  const bool lacks_size = !is_resized && has_signature && shape[rows] == 1 && shape[rows + 1] == 1 &&
                          info.shape_signature[rows] == -1 && info.shape_signature[rows + 1] == -1;
  if (lacks_size) {
    shape[rows] = shape[rows + 1] = usual_side;
    shapes[info.name] = shape;
  }
  const ImageInput input{position,
                         {static_cast<int>(shape[rows + 1]), static_cast<int>(shape[rows])},
                         static_cast<int>(shape[channels_first ? 1 : 3]),
                         channels_first,
                         survey.options.bgr,
                         info.dtype};
  survey.note("image",
              text("{} by {}, {}, {}, {}", input.size.width, input.size.height,
                   input.channels == 1 ? "grey"
                   : input.bgr         ? "BGR"
                                       : "RGB",
                   channels_first ? "NCHW" : "NHWC", info.dtype),
              lacks_size);
  return input;
}

void choose_normalization(Survey& survey, const Conventions& conventions) {
  const TaskOptions& options = survey.options;
  const TensorInfo info = survey.engine.input(survey.input.position).info();
  const bool holds_pixels = size_of(info.dtype) == 1 || (info.dtype != DType::float32 && info.quantization.empty());
  std::optional<Normalization> chosen = survey.metadata_of(info).normalization;
  bool assumed = false;
  if (!options.mean.empty() || !options.deviation.empty()) {
    chosen = chosen.value_or(Normalization{});
    for (size_t channel = 0; channel < 3; ++channel) {
      if (!options.mean.empty()) chosen->mean[channel] = options.mean[channel % options.mean.size()];
      if (!options.deviation.empty())
        chosen->deviation[channel] = options.deviation[channel % options.deviation.size()];
    }
  } else if (holds_pixels) {
    if (!chosen && conventions.is_firm) chosen = spanning(conventions.low, conventions.high);
    if (chosen && !calls_for_requantizing(*chosen, info)) chosen.reset();
  } else if (!chosen) {
    // A quantised graph's range is only that of the pictures that it was calibrated on.
    const std::optional<Normalization> implied = implied_by_graph(survey, info.index);
    if (implied && (!conventions.is_firm || implied->deviation[0] < 2)) chosen = implied;
    assumed = !chosen && survey.metadata.ultralytics_task.empty();
    chosen = chosen.value_or(spanning(conventions.low, conventions.high));
  }
  survey.input.normalization = chosen;
  survey.note(
      "pixels",
      chosen ? text("(pixel - {}) / {}", numbers_text(chosen->mean), numbers_text(chosen->deviation)) : "as they are",
      assumed);
}

}  // namespace junco::vision
