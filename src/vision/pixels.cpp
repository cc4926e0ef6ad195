// Pixels to tensor, a line at a time: blend two stored rows, sample along the blend, convert colours, store. Lines
// follow the stored rows, so that the image is read in order however it is turned. The vectors are those that every
// x86-64 and AArch64 CPU has; the work is bound by gathering samples, which wider ones would not speed up.

#include "junco/pixels.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "vision/planes.h"

namespace junco {
namespace {

constexpr int lanes = 4;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Pairs = uint16_t __attribute__((vector_size(16)));
using Line = std::vector<Floats>;

// Blends of two rows are this many times a pixel's value, and so fit 16 bits.
constexpr int blend_unit = 256;

Floats rounded_within(Floats values, float low, float high) {
  // Adding this pushes the fraction out of a float.
  constexpr float shifter = 0x1.8p23f;
  values = values > low ? values : low;
  values = values < high ? values : high;
  return (values + shifter) - shifter;
}

/// How a stored axis of the image maps to an axis of the tensor.
struct Axis {
  int stored_size;
  bool reversed;
  int crop_begin;
  int crop_size;
  int count;

  /// The sample before output `index`, and the weight of the next, where `shared` pixels have one sample.
  std::pair<int, float> tap(int index, int shared) const {
    const double offset = std::clamp((std::min(index, count - 1) + 0.5) * crop_size / count, 0.5, crop_size - 0.5);
    const double center = reversed ? stored_size - crop_begin - offset : crop_begin + offset;
    const double position = std::clamp<double>(center / shared - 0.5, 0, divide_up(stored_size, shared) - 1);
    const auto low = static_cast<int>(position);
    return {low, static_cast<float>(position - low)};
  }
};

/// Samples the components of one plane.
class PlaneSampler {
 public:
  PlaneSampler(const Plane& plane, const Axis& across, const Axis& down)
      : plane_(plane), across_(across), down_(down) {}

  void add(const vision::Component& component, Line& line) {
    Taps taps{&line, component.step, std::vector<int32_t>(line.size() * lanes), Line(line.size())};
    for (int x = 0; x < std::ssize(taps.offsets); ++x) {
      const auto [low, weight] = across_.tap(x, component.across);
      const int offset = taps.offsets[x] = low * component.step + component.offset;
      taps.weights[x / lanes][x % lanes] = weight;
      begin_ = std::min(begin_, offset);
      end_ = std::max(end_, offset + (weight > 0 ? component.step : 0) + 1);
    }
    shared_down_ = component.down;
    // A sample of no weight may lie one step past the end.
    blend_.resize(end_ + sizeof(uint32_t));
    components_.push_back(std::move(taps));
  }

  void sample(int line) {
    const auto [row, weight] = down_.tap(line, shared_down_);
    const uint8_t* upper = plane_.bytes.data() + row * plane_.stride;
    blend(upper + begin_, upper + (weight > 0 ? plane_.stride : 0) + begin_,
          static_cast<uint16_t>(std::lrint(weight * blend_unit)), &blend_[begin_], end_ - begin_);
    for (const Taps& taps : components_) gather(taps);
  }

 private:
  struct Taps {
    Line* line;
    int step;
    std::vector<int32_t> offsets;
    Line weights;
  };

  static void blend(const uint8_t* __restrict upper, const uint8_t* __restrict lower, uint16_t weight,
                    uint16_t* __restrict blended, int count) {
    const auto rest = static_cast<uint16_t>(blend_unit - weight);
    for (int i = 0; i < count; ++i) blended[i] = static_cast<uint16_t>(upper[i] * rest + lower[i] * weight);
  }

  void gather(const Taps& taps) const {
    const uint16_t* left = blend_.data();
    const uint16_t* right = left + taps.step;
    const int32_t* at = taps.offsets.data();
    const Floats* weight = taps.weights.data();
    for (Floats& samples : *taps.line) {
      const auto pairs = std::bit_cast<Ints>(Pairs{left[at[0]], right[at[0]], left[at[1]], right[at[1]], left[at[2]],
                                                   right[at[2]], left[at[3]], right[at[3]]});
      const Floats low = __builtin_convertvector(pairs & 0xffff, Floats);
      const Floats high = __builtin_convertvector((pairs >> 16) & 0xffff, Floats);
      samples = (low + (high - low) * *weight++) * (1.0f / blend_unit);
      at += lanes;
    }
  }

  Plane plane_;
  Axis across_;
  Axis down_;
  int shared_down_ = 1;
  int begin_ = std::numeric_limits<int>::max();  // The bytes of a row that are read.
  int end_ = 0;
  std::vector<uint16_t> blend_;
  std::vector<Taps> components_;
};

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
  for (size_t i = 0; i < lines[0].size(); ++i) {
    const Floats luma = (lines[0][i] - black) * luma_scale;
    const Floats bluer = (lines[1][i] - 128) * (chroma_scale * (1 - blue));
    const Floats redder = (lines[2][i] - 128) * (chroma_scale * (1 - red));
    lines[0][i] = luma + redder;
    lines[1][i] = luma - redder * green_from_red - bluer * green_from_blue;
    lines[2][i] = luma + bluer;
  }
}

void rgb_to_grey(std::array<Line, 3>& lines) {
  for (size_t i = 0; i < lines[0].size(); ++i) {
    lines[0][i] = rounded_within(lines[0][i], 0, 255) * 0.299f + rounded_within(lines[1][i], 0, 255) * 0.587f +
                  rounded_within(lines[2][i], 0, 255) * 0.114f;
  }
}

/// Turns lines of pixel values into a tensor's elements.
template <typename T>
class TensorWriter {
 public:
  TensorWriter(const ImageInput& input, const Tensor& tensor)
      : input_(input),
        elements_(tensor.as<T>().data()),
        pixel_step_(input.channels_first ? 1 : input.channels),
        row_step_(pixel_step_ * input.size.width),
        channel_step_(input.channels_first ? row_step_ * input.size.height : 1) {
    for (int channel = 0; channel < input.channels; ++channel) {
      if (const auto& normalization = input.normalization) {
        const Quantization quantization = std::is_integral_v<T> ? tensor.quantization() : Quantization{};
        const double scale =
            1.0 / normalization->deviation[channel % 3] / (quantization.scale() > 0 ? quantization.scale() : 1);
        scales_[channel] = static_cast<float>(scale);
        offsets_[channel] = static_cast<float>(quantization.zero_point() - normalization->mean[channel % 3] * scale);
      } else if (std::is_same_v<T, int8_t>) {
        offsets_[channel] = -128;
      }
    }
  }

  /// Writes `count` pixels of a channel from (x, y) on, rightwards or else downwards.
  void write(const Line& line, int count, int channel, int x, int y, bool downwards) const {
    T* target = elements_ + channel * channel_step_ + y * row_step_ + x * pixel_step_;
    const ptrdiff_t step = downwards ? row_step_ : pixel_step_;
    const float scale = scales_[channel];
    const float offset = offsets_[channel];
    const Floats* pixels = line.data();
    for (; count >= lanes; count -= lanes, target += lanes * step) {
      const auto values = encode(*pixels++, scale, offset);
      for (int lane = 0; lane < lanes; ++lane) target[lane * step] = static_cast<T>(values[lane]);
    }
    for (int lane = 0; lane < count; ++lane) target[lane * step] = static_cast<T>(encode(*pixels, scale, offset)[lane]);
  }

  void fill(const Region& region, int channel, float pixel) const {
    const auto value = static_cast<T>(encode(Floats{} + pixel, scales_[channel], offsets_[channel])[0]);
    const ptrdiff_t step = pixel_step_;
    for (int y = region.y; y < region.y + region.height; ++y) {
      T* target = elements_ + channel * channel_step_ + y * row_step_ + region.x * step;
      for (int x = 0, width = region.width; x < width; ++x) target[x * step] = value;
    }
  }

  void pad_around(const Region& placed) const {
    const auto [width, height] = input_.size;
    const int right = placed.x + placed.width;
    const int bottom = placed.y + placed.height;
    for (const Region& bar :
         {Region{0, 0, width, placed.y}, Region{0, bottom, width, height - bottom},
          Region{0, placed.y, placed.x, placed.height}, Region{right, placed.y, width - right, placed.height}}) {
      for (int channel = 0; channel < std::min(input_.channels, 3); ++channel) fill(bar, channel, input_.padding);
    }
    if (input_.channels == 4) fill({0, 0, width, height}, 3, 255);
  }

 private:
  static auto encode(Floats pixels, float scale, float offset) {
    const Floats values = rounded_within(pixels, 0, 255) * scale + offset;
    if constexpr (std::is_integral_v<T>) {
      constexpr int64_t exact = 1 << 22;
      constexpr auto low = static_cast<float>(std::max<int64_t>(std::numeric_limits<T>::min(), -exact));
      constexpr auto high = static_cast<float>(std::min<int64_t>(std::numeric_limits<T>::max(), exact));
      return __builtin_convertvector(rounded_within(values, low, high), Ints);
    } else {
      return values;
    }
  }

  const ImageInput& input_;
  T* elements_;
  ptrdiff_t pixel_step_;
  ptrdiff_t row_step_;
  ptrdiff_t channel_step_;
  std::array<float, 4> scales_{1, 1, 1, 1};
  std::array<float, 4> offsets_{};
};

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
  std::vector<PlaneSampler> samplers;
  samplers.reserve(layout.planes);
  for (int plane = 0; plane < layout.planes; ++plane) samplers.emplace_back(image.planes[plane], across, down);
  for (int index = 0; index < (is_grey ? 1 : 3); ++index) {
    lines[index].resize(divide_up(across.count, lanes));
    samplers[layout.components[index].plane].add(layout.components[index], lines[index]);
  }

  const TensorWriter<T> writer(input, tensor);
  writer.pad_around(placed);
  for (int line = 0; line < down.count; ++line) {
    for (PlaneSampler& sampler : samplers) sampler.sample(line);
    if (layout.is_yuv) yuv_to_rgb(lines, image.colors);
    if (input.channels == 1 && !is_grey) rgb_to_grey(lines);
    for (int channel = 0; channel < std::min(input.channels, 3); ++channel) {
      const int index = is_grey || input.channels == 1 ? 0 : input.bgr ? 2 - channel : channel;
      writer.write(lines[index], across.count, channel, placed.x + (transposed ? line : 0),
                   placed.y + (transposed ? 0 : line), transposed);
    }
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
