// Ops that scale images, and that cut out and choose boxes.

#include <cmath>

#include "base/fail.h"
#include "formats/tensorflow/node_reader.h"
#include "ops/choose_boxes.h"
#include "ops/elements.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/slice.h"

namespace junco::tensorflow {
namespace {

Sampling sampling_of(const NodeReader& in, bool bilinear) {
  return {bilinear, in.flag("align_corners"), in.flag("half_pixel_centers")};
}

void use_resize(NodeReader& in, bool bilinear) {
  const ValueId image = in.input(0);
  const ValueId resized = in.add(ResizeTo(sampling_of(in, bilinear)), {in.cast(image, DType::float32), in.input(1)});
  in.give(bilinear ? resized : in.cast(resized, in.dtype(image)));
}

/// Adds to `weights` what each input position gives to an output `position`, which is `scale` times as wide.
using Filter = void (*)(const Sampling& sampling, float position, float scale, std::span<float> weights);

float& nearest_weight(std::span<float> weights, int64_t at) {
  return weights[std::clamp<int64_t>(at, 0, std::ssize(weights) - 1)];
}

void area_filter(const Sampling& /*sampling*/, float position, float scale, std::span<float> weights) {
  const double start = position * scale;
  const double end = (position + 1) * scale;
  for (auto at = static_cast<int64_t>(start); static_cast<double>(at) < end; ++at) {
    const auto edge = static_cast<double>(at);
    nearest_weight(weights, at) += static_cast<float>(std::min(edge + 1, end) - std::max(edge, start)) / scale;
  }
}

/// With pixels' centres at halves it is Keys' kernel, over the pixels that exist; otherwise the edges repeat.
void cubic_filter(const Sampling& sampling, float position, float scale, std::span<float> weights) {
  const bool centered = sampling.half_pixel_centers;
  const float a = centered ? -0.5f : -0.75f;
  const float source = centered ? (position + 0.5f) * scale - 0.5f : position * scale;
  // TensorFlow looks the kernel up in a table of 1024 steps.
  const float fraction = std::nearbyint((source - std::floor(source)) * 1024) / 1024;
  float total = 0;
  for (int tap = -1; tap <= 2; ++tap) {
    const int64_t at = static_cast<int64_t>(std::floor(source)) + tap;
    if (centered && (at < 0 || at >= std::ssize(weights))) continue;
    const float x = std::abs(static_cast<float>(tap) - fraction);
    const float weight = x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
    nearest_weight(weights, at) += weight;
    total += weight;
  }
  for (float& weight : weights) weight /= total;
}

/// Scales the middle axis of `id`, which has three, as a product with a matrix of weights.
ValueId filtered(Editor& editor, ValueId id, int64_t size, const Sampling& sampling, Filter filter) {
  const int64_t old = editor[id].shape[1];
  require(size > 0 && old > 0, "an axis of size {} cannot be scaled to {}", old, size);
  require_support(size * old <= 1 << 26, "so large an image");
  const int64_t inset = sampling.align_corners && size > 1 ? 1 : 0;
  const float scale = static_cast<float>(old - inset) / static_cast<float>(size - inset);
  const Buffer<float> weights(size * old);
  for (int64_t position = 0; position < size; ++position)
    filter(sampling, static_cast<float>(position), scale, std::span(&weights[position * old], old));
  return editor.emit(MatMul(false), {editor.add_value({{}, {size, old}, weights.bytes()}), id});
}

void use_filter(NodeReader& in, Filter filter) {
  const auto scale = [=, sampling = sampling_of(in, false)](const Operands& x, Editor& editor) {
    require_rank(x[0], 4, "input");
    const Shape image = x[0].shape;
    const std::vector<int64_t> size = x.integers(1, "size");
    require(size.size() == 2, "the size must be two numbers, not {}", size.size());
    ValueId id = reshaped(editor, x.id(0), {image[0], image[1], image[2] * image[3]});
    id = filtered(editor, id, size[0], sampling, filter);
    id = filtered(editor, reshaped(editor, id, {image[0] * size[0], image[2], image[3]}), size[1], sampling, filter);
    return reshaped(editor, id, {image[0], size[0], size[1], image[3]});
  };
  in.give(in.defer(scale, {in.cast(in.input(0), DType::float32), in.input(1)}));
}

/// Input 0, if input 1, by which soft suppression lowers scores, is zero.
ValueId unless_soft(const Operands& in, Editor& /*editor*/) {
  require_support(in[1].type.is_float() && in[1].shape.elements() == 1 && *in.known(1).data<float>() == 0,
                  "soft suppression");
  return in.id(0);
}

/// Gives the chosen indices, then for the `last` version their scores, and their number.
void use_suppression(NodeReader& in, ValueId overlap, ValueId score, bool last = false) {
  const ValueId scores = last ? in.defer(unless_soft, {in.input(1), in.input(5)}) : in.input(1);
  const std::vector<ValueId> chosen =
      in.add_node(std::make_shared<ChooseBoxes>(), {in.input(0), scores, in.input(2), overlap, score},
                  {DType::int32, DType::int32});
  const bool pads = in.flag("pad_to_max_output_size");
  require_support(!pads || !last, "padding");
  in.give(pads ? chosen[0] : in.add(SliceBox(), {chosen[0], in.list({0}), in.add(ReshapeTo({1}), {chosen[1]})}));
  if (last) in.give(in.add(Gather(0, 0), {scores, in.outputs[0]}));
  in.give(chosen[1]);
}

}  // namespace

void read_image(NodeReader& in) {
  if (in.is("ResizeBilinear")) return use_resize(in, true);
  if (in.is("ResizeNearestNeighbor")) return use_resize(in, false);
  if (in.is("ResizeArea")) return use_filter(in, area_filter);
  if (in.is("ResizeBicubic")) return use_filter(in, cubic_filter);
  if (in.is("CropAndResize")) {
    in.inputs[0] = in.cast(in.input(0), DType::float32);
    return in.use(CropBoxes(in.string("method", "bilinear") == "bilinear", in.real("extrapolation_value", 0.0f)));
  }
  if (in.is("NonMaxSuppressionV2")) return use_suppression(in, in.input(3), in.number(-INFINITY, DType::float32));
  if (in.is("NonMaxSuppressionV3", "NonMaxSuppressionV4")) return use_suppression(in, in.input(3), in.input(4));
  if (in.is("NonMaxSuppressionV5")) return use_suppression(in, in.input(3), in.input(4), true);
  if (in.is("CombinedNonMaxSuppression")) {
    const auto op = std::make_shared<ChooseBoxesByClass>(in.flag("pad_per_class"), in.flag("clip_boxes", true));
    in.outputs = in.add_node(op, in.inputs, {DType::float32, DType::float32, DType::float32, DType::int32});
  }
}

}  // namespace junco::tensorflow
