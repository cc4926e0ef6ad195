#include "ops/nn/max_pool_with_argmax.h"

namespace junco {

void MaxPoolWithArgmax::run(const Call& call) const {
  const Shape& input = call.inputs[0].shape();
  const Shape& output = call.output().shape();
  const Window window = pool.window_for(input);
  ResourceBudget::spend(pool.max_reads(input, output));
  const int64_t channels = input[3];
  for (int64_t pixel = 0; pixel < output.product(0, 3); ++pixel) {
    float* maxima = call.outputs[0].data<float>() + pixel * channels;
    float* positions = call.outputs[1].data<float>() + pixel * channels;
    std::fill_n(maxima, channels, std::numeric_limits<float>::lowest());
    std::fill_n(positions, channels, 0.1f);
    for_each_pixel_under(window, input, output, pool.height, pool.width, pixel, [&](int64_t source, int64_t tap) {
      const float* values = call.inputs[0].data<float>() + source * channels;
      const float position = static_cast<float>(tap) + 0.1f;
      for (int64_t i = 0; i < channels; ++i) {
        const bool is_larger = values[i] > maxima[i];
        maxima[i] = choose(is_larger, values[i], maxima[i]);
        positions[i] = choose(is_larger, position, positions[i]);
      }
    });
    for (int64_t i = 0; i < channels; ++i) maxima[i] = std::clamp(maxima[i], min, max);
  }
}

void MaxUnpool::run(const Call& call) const {
  const Shape& input = call.inputs[0].shape();
  const Shape& output = call.output().shape();
  const auto start = [&](int64_t position, int axis, int64_t stride, int64_t taps) {
    return position * stride - std::max<int64_t>((input[axis] - 1) * stride + taps - output[axis], 0) / 2;
  };
  const auto taps = static_cast<float>(pool.height * pool.width);
  const auto width = static_cast<uint32_t>(pool.width);
  std::fill_n(call.output().data<float>(), output.elements(), 0);
  for (int64_t pixel = 0; pixel < input.product(0, 3); ++pixel) {
    const int64_t top = start(pixel / input[2] % input[1], 1, pool.window.y.stride, pool.height);
    const int64_t left = start(pixel % input[2], 2, pool.window.x.stride, pool.width);
    float* image = call.output().data<float>() + pixel / (input[1] * input[2]) * output.product(1, 4);
    for (int64_t channel = 0; channel < input[3]; ++channel) {
      const float position = call.inputs[1].data<float>()[pixel * input[3] + channel];
      if (!(position >= 0 && position < taps))
        fail(ErrorCategory::runtime, "index {} is outside its window of {} x {}", position, pool.height, pool.width);
      const auto tap = static_cast<uint32_t>(position);
      const int64_t y = top + tap / width;
      const int64_t x = left + tap % width;
      if (y < 0 || y >= output[1] || x < 0 || x >= output[2]) continue;
      image[(y * output[2] + x) * input[3] + channel] = call.inputs[0].data<float>()[pixel * input[3] + channel];
    }
  }
}

}  // namespace junco
