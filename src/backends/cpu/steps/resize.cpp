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

/// With an `ArgReduce` over the channels after it, as in a segmenter, the large image of scores is never stored.
class ResizeStep final : public LineStep {
 public:
  ResizeStep(Fusion& fusion, const Sampling& sampling)
      : LineStep(fusion, "resize"),
        kernels_(*fusion.isa().for_type(fusion.output().dtype()).vector),
        bilinear_(sampling.bilinear),
        channels_(fusion.output().shape[3]),
        size_(element_size(fusion.output())),
        wide_pixel_(channels_ * (size_ == 2 ? 2 : 4)),
        flip_(flip_of(fusion.output().dtype())),
        taps_y_(taps_along(sampling, source.height, target.height)),
        taps_x_(taps_along(sampling, source.width, target.width)) {
    tileable = false;
    cycles = target.pixels() * divide_up(channels_, 16) * 4;
    const ArgReduce* arg = fusion.next() != nullptr ? fusion.next()->as<ArgReduce>() : nullptr;
    if (bilinear_ && arg != nullptr && arg->axis == 3 && size_ != 2) {
      arg_max_.emplace(fusion, *fusion.next());
      fusion.fuse_next();
      accepts_strided_rows = false;
    } else {
      cycles += epilogue_.emplace(fusion, *this, false).cycles();
    }
  }

  void compute(const StepContext& context, Rows input, Rows output, int64_t image, Interval lines,
               Scratch& scratch) const override {
    const Scratch::Frame frame(scratch);
    std::array<ResizedLine, 2> resized;
    if (bilinear_) {
      for (ResizedLine& line : resized) line.data = take_line(scratch);
    }
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const Tap& tap = taps_y_[line];
      const int64_t first = target.pixel(image, line);
      if (bilinear_) {
        if (resized[1].line == tap.low) std::swap(resized[0], resized[1]);
        resize_line(from(input, source.pixel(image, 0)), tap.low, resized[0], scratch);
        if (tap.high != tap.low) resize_line(from(input, source.pixel(image, 0)), tap.high, resized[1], scratch);
        blend(resized[0].data, resized[tap.high != tap.low ? 1 : 0].data, tap, output, first, scratch);
      } else {
        const Rows pixels = from(input, source.pixel(image, tap.low));
        for (int64_t x = 0; x < target.width; ++x) {
          std::memcpy(from(output, first + x).data, from(pixels, taps_x_[x].low).data, target.pixel_size);
        }
      }
      if (epilogue_) epilogue_->apply(context, output, {{first, first + target.width}, {0, channels_}});
    }
  }

 private:
  /// A line of the input at the output's width.
  struct ResizedLine {
    std::byte* data = nullptr;
    int64_t line = -1;
  };

  std::byte* take_line(Scratch& scratch) const {
    return scratch.take<std::byte>(target.width * wide_pixel_ + max_simd_bytes).data();
  }

  void resize_line(Rows image, int64_t line, ResizedLine& result, Scratch& scratch) const {
    if (std::exchange(result.line, line) == line) return;
    const Scratch::Frame frame(scratch);
    const Rows pixels = from(image, line * source.width);
    const Rows wide{arg_max_ ? take_line(scratch) : result.data, wide_pixel_};
    const Extent extent{target.width, channels_};
    size_ == 1 ? kernels_.resize_row_bytes(pixels, wide, extent, taps_x_.data(), flip_)
               : kernels_.resize_row_floats(pixels, wide, extent, taps_x_.data());
    // Transpose to [channel][pixel], so that the argmax has pixels in its lanes.
    if (arg_max_) kernels_.transpose(4)(wide, {result.data, target.width * 4}, extent);
  }

  void blend(std::byte* top, std::byte* bottom, const Tap& tap, Rows output, int64_t first, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    const Rows blended = arg_max_ ? Rows{take_line(scratch), target.pixel_size} : from(output, first);
    run_flat({top, wide_pixel_}, wide_pixel_ / channels_, blended, size_, {target.width, channels_},
             [&](Rows upper, Rows out, Extent extent) {
               const Rows lower{bottom, upper.pitch};
               size_ == 1 ? kernels_.blend_bytes(upper, lower, out, extent, tap, flip_)
                          : kernels_.blend_floats(upper, lower, out, extent, tap);
             });
    if (arg_max_)
      (*arg_max_)({blended.data, size_, target.width * size_, channels_, target.width}, output.data, first, scratch);
  }

  const VectorKernels& kernels_;
  bool bilinear_;
  int64_t channels_;
  ptrdiff_t size_;
  ptrdiff_t wide_pixel_;  // Between the two passes.
  uint8_t flip_;
  std::vector<Tap> taps_y_;
  std::vector<Tap> taps_x_;
  std::optional<ArgMinMax> arg_max_;
  std::optional<Epilogue> epilogue_;
};

}  // namespace

std::unique_ptr<Step> make_resize(Fusion& fusion) {
  const auto* resize = fusion.node().as<Resize>();
  const ElementType& type = fusion.output().type;
  const bool is_float16 = type.dtype == DType::float16 && fusion.isa().float16 != nullptr;
  if (resize == nullptr || !(type.is_float() || type.is_byte() || is_float16)) return nullptr;
  return std::make_unique<ResizeStep>(fusion, resize->sampling);
}

}  // namespace junco::cpu
