// Chooses the input normalisation: from the options, or else from the best evidence in the model. It never guesses.

#include <cmath>

#include "base/fail.h"
#include "vision/float_view.h"
#include "vision/preprocess/image_input.h"

namespace junco::vision {
namespace {

bool is_between(float value, float low, float high) { return value >= low && value <= high; }

/// Maps black to `low` and white to `high`.
Normalization spanning(Stem::Range range) {
  const float deviation = 255 / (range.high - range.low);
  const float mean = 0 - range.low * deviation;
  return {{mean, mean, mean}, {deviation, deviation, deviation}};
}

/// For one of `pixel_ranges`, in RGB order.
Normalization normalization_named(std::string_view range) {
  if (range == "imagenet") return {{123.675f, 116.28f, 103.53f}, {58.395f, 57.12f, 57.375f}};
  if (range == "caffe") return {{123.68f, 116.779f, 103.939f}, {1, 1, 1}};
  return spanning({range == "-1..1" ? -1.0f : 0.0f, range == "0..255" ? 255.0f : 1.0f});
}

// The next three return the name of a range, or an empty string if the evidence is not decisive.

/// From an 8-bit tensor's quantised range, which calibration sets to the darkest and brightest values that it saw.
std::string_view range_from_quantization(Stem::Range limits) {
  // A small calibration set may reach neither black nor white.
  const auto [low, high] = limits;
  if (is_between(low, -0.02f, 0) && is_between(high, 0.6f, 1.02f)) return "0..1";
  if (is_between(low, -2, 0) && is_between(high, 150, 260)) return "0..255";
  if (is_between(low, -1.02f, -0.6f) && is_between(high, 0.6f, 1.02f)) return "-1..1";
  if (is_between(low, -2.15f, -2.05f) && is_between(high, 2.5f, 2.7f)) return "imagenet";
  if (is_between(low, -125, -122) && is_between(high, 149, 153)) return "caffe";
  return {};
}

/// From the model's own scaling and shifting of its input.
std::string_view range_from_rescaling(const Stem& stem) {
  const float scale = stem.scale;
  const float center = -stem.offset / scale;  // The input that becomes 0.
  if (!(scale > 0)) return {};
  if ((scale < 1.0f / 30 && is_between(center, -1, 255)) || (scale <= 1 && is_between(center, 60, 255))) {
    return "0..255";
  }
  if ((is_between(scale, 1, 256) && is_between(center, 0.3f, 0.6f)) || (is_between(scale, 254, 256) && center == 0)) {
    return "0..1";
  }
  if (is_between(center, -1.01f, -0.99f) && (is_between(scale, 0.49f, 0.51f) || is_between(scale, 127, 128))) {
    return "-1..1";
  }
  // torchvision's Inception and GoogLeNet turn these into -1 to 1.
  if (is_between(scale, 0.44f, 0.46f) && is_between(stem.offset, -0.11f, -0.09f)) return "imagenet";
  return {};
}

/// From the weights of its first convolution.
std::string_view range_from_weights(const FirstLayer& layer, const Stem& stem) {
  if (!layer.takes_large_numbers()) {
    // A mean near 0 is never decisive: it is that of -1..1, of `imagenet`, and of a frozen backbone fed anything.
    return layer.response > 0.35f && layer.has_mean(0.25f, 0.7f, 3) && layer.mean_error < 0.11f ? "0..1" : "";
  }
  // Converters fold a division by 255 into the filters. What remains is to rule out that a mean is taken off first, as
  // for Caffe's networks. Those are normalised, respond more, and do not start as TensorFlow's MobileNet does.
  const bool is_rescaled = layer.response < (layer.is_normalized() ? 0.0001f : 0.002f);
  const bool is_mobilenet = stem.convolution->activation == Stem::Activation::relu6;
  return is_rescaled || is_mobilenet || layer.has_mean(50, 220, 2) ? "0..255" : "";
}

/// Without a normalisation, pixels are stored unchanged. An empty `source` means that the range is unknown.
struct PixelChoice {
  std::optional<Normalization> normalization = {};
  std::string source = {};
  bool assumed = false;
  std::string problem = {};  ///< Set if no pixel range could make the model work.
};

/// How far black or white lands from the ends of the quantised range, in 8-bit steps: short of them, and beyond.
std::pair<float, float> range_mismatch(const Normalization& normalization, Stem::Range limits) {
  const float step = (limits.high - limits.low) / 255;
  std::pair<float, float> worst;
  for (int channel = 0; channel < 3; ++channel) {
    const auto real = [&](float pixel) {
      return (pixel - normalization.mean[channel]) / normalization.deviation[channel];
    };
    for (const float inside : {(real(0) - limits.low) / step, (limits.high - real(255)) / step}) {
      worst = {std::max(worst.first, inside), std::max(worst.second, -inside)};
    }
  }
  return worst;
}

/// Whether normalised images fit the quantised range: no model is quantised to clip much, or to use few levels.
bool fits_range(const Normalization& normalization, Stem::Range limits) {
  const auto keeps_levels = [&](float deviation) {
    return 255 / std::abs(deviation) >= (limits.high - limits.low) / 8;
  };
  return range_mismatch(normalization, limits).second <= 32 &&
         std::ranges::all_of(normalization.deviation, keeps_levels);
}

/// A named range, adapted to the model's channel order and count.
Normalization normalization_for(std::string_view range, const ImageInput& input) {
  Normalization normalization = normalization_named(range);
  for (std::array<float, 3>* numbers : {&normalization.mean, &normalization.deviation}) {
    if (input.bgr) std::ranges::reverse(*numbers);
    if (input.channels == 1) numbers->fill(((*numbers)[0] + (*numbers)[1] + (*numbers)[2]) / 3);
  }
  return normalization;
}

PixelChoice by_family(const TaskContext& context, const PreprocessDefaults& defaults) {
  return {normalization_for(defaults.pixels, context.input), text("the convention of {}", defaults.family),
          context.metadata.ultralytics_task.empty()};
}

PixelChoice by_calibration(const TaskContext& context, Stem::Range limits) {
  const std::string_view range = range_from_quantization(limits);
  // Caffe's means are used with both BGR and RGB, and nothing says which.
  if (range == "caffe") return {};
  return {range.empty() ? spanning(limits) : normalization_for(range, context.input), "the input's quantisation"};
}

/// For an input of bytes or of plain integers.
PixelChoice for_integers(const TaskContext& context, const PreprocessDefaults& defaults, const TensorInfo& info) {
  const std::optional<Stem::Range> limits = quantized_range_of(info);
  if (!limits) return {std::nullopt, "the input's type"};
  const std::optional<Normalization>& declared = context.metadata_of(info).normalization;
  if (declared && fits_range(*declared, *limits)) return {declared, "the metadata"};
  if (!defaults.pixels.empty() && fits_range(normalization_for(defaults.pixels, context.input), *limits)) {
    return by_family(context, defaults);
  }
  return by_calibration(context, *limits);
}

PixelChoice for_real_numbers(TaskContext& context, const PreprocessDefaults& defaults, const TensorInfo& info) {
  if (const auto& declared = context.metadata_of(info).normalization) return {declared, "the metadata"};
  const Stem& stem = context.stem();
  const std::optional<Stem::Range>& limits = stem.quantized_range;
  const auto suits = [&](std::string_view range) {
    return !range.empty() && (!limits || fits_range(normalization_named(range), *limits));
  };
  if (const std::string_view range = range_from_rescaling(stem); suits(range)) {
    return {normalization_for(range, context.input), "the model's own rescaling"};
  }
  // An export may have its rescaling folded in, or come from a fork that uses another range than its family.
  const std::optional<FirstLayer>& layer = context.first_layer();
  const bool is_contradicted =
      layer && (defaults.pixels == "0..255" ? layer->is_normalized() && !layer->takes_large_numbers()
                                            : layer->takes_large_numbers());
  if (suits(defaults.pixels) && !is_contradicted) return by_family(context, defaults);
  if (limits && !defaults.pixels.empty() && !is_contradicted &&
      (defaults.pixels == "0..255" ? layer && layer->takes_large_numbers() : limits->high > 100)) {
    return {.problem = text("was quantised for pixels up to {:.3g}, but its layers are those of {}, for {}; use the "
                            "float model, or quantise it again with pixels in that range",
                            limits->high, defaults.family, defaults.pixels)};
  }
  if (limits) {
    // Calibrating on Gaussian noise gives a wider range than any standardised image has.
    const bool is_noise = limits->low < -3 && limits->high - limits->low < 100;
    return is_noise ? PixelChoice{} : by_calibration(context, *limits);
  }
  if (const std::string_view range = layer ? range_from_weights(*layer, stem) : ""; !range.empty()) {
    return {normalization_for(range, context.input), "the first layer's weights"};
  }
  return {};
}

bool takes_integers(const TensorInfo& info) {
  return size_of(info.dtype) == 1 || (info.dtype != DType::float32 && info.quantization.empty());
}

PixelChoice by_range_option(const TaskContext& context, const TensorInfo& info) {
  const std::string& range = context.options.pixels;
  const Normalization normalization = normalization_for(range, context.input);
  const std::optional<Stem::Range> limits = quantized_range_of(info);
  if (!takes_integers(info) || (limits && fits_range(normalization, *limits))) return {normalization, "the options"};
  if (range != "0..255") {
    context.refuse(text("cannot take pixels as {}: its input '{}' is {}{}; leave the option `pixels` out", range,
                        info.name, info.dtype,
                        limits ? text(" and holds {:.3g} to {:.3g}", limits->low, limits->high) : ""));
  }
  return {std::nullopt, "the options"};
}

PixelChoice by_mean_options(const TaskContext& context, const TensorInfo& info) {
  const TaskOptions& options = context.options;
  Normalization chosen = context.metadata_of(info).normalization.value_or(Normalization{});
  for (size_t channel = 0; channel < 3; ++channel) {
    if (!options.mean.empty()) chosen.mean[channel] = options.mean[channel % options.mean.size()];
    if (!options.deviation.empty()) chosen.deviation[channel] = options.deviation[channel % options.deviation.size()];
  }
  return {chosen, "the options"};
}

std::string request_for_range() {
  return text(
      "does not say which numbers it takes for pixels, and wrong ones give wrong results. Give the range that it was "
      "trained on: --pixels {} (in Python and C++, the option `pixels`). Its training code tells: `/ 255` is 0..1, "
      "`/ 127.5 - 1` is -1..1, and no scaling is 0..255",
      join(pixel_ranges, "|"));
}

std::string numbers_text(const std::array<float, 3>& numbers) {
  return std::ranges::count(numbers, numbers[0]) == 3 ? text("{:g}", numbers[0])
                                                      : text("[{:g}, {:g}, {:g}]", numbers[0], numbers[1], numbers[2]);
}

}  // namespace

void choose_normalization(TaskContext& context, const PreprocessDefaults& defaults) {
  const TaskOptions& options = context.options;
  const TensorInfo info = context.image_info();
  const bool has_numbers = !options.mean.empty() || !options.deviation.empty();
  auto [chosen, source, assumed, problem] = has_numbers               ? by_mean_options(context, info)
                                            : !options.pixels.empty() ? by_range_option(context, info)
                                            : takes_integers(info)    ? for_integers(context, defaults, info)
                                                                      : for_real_numbers(context, defaults, info);
  context.normalization = chosen;
  // Usually normalising and then quantising gives the original pixels back, so both can be skipped.
  if (const std::optional<Stem::Range> limits = quantized_range_of(info); limits && chosen && !has_numbers) {
    const auto [inside, beyond] = range_mismatch(*chosen, *limits);
    if (std::max(inside, beyond) <= 2) chosen.reset();
  }
  context.input.normalization = chosen;
  context.pixel_problem = source.empty() && problem.empty() ? request_for_range() : problem;
  context.note("pixels",
               source.empty() ? "unknown"
               : chosen       ? text("(pixel - {}) / {}", numbers_text(chosen->mean), numbers_text(chosen->deviation))
                              : "as they are",
               assumed);
  context.note("evidence", !source.empty()   ? source
                           : problem.empty() ? text("none; give --pixels {}", join(pixel_ranges, "|"))
                                             : "it " + problem);
}

}  // namespace junco::vision
