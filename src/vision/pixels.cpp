// Pixels to tensor, a line at a time: sample, convert colours, store. Lines follow the stored rows, so that the image
// is read in order however it is turned.

#include "junco/pixels.h"

#include "base/fail.h"
#include "vision/sampler.h"
#include "vision/tensor_writer.h"

namespace junco {
namespace {

using vision::Axis;
using vision::Floats;
using vision::Line;
using vision::rounded_within;

void yuv_to_rgb(std::array<Line, 3>& lines, YuvColors colors) {
  const bool high_definition = colors == YuvColors::bt709 || colors == YuvColors::bt709_full;
  const bool full = colors == YuvColors::bt601_full || colors == YuvColors::bt709_full;
  const float red = high_definition ? 0.2126f : 0.299f;
  const float blue = high_definition ? 0.0722f : 0.114f;
  const float black = full ? 0 : 16;
  const float luma_scale = full ? 1 : 255.0f / 219;
  const float chroma_scale = full ? 2 : 2 * 255.0f / 224;
  const float green_from_red = red / (1 - red - blue);
  const float green_from_blue = blue / (1 - red - blue);
  const std::array<Floats*, 3> at{lines[0].data(), lines[1].data(), lines[2].data()};
  for (size_t i = 0, count = lines[0].size(); i < count; ++i) {
    const Floats luma = (at[0][i] - black) * luma_scale;
    const Floats bluer = (at[1][i] - 128) * (chroma_scale * (1 - blue));
    const Floats redder = (at[2][i] - 128) * (chroma_scale * (1 - red));
    at[0][i] = luma + redder;
    at[1][i] = luma - redder * green_from_red - bluer * green_from_blue;
    at[2][i] = luma + bluer;
  }
}

void rgb_to_grey(std::array<Line, 3>& lines) {
  for (size_t i = 0; i < lines[0].size(); ++i) {
    lines[0][i] = rounded_within(lines[0][i], 0, 255) * 0.299f + rounded_within(lines[1][i], 0, 255) * 0.587f +
                  rounded_within(lines[2][i], 0, 255) * 0.114f;
  }
}

template <typename T>
void convert(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor) {
  const Region& crop = transform.crop;
  const Region& placed = transform.placed;
  const bool transposed = image.rotation % 180 != 0;
  const Axis x{transform.source.width, (image.rotation == 90 || image.rotation == 180) != image.mirrored, crop.x,
               crop.width, placed.width};
  const Axis y{transform.source.height, image.rotation >= 180, crop.y, crop.height, placed.height};
  const Axis& across = transposed ? y : x;
  const Axis& down = transposed ? x : y;

  const vision::FormatLayout layout = vision::layout_of(image.format);
  const bool is_grey = image.format == PixelFormat::grey;
  std::array<Line, 3> lines;
  std::vector<vision::Sampler> samplers;
  for (int index = 0; index < (is_grey ? 1 : 3); ++index) {
    const vision::Component& component = layout.components[index];
    if (!samplers.empty() && samplers.back().take(component, lines[index])) continue;
    samplers.emplace_back(image.planes[component.plane], component, across, down).take(component, lines[index]);
  }
  std::array<const Floats*, 3> channels{};
  for (int channel = 0; channel < 3; ++channel) {
    channels[channel] = lines[is_grey || input.channels == 1 ? 0 : input.bgr ? 2 - channel : channel].data();
  }

  vision::TensorWriter<T> writer(input, tensor, placed, transposed);
  for (int line = 0; line < down.count; ++line) {
    for (vision::Sampler& sampler : samplers) sampler.sample(line);
    if (layout.is_yuv) yuv_to_rgb(lines, image.colors);
    if (input.channels == 1 && !is_grey) rgb_to_grey(lines);
    writer.write(line, channels);
  }
}

}  // namespace

void convert_pixels(const Image& image, const Transform& transform, const ImageInput& input, const Tensor& tensor) {
  image.check();
  transform.check();
  const auto [width, height] = input.size;
  const int channels = input.channels;
  if (transform.source != image.displayed_size() || transform.tensor != input.size) {
    fail(ErrorCategory::invalid_argument, "the transform was made for an image or a tensor of another size");
  }
  const Shape shape = input.channels_first ? Shape{1, channels, height, width} : Shape{1, height, width, channels};
  if (tensor.shape() != shape || channels < 1 || channels == 2 || channels > 4) {
    fail(ErrorCategory::invalid_argument, "a tensor of shape {} cannot take an image of shape {}", tensor.shape(),
         shape);
  }
  switch (tensor.dtype()) {
    case DType::float32: return convert<float>(image, transform, input, tensor);
    case DType::uint8: return convert<uint8_t>(image, transform, input, tensor);
    case DType::int8: return convert<int8_t>(image, transform, input, tensor);
    case DType::int16: return convert<int16_t>(image, transform, input, tensor);
    case DType::int32: return convert<int32_t>(image, transform, input, tensor);
    default: fail(ErrorCategory::unsupported, "pixels cannot be stored as {}", tensor.dtype());
  }
}

}  // namespace junco
