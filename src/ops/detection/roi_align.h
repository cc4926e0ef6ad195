#pragma once

#include "base/resource_budget.h"
#include "ops/elements.h"

namespace junco {

/// Averages a grid of bilinear samples for each cell of each region. The inputs are NHWC images, the regions as rows of
/// (x1, y1, x2, y2), and each region's image. The output is [regions, height, width, channels].
struct RoiAlign final : Primitive {
  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    require_integer(in[2].type);
    require_rank(in[0], 4, "input");
    require(in[0].shape[1] * in[0].shape[2] > 0, "the input, of shape {}, has no pixels", in[0].shape);
    const int64_t count = in[2].shape.elements();
    require(in[1].shape == Shape{count, 4}, "{} regions must have shape [{}, 4], not {}", count, count, in[1].shape);
    return {{count, height, width, in[0].shape[3]}};
  }

  void run(const Call& call) const override;

  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;  ///< Along each side of a cell. With 0, there is about one for each pixel.
  float scale = 1;      ///< From the regions' units to pixels.
  bool half_pixel = true;

 private:
  /// The samples along one axis.
  struct Grid {
    std::array<std::pair<int64_t, float>, 2> taps(int64_t cell, int64_t sample, int64_t size) const {
      const float at =
          start + (static_cast<float>(cell) + (static_cast<float>(sample) + 0.5f) / static_cast<float>(samples)) * step;
      if (!(at >= -1 && at <= static_cast<float>(size))) return {};
      const int64_t low = std::min(static_cast<int64_t>(std::max(at, 0.0f)), size - 1);
      const float weight = low == size - 1 ? 0 : std::max(at, 0.0f) - static_cast<float>(low);
      return {{{low, 1 - weight}, {std::min(low + 1, size - 1), weight}}};
    }

    float start;
    float step;
    int64_t samples;
  };

  Grid grid(float first, float last, int64_t cells) const {
    constexpr float max_samples = 1024;
    const float length = (last - first) * scale;
    const float step = (half_pixel ? length : std::max(length, 1.0f)) / static_cast<float>(cells);
    const float wanted = samples > 0 ? static_cast<float>(samples) : std::fmax(std::ceil(step), 0.0f);
    if (wanted > max_samples)
      fail(ErrorCategory::runtime, "a region needs {} samples along a side of each cell", wanted);
    return {first * scale - (half_pixel ? 0.5f : 0), step, static_cast<int64_t>(wanted)};
  }
};

}  // namespace junco
