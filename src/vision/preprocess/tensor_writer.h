#pragma once

#include <bit>
#include <cstring>
#include <limits>

#include "vision/preprocess/sampler.h"

namespace junco::vision {

/// Normalises and quantises lines of pixels into a region of an image tensor.
template <typename T>
class TensorWriter {
 public:
  /// Fills the letterbox padding around `placed`. Lines are the region's rows, or its columns if `transposed`.
  TensorWriter(const ImageInput& input, const Tensor& tensor, const Region& placed, bool transposed)
      : elements_(tensor.as<T>().data()),
        channels_(input.channels),
        alpha_(input.alpha),
        pixel_step_(input.channels_first ? 1 : input.channels),
        row_step_(pixel_step_ * input.size.width),
        channel_step_(input.channels_first ? row_step_ * input.size.height : 1),
        corner_(placed.y * row_step_ + placed.x * pixel_step_),
        transposed_(transposed),
        count_(transposed ? placed.height : placed.width),
        staged_(3 * (count_ + 2 * lanes)) {
    for (int channel = 0; channel < 3; ++channel) {
      const auto [scale, offset] = pixels::scaling_of(input, channel, tensor.dtype(), tensor.quantization());
      encoders_[channel] = {scale, offset, !input.normalization};
    }
    const auto [width, height] = input.size;
    const int right = placed.x + placed.width;
    const int bottom = placed.y + placed.height;
    for (const Region& border :
         {Region{0, 0, width, placed.y}, Region{0, bottom, width, height - bottom},
          Region{0, placed.y, placed.x, placed.height}, Region{right, placed.y, width - right, placed.height}}) {
      fill(border, input.padding);
    }
    if (channels_ == 4) fill(placed, 0);
  }

  void write(int line, const std::array<const Floats*, 3>& pixels) {
    T* target = elements_ + corner_ + line * (transposed_ ? pixel_step_ : row_step_);
    if (pixel_step_ == 3) {
      stage_interleaved(pixels);
      return copy_out<3>(target);
    }
    for (int channel = 0; channel < std::min(channels_, 3); ++channel) {
      const Encoder encode = encoders_[channel];
      const Floats* next = pixels[channel];
      for (T *staged = staged_.data(), *end = staged + count_; staged < end; staged += lanes)
        store(staged, encode(*next++));
      copy_out<1>(target + channel * channel_step_);
    }
  }

  /// Fills the whole region with the pixels from `first` on, whose rows are `stride` bytes apart. `offsets` says where
  /// each channel lies in a pixel of `step` bytes. The lines must be rows.
  void write_unscaled(const uint8_t* first, ptrdiff_t stride, int rows, ptrdiff_t step, std::array<int, 3> offsets) {
    std::array<std::array<T, 256>, 3> tables;
    for (int channel = 0; channel < 3; ++channel) {
      Floats values{0, 1, 2, 3};
      for (int at = 0; at < 256; at += lanes, values += lanes) store(&tables[channel][at], encoders_[channel](values));
    }
    const ptrdiff_t pixel_step = pixel_step_;
    for (int row = 0; row < rows; ++row) {
      for (int channel = 0; channel < std::min(channels_, 3); ++channel) {
        const T* table = tables[channel].data();
        const uint8_t* source = first + row * stride + offsets[channel];
        T* target = elements_ + corner_ + row * row_step_ + channel * channel_step_;
#pragma GCC unroll 4
        for (ptrdiff_t x = 0, count = count_; x < count; ++x) target[x * pixel_step] = table[source[x * step]];
      }
    }
  }

 private:
  using Ints = int32_t __attribute__((vector_size(16)));
  using Words = uint64_t __attribute__((vector_size(16)));

  /// Normalises pixel values to floats, or quantises them to integers with `rounding_magic` added.
  struct Encoder {
    Floats operator()(Floats pixels) const {
      if constexpr (std::is_integral_v<T>) {
        constexpr int64_t exact = 1 << 22;
        constexpr auto low = static_cast<float>(std::max<int64_t>(std::numeric_limits<T>::min(), -exact));
        constexpr auto high = static_cast<float>(std::min<int64_t>(std::numeric_limits<T>::max(), exact));
        if (is_plain) return clamp_lanes(pixels, 0, UINT8_MAX) + (rounding_magic + offset);
        return clamp_lanes(round_and_clamp(pixels, 0, UINT8_MAX) * scale + offset, low, high) + rounding_magic;
      } else {
        return round_and_clamp(pixels, 0, UINT8_MAX) * scale + offset;
      }
    }

    float scale = 1;
    float offset = 0;
    bool is_plain = false;
  };

  static void store(T* target, Floats encoded) {
    if constexpr (std::is_integral_v<T>) {
      const Ints numbers = std::bit_cast<Ints>(encoded) - std::bit_cast<int32_t>(rounding_magic);
      for (int lane = 0; lane < lanes; ++lane) target[lane] = static_cast<T>(numbers[lane]);
    } else {
      std::memcpy(target, &encoded, sizeof encoded);
    }
  }

  void stage_interleaved(std::array<const Floats*, 3> pixels) {
    const std::array<Encoder, 3> encoders = encoders_;
    for (T *staged = staged_.data(), *end = staged + 3 * count_; staged < end; staged += 3 * lanes) {
      const Floats a = encoders[0](*pixels[0]++);
      const Floats b = encoders[1](*pixels[1]++);
      const Floats c = encoders[2](*pixels[2]++);
      if constexpr (sizeof(T) == 1) {
        // A pixel in each 32 bits, then two in the low 48 of each 64.
        const auto low_byte = [](Floats encoded) { return std::bit_cast<Ints>(encoded) & 0xff; };
        const auto spaced = std::bit_cast<Words>(low_byte(a) | low_byte(b) << 8 | low_byte(c) << 16);
        const Words packed = (spaced & 0xffffff) | spaced >> 32 << 24;
        for (int half = 0; half < 2; ++half) {
          const uint64_t word = packed[half];
          std::memcpy(staged + 6 * half, &word, sizeof word);
        }
      } else {
        const Floats ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
        const Floats ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
        store(staged, __builtin_shufflevector(ab_low, __builtin_shufflevector(c, a, 0, 0, 5, 5), 0, 1, 4, 6));
        store(staged + lanes, __builtin_shufflevector(__builtin_shufflevector(b, c, 1, 1, 5, 5), ab_high, 0, 2, 4, 5));
        const Floats last = __builtin_shufflevector(c, ab_high, 2, 3, 6, 7);
        store(staged + 2 * lanes, __builtin_shufflevector(last, last, 0, 2, 3, 1));
      }
    }
  }

  template <int Group>
  void copy_out(T* target) const {
    const ptrdiff_t step = transposed_ ? row_step_ : pixel_step_;
    const T* staged = staged_.data();
    if (step == Group) return void(std::copy_n(staged, Group * count_, target));
    for (ptrdiff_t at = 0, count = count_; at < count; ++at)
      std::memcpy(target + at * step, staged + at * Group, Group * sizeof(T));
  }

  void fill(const Region& region, float grey) const {
    if (region.width == 0 || region.height == 0) return;
    T* corner = elements_ + region.y * row_step_ + region.x * pixel_step_;
    for (int channel = 0; channel < channels_; ++channel) {
      std::array<T, lanes> values{};
      store(values.data(), encoders_[channel % 3](Floats{} + (channel == 3 ? alpha_ : grey)));
      for (int x = 0; x < region.width; ++x) corner[channel * channel_step_ + x * pixel_step_] = values[0];
    }
    for (int plane = 0; plane < channels_ / pixel_step_; ++plane) {
      T* first = corner + plane * channel_step_;
      for (int y = 1; y < region.height; ++y) std::copy_n(first, region.width * pixel_step_, first + y * row_step_);
    }
  }

  T* elements_;
  int channels_;
  float alpha_;
  ptrdiff_t pixel_step_;
  ptrdiff_t row_step_;
  ptrdiff_t channel_step_;
  ptrdiff_t corner_;
  bool transposed_;
  ptrdiff_t count_;  // Pixels in a line.
  std::array<Encoder, 3> encoders_;
  std::vector<T> staged_;
};

}  // namespace junco::vision
