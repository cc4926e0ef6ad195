#include "ops/nn/resize.h"

#include <cstring>

#include "backends/cpu/steps/arg_reduce.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/factories.h"
#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {
namespace {

std::vector<Tap> taps_along(const Sampling& sampling, int64_t input_size, int64_t output_size) {
  std::vector<Tap> taps;
  taps.reserve(output_size);
  for (int64_t position = 0; position < output_size; ++position) {
    const Sample sample = sample_at(sampling, position, input_size, output_size);
    taps.push_back({sample.low, sample.high, sample.weight, sample.fixed_weight});
  }
  return taps;
}

/// What the two steps below share.
class Resampler : public LineStep {
 protected:
  Resampler(const Fusion& fusion, const Sampling& sampling)
      : LineStep(fusion, "resize"),
        kernels_(*fusion.isa().for_type(fusion.output().dtype()).vector),
        channels_(fusion.output().shape[3]),
        size_(element_size(fusion.output())),
        wide_pixel_(channels_ * (fusion.output().dtype() == DType::float16 ? 2 : 4)),
        flip_(flip_of(fusion.output().dtype())),
        taps_y_(taps_along(sampling, source.height, target.height)),
        taps_x_(taps_along(sampling, source.width, target.width)) {
    if (fusion.output().dtype() == DType::int16) {
      resize_row_ = kernels_.resize_row_int16;
      blend_ = kernels_.blend_int16;
    }
    tileable = false;
    cycles = target.pixels() * divide_up(channels_, 16) * 4;
  }

  /// Some pixels of a line of the input, at the output's width.
  struct ResizedLine {
    std::byte* data = nullptr;
    int64_t line = -1;
  };
  using ResizedLines = std::array<ResizedLine, 2>;

  std::byte* take_line(int64_t pixels, Scratch& scratch) const {
    return scratch.take<std::byte>(pixels * wide_pixel_ + max_simd_bytes).data();
  }

  void resize_line(Rows image, int64_t line, Interval pixels, std::byte* resized) const {
    const Rows input = from(image, line * source.width);
    const Extent extent{pixels.size(), channels_};
    size_ == 1 ? kernels_.resize_row_bytes(input, {resized, wide_pixel_}, extent, &taps_x_[pixels.begin], flip_)
               : resize_row_(input, {resized, wide_pixel_}, extent, &taps_x_[pixels.begin]);
  }

  /// Writes `pixels` of one output line. `resize(line, data)` makes those of its two input lines that `resized` lacks.
  void blend(const Tap& tap, ResizedLines& resized, int64_t pixels, Rows output, const auto& resize) const {
    if (resized[1].line == tap.low) std::swap(resized[0], resized[1]);
    const ResizedLine& top = resized[0];
    ResizedLine& bottom = resized[tap.high != tap.low ? 1 : 0];
    if (std::exchange(resized[0].line, tap.low) != tap.low) resize(tap.low, top.data);
    if (std::exchange(bottom.line, tap.high) != tap.high) resize(tap.high, bottom.data);
    run_flat({top.data, wide_pixel_}, wide_pixel_ / channels_, output, size_, {pixels, channels_},
             [&](Rows upper, Rows out, Extent extent) {
               const Rows lower{bottom.data, upper.pitch};
               size_ == 1 ? kernels_.blend_bytes(upper, lower, out, extent, tap, flip_)
                          : blend_(upper, lower, out, extent, tap);
             });
  }

  const VectorKernels& kernels_;
  decltype(VectorKernels::resize_row_floats) resize_row_ = kernels_.resize_row_floats;  // For any type but bytes.
  decltype(VectorKernels::blend_floats) blend_ = kernels_.blend_floats;
  int64_t channels_;
  ptrdiff_t size_;
  ptrdiff_t wide_pixel_;  // Between the two passes.
  uint8_t flip_;
  std::vector<Tap> taps_y_;
  std::vector<Tap> taps_x_;
};

class ResizeStep final : public Resampler {
 public:
  ResizeStep(Fusion& fusion, const Sampling& sampling)
      : Resampler(fusion, sampling), bilinear_(sampling.bilinear), epilogue_(fusion, *this, false) {
    cycles += epilogue_.cycles();
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    const Interval lines = part.rows;
    const Scratch::Frame frame(scratch);
    input = from(input, source.pixel(image, 0));
    ResizedLines resized;
    if (bilinear_) resized = {{{take_line(target.width, scratch)}, {take_line(target.width, scratch)}}};
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t first = target.pixel(image, line);
      if (bilinear_) {
        blend(taps_y_[line], resized, target.width, from(output, first), [&](int64_t y, std::byte* data) {
          resize_line(input, y, {0, target.width}, data);
        });
      } else {
        const Rows pixels = from(input, taps_y_[line].low * source.width);
        for (int64_t x = 0; x < target.width; ++x) {
          std::memcpy(from(output, first + x).data, from(pixels, taps_x_[x].low).data, target.pixel_size);
        }
      }
      epilogue_.apply(context, output, {{first, first + target.width}, {0, channels_}});
    }
  }

 private:
  bool bilinear_;
  Epilogue epilogue_;
};

/// A bilinear resize and an `ArgReduce` over the channels, as in a segmenter. The large image of scores is never
/// stored.
///
/// Bytes are interpolated exactly and rounded once. So where one class wins at all the input pixels around a patch, it
/// wins throughout, and only the patches on the classes' borders need any arithmetic.
class ResizeArgMaxStep final : public Resampler {
 public:
  ResizeArgMaxStep(Fusion& fusion, const Sampling& sampling)
      : Resampler(fusion, sampling),
        arg_max_(fusion, *fusion.next()),
        skips_patches_(size_ == 1 && target.pixels() >= 16 * source.pixels()) {
    fusion.fuse_next();
    accepts_strided_rows = false;
  }

  void compute(const StepContext& /*context*/, Rows input, Rows output, int64_t image, Block part,
               Scratch& scratch) const override {
    const Interval lines = part.rows;
    input = from(input, source.pixel(image, 0));
    for_each_piece(lines, patch_height, 1, [&](Interval strip) {
      const Scratch::Frame frame(scratch);
      const Interval read{taps_y_[strip.begin].low, taps_y_[strip.end - 1].high + 1};
      std::span<int32_t> winners;
      if (skips_patches_) {
        winners = scratch.take<int32_t>(read.size() * source.width);
        arg_max_.find({from(input, read.begin * source.width).data, input.pitch, size_, channels_, std::ssize(winners),
                       winners.data()});
      }
      for_each_piece({0, target.width}, patch_width, patch_width, [&](Interval pixels) {
        compute_patch(input, output.data, image, {strip, pixels}, winners, scratch);
      });
    });
  }

 private:
  static constexpr int64_t patch_height = 64;
  static constexpr int64_t patch_width = max_simd_bytes;

  /// `patch` holds lines and pixels. `winners` are those of the input lines that it reads, if `skips_patches_`.
  void compute_patch(Rows input, std::byte* output, int64_t image, Block patch, std::span<const int32_t> winners,
                     Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    const Interval pixels = patch.columns;
    const int64_t width = pixels.size();
    ResizedLines resized{{{take_line(width, scratch)}, {take_line(width, scratch)}}};
    std::byte* const line_of_scores = take_line(width, scratch);
    const auto resize = [&](int64_t y, std::byte* data) {
      resize_line(input, y, pixels, line_of_scores);
      // Transpose to [channel][pixel], so that the argmax has pixels in its lanes.
      kernels_.transpose(4)({line_of_scores, wide_pixel_}, {data, width * 4}, {width, channels_});
    };
    const int64_t left = taps_x_[pixels.begin].low;
    const auto winners_on = [&](int64_t y) {
      return winners.subspan((y - taps_y_[patch.rows.begin].low) * source.width + left,
                             taps_x_[pixels.end - 1].high + 1 - left);
    };
    for (int64_t line = patch.rows.begin; line < patch.rows.end; ++line) {
      const Tap& tap = taps_y_[line];
      const int64_t first = target.pixel(image, line) + pixels.begin;
      if (skips_patches_) {
        const int32_t winner = winners_on(tap.low).front();
        const auto wins = [&](int32_t other) { return other == winner; };
        if (std::ranges::all_of(winners_on(tap.low), wins) && std::ranges::all_of(winners_on(tap.high), wins)) {
          arg_max_.fill(winner, output, {first, first + width});
          continue;
        }
      }
      blend(tap, resized, width, {line_of_scores, target.pixel_size}, resize);
      arg_max_({line_of_scores, size_, width * size_, channels_, width}, output, first, scratch);
    }
  }

  ArgMinMax arg_max_;
  bool skips_patches_;
};

}  // namespace

std::unique_ptr<Step> make_resize(Fusion& fusion) {
  const auto* resize = fusion.node().as<Resize>();
  const ElementType& type = fusion.output().type;
  const bool has_16_bits =
      type.dtype == DType::int16 || (type.dtype == DType::float16 && fusion.isa().float16 != nullptr);
  if (resize == nullptr || !(type.is_float() || type.is_byte() || has_16_bits)) return nullptr;
  const ArgReduce* arg = fusion.next() != nullptr ? fusion.next()->as<ArgReduce>() : nullptr;
  if (resize->sampling.bilinear && arg != nullptr && arg->axis == 3 && !has_16_bits)
    return std::make_unique<ResizeArgMaxStep>(fusion, resize->sampling);
  return std::make_unique<ResizeStep>(fusion, resize->sampling);
}

}  // namespace junco::cpu
