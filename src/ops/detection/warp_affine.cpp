#include "ops/detection/warp_affine.h"

namespace junco {
namespace {

/// Writes the pixel at `point` of one of `images`, or zeros if the point is more than `reach` outside the image.
void sample_bilinear(const TensorRef& images, int64_t image, LandmarkPoint point, float reach, float* result) {
  const Shape& shape = images.shape();
  std::fill_n(result, shape[3], 0);
  const auto is_near = [&](float at, int64_t size) {
    return at >= -reach && at <= static_cast<float>(size - 1) + reach;
  };
  if (!is_near(point.x, shape[2]) || !is_near(point.y, shape[1])) return;
  for (const float y : {std::floor(point.y), std::floor(point.y) + 1}) {
    for (const float x : {std::floor(point.x), std::floor(point.x) + 1}) {
      const auto row = static_cast<int64_t>(y);
      const auto column = static_cast<int64_t>(x);
      if (row < 0 || row >= shape[1] || column < 0 || column >= shape[2]) continue;
      const float weight = (1 - std::abs(point.y - y)) * (1 - std::abs(point.x - x));
      const float* pixel = images.data<float>() + ((image * shape[1] + row) * shape[2] + column) * shape[3];
      for (int64_t channel = 0; channel < shape[3]; ++channel) result[channel] += weight * pixel[channel];
    }
  }
}

}  // namespace

void WarpAffine::run(const Call& call) const {
  const float center = half_pixel_centers ? 0.5f : 0.0f;
  auto* result = call.output().data<float>();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, result += call.output().shape()[3]) {
      const LandmarkPoint at = apply_transform(call.inputs[1].data<float>(),
                                               {static_cast<float>(x) + center, static_cast<float>(y) + center});
      sample_bilinear(call.inputs[0], 0, {at.x - center, at.y - center}, 0, result);
    }
  }
}

void Resample::run(const Call& call) const {
  const Shape& shape = call.output().shape();
  for (int64_t pixel = 0; pixel < shape.product(0, 3); ++pixel) {
    sample_bilinear(call.inputs[0], pixel / (shape[1] * shape[2]), call.inputs[1].data<LandmarkPoint>()[pixel], 1,
                    call.output().data<float>() + pixel * shape[3]);
  }
}

}  // namespace junco
