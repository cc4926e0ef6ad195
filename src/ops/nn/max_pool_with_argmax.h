#pragma once

#include <bit>
#include <limits>

#include "base/resource_budget.h"
#include "ops/elements.h"
#include "ops/nn/pool.h"

namespace junco {

/// MediaPipe's max pooling with indices. An index is a float: the first maximum's position in its window, plus 0.1.
struct MaxPoolWithArgmax final : Primitive {
  MaxPoolWithArgmax(Pool pool, float min, float max) : pool(std::move(pool)), min(min), max(max) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in.result(1));
    const Shape shape = pool.infer(in)[0];
    return {shape, shape};
  }

  void run(const Call& call) const override {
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

  Pool pool;
  float min;  ///< The fused activation clamps the maxima to [min, max].
  float max;

 private:
  /// `condition ? a : b` with a bit mask. The compiler would make a branch of that, and then not vectorise the loop.
  static float choose(bool condition, float a, float b) {
    const uint32_t mask = -static_cast<uint32_t>(condition);
    return std::bit_cast<float>((std::bit_cast<uint32_t>(a) & mask) | (std::bit_cast<uint32_t>(b) & ~mask));
  }
};

/// The inverse of `MaxPoolWithArgmax`: puts each value at its index, in a window that is otherwise zero.
struct MaxUnpool final : Primitive {
  explicit MaxUnpool(Pool pool) : pool(std::move(pool)) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    require_rank(in[0], 4, "input");
    const Shape& input = in[0].shape;
    require(in[1].shape == input, "the indices have shape {}, but the values have shape {}", in[1].shape, input);
    pool.window.y.check(pool.height);
    pool.window.x.check(pool.width);
    return {{input[0], input[1] * pool.height, input[2] * pool.width, input[3]}};
  }

  void run(const Call& call) const override {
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

  Pool pool;
};

}  // namespace junco
