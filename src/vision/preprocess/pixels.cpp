// Converts an image to a tensor one line at a time: resize, convert colours, normalise and store. Lines follow the
// stored rows, so that memory is read in order whatever the rotation.

#include "junco/pixels.h"

#include "base/fail.h"
#include "vision/preprocess/sampler.h"
#include "vision/preprocess/tensor_writer.h"

namespace junco {
namespace {

using vision::Floats;
using vision::Line;
using vision::round_and_clamp;

void yuv_to_rgb(std::array<Line, 3>& lines, YuvColors colors) {
  const pixels::YuvFactors factors = pixels::factors_of(colors);
  const std::array<Floats*, 3> at{lines[0].data(), lines[1].data(), lines[2].data()};
  for (size_t i = 0, count = lines[0].size(); i < count; ++i) {
    const Floats luma = (at[0][i] - factors.black) * factors.luma;
    const Floats bluer = (at[1][i] - 128) * factors.bluer;
    const Floats redder = (at[2][i] - 128) * factors.redder;
    at[0][i] = luma + redder;
    at[1][i] = luma - redder * factors.green_from_red - bluer * factors.green_from_blue;
    at[2][i] = luma + bluer;
  }
}

void rgb_to_grey(std::array<Line, 3>& lines) {
  for (size_t i = 0; i < lines[0].size(); ++i) {
    lines[0][i] = round_and_clamp(lines[0][i], 0, 255) * 0.299f + round_and_clamp(lines[1][i], 0, 255) * 0.587f +
                  round_and_clamp(lines[2][i], 0, 255) * 0.114f;
  }
}

template <typename T, typename Sampler, typename... Filter>
void convert_with(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor,
                  Filter... filter) {
  const auto [across, down, transposed] = pixels::axes_of(image, transform);
  const pixels::FormatLayout layout = pixels::layout_of(image.format);
  const bool is_grey = image.format == PixelFormat::grey;
  std::array<Line, 3> lines;
  std::vector<Sampler> samplers;
  for (int index = 0; index < (is_grey ? 1 : 3); ++index) {
    const pixels::Component& component = layout.components[index];
    if (!samplers.empty() && samplers.back().take(component, lines[index])) continue;
    samplers.emplace_back(image.planes[component.plane], component, across, down, filter...)
        .take(component, lines[index]);
  }
  std::array<const Floats*, 3> channels{};
  for (int channel = 0; channel < 3; ++channel) {
    channels[channel] = lines[is_grey || input.channels == 1 ? 0 : input.bgr ? 2 - channel : channel].data();
  }

  vision::TensorWriter<T> writer(input, tensor, transform.placed, transposed);
  for (int line = 0; line < down.count; ++line) {
    for (Sampler& sampler : samplers) sampler.sample(line);
    if (layout.is_yuv) yuv_to_rgb(lines, image.colors);
    if (input.channels == 1 && !is_grey) rgb_to_grey(lines);
    writer.write(line, channels);
  }
}

/// Whether each element of the tensor comes from one byte of the image, in the stored order.
bool is_unscaled(const Image& image, const Transform& transform, const ImageInput& input) {
  return transform.crop.width == transform.placed.width && transform.crop.height == transform.placed.height &&
         image.rotation == 0 && !image.mirrored && !pixels::layout_of(image.format).is_yuv &&
         (input.channels > 1 || image.format == PixelFormat::grey);
}

template <typename T>
void convert_unscaled(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor) {
  const auto [red, green, blue] = pixels::layout_of(image.format).components;
  const Plane& plane = image.planes[0];
  const Region& crop = transform.crop;
  vision::TensorWriter<T>(input, tensor, transform.placed, false)
      .write_unscaled(plane.bytes.data() + crop.y * plane.stride + ptrdiff_t{crop.x} * red.step, plane.stride,
                      crop.height, red.step,
                      {(input.bgr ? blue : red).offset, green.offset, (input.bgr ? red : blue).offset});
}

template <typename T>
void convert(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor) {
  if (is_unscaled(image, transform, input)) {
    convert_unscaled<T>(image, transform, input, tensor);
  } else if (pixels::is_antialiased(transform, input)) {
    convert_with<T, vision::AntialiasSampler>(image, transform, input, tensor, input.filter);
  } else {
    convert_with<T, vision::Sampler>(image, transform, input, tensor);
  }
}

}  // namespace

void convert_pixels(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor) {
  pixels::check_conversion(image, transform, input, tensor);
  if (image.vulkan) {
    fail(ErrorCategory::invalid_argument, "the CPU cannot read a Vulkan image; only a task on its lent device can");
  }
  switch (tensor.dtype()) {
    case DType::float32: return convert<float>(image, transform, input, tensor);
    case DType::uint8: return convert<uint8_t>(image, transform, input, tensor);
    case DType::int8: return convert<int8_t>(image, transform, input, tensor);
    case DType::int16: return convert<int16_t>(image, transform, input, tensor);
    default: return convert<int32_t>(image, transform, input, tensor);
  }
}

}  // namespace junco
