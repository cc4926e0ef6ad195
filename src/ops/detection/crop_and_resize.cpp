#include "ops/detection/crop_and_resize.h"

namespace junco {

void CropAndResize::run(const Call& call) const {
  const Shape& input = call.inputs[0].shape();
  const Shape& output = call.output().shape();
  for (int64_t pixel = 0; pixel < output.product(0, 3); ++pixel) {
    const int64_t crop = pixel / (output[1] * output[2]);
    const float* box = call.inputs[1].data<float>() + 4 * crop;
    const int64_t image = checked_index(call.inputs[2].data<int32_t>()[crop], input[0]);
    const double y = sample_position(box[0], box[2], pixel / output[2] % output[1], output[1], input[1]);
    const double x = sample_position(box[1], box[3], pixel % output[2], output[2], input[2]);
    float* result = call.output().data<float>() + pixel * input[3];
    if (!(y >= 0 && y <= static_cast<double>(input[1] - 1) && x >= 0 && x <= static_cast<double>(input[2] - 1))) {
      std::fill_n(result, input[3], outside);
      continue;
    }
    const auto at = [&](double row, double column) {
      const int64_t line = image * input[1] + static_cast<int64_t>(row);
      return call.inputs[0].data<float>() + (line * input[2] + static_cast<int64_t>(column)) * input[3];
    };
    if (!bilinear) {
      std::copy_n(at(std::round(y), std::round(x)), input[3], result);
      continue;
    }
    const std::array corners{at(y, x), at(y, std::ceil(x)), at(std::ceil(y), x), at(std::ceil(y), std::ceil(x))};
    const auto down = static_cast<float>(y - std::floor(y));
    const auto right = static_cast<float>(x - std::floor(x));
    for (int64_t channel = 0; channel < input[3]; ++channel) {
      const float top = corners[0][channel] + (corners[1][channel] - corners[0][channel]) * right;
      const float bottom = corners[2][channel] + (corners[3][channel] - corners[2][channel]) * right;
      result[channel] = top + (bottom - top) * down;
    }
  }
}

}  // namespace junco
