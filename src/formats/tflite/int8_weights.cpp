#include "formats/tflite/int8_weights.h"

#include <cmath>

#include "ops/elements.h"

namespace junco::tflite {

Value as_int8(const Value& weights, int axis, std::span<const float> least_scales) {
  const int64_t channels = weights.shape[axis];
  const int64_t run = weights.shape.product(axis + 1, weights.shape.rank());
  const int64_t runs = weights.shape.elements() / run;
  Quantization quantization{std::vector<float>(channels), std::vector<int32_t>(channels), axis};
  for (int64_t index = 0; index < runs; ++index) {
    float& largest = quantization.scales[index % channels];
    for (const float x : std::span(weights.data<float>() + index * run, run)) largest = std::max(largest, std::abs(x));
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    float& scale = quantization.scales[channel];
    scale = std::max(scale / INT8_MAX, least_scales.empty() ? 0 : least_scales[channel]);
    // XNNPACK refuses a scale that is zero or subnormal.
    if (!std::isnormal(scale)) scale = 1;
  }
  const Buffer<int8_t> stored(weights.shape.elements());
  for (int64_t index = 0; index < runs; ++index) {
    const float factor = 1 / quantization.scales[index % channels];
    std::ranges::transform(std::span(weights.data<float>() + index * run, run), &stored[index * run], [&](float x) {
      return static_cast<int8_t>(round_and_clamp(x * factor, 0, {-INT8_MAX, INT8_MAX}));
    });
  }
  return {{DType::int8, std::move(quantization)}, weights.shape, stored.bytes()};
}

}  // namespace junco::tflite
