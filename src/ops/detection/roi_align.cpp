#include "ops/detection/roi_align.h"

#include "ops/parallel.h"

namespace junco {

void RoiAlign::run(const Call& call) const {
  const Shape& image = call.inputs[0].shape();
  const std::span<const int64_t> images = read_as<int64_t>(call.inputs[2], call.scratch);
  const int64_t size = height * width * image[3];
  const auto pool_region = [&](int64_t region) {
    float* sums = call.output().data<float>() + region * size;
    std::fill_n(sums, size, 0.0f);
    const float* corners = call.inputs[1].data<float>() + 4 * region;
    const float* pixels = call.inputs[0].data<float>() + checked_index(images[region], image[0]) * image.product(1, 4);
    const Grid y = grid(corners[1], corners[3], height);
    const Grid x = grid(corners[0], corners[2], width);
    const float share = 1 / static_cast<float>(y.samples * x.samples);
    ResourceBudget::spend(static_cast<double>(size) / share);
    for (int64_t cell = 0; cell < height * width; ++cell, sums += image[3]) {
      for (int64_t sample = 0; sample < y.samples * x.samples; ++sample) {
        for (const auto& [row, down] : y.taps(cell / width, sample / x.samples, image[1])) {
          for (const auto& [column, across] : x.taps(cell % width, sample % x.samples, image[2])) {
            const float* pixel = pixels + (row * image[2] + column) * image[3];
            const float weight = down * across * share;
            for (int64_t channel = 0; channel < image[3]; ++channel) sums[channel] += weight * pixel[channel];
          }
        }
      }
    }
  };
  parallel_for(call, std::ssize(images), 4 * call.output().elements(), [&](Interval regions, Scratch& /*scratch*/) {
    for (int64_t region = regions.begin; region < regions.end; ++region) pool_region(region);
  });
}

}  // namespace junco
