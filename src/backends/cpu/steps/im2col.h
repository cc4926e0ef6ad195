#pragma once

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {

/// An implicit im2col. Lines of the image are staged in scratch memory as GEMM operands, with their padding, but the
/// windows are not copied out: the microkernel reads them in place, through `Windows`. Each filter row is one run of
/// adjacent operands, however few channels there are, and no kernel has to handle edges.
struct ImplicitIm2col {
  int64_t channels = 0;
  int64_t first_pixel = 0;  ///< Where a staged line starts in the image's. It is negative in the padding.
  int64_t width = 0;        ///< Pixels in a staged line, including its padding.

  /// Whether `lines` lines are small enough to stage, which they are not with absurd dilations or paddings.
  bool fits(int64_t lines) const { return static_cast<double>(width) * static_cast<double>(channels * lines) < 0x1p28; }

  int64_t line_size(const Gemm& gemm) const { return width * channels * gemm.operand_size(); }

  /// Stages `count` lines, `step` apart from `first` on, of the image at `image`. Lines outside it are padding.
  std::byte* stage(const Gemm& gemm, Rows image, const ImageLayout& layout, int64_t first, int64_t count, int64_t step,
                   const DynamicQuantParams& quant, Scratch& scratch) const {
    const ptrdiff_t pixel_size = channels * gemm.operand_size();
    std::byte* const staged = scratch.take<std::byte>(count * line_size(gemm) + max_simd_bytes).data();
    const int64_t left = std::max<int64_t>(first_pixel, 0);
    const int64_t copied = std::min(first_pixel + width, layout.width) - left;
    std::byte* filled = staged;
    const auto pad_until = [&](std::byte* end) {
      gemm.stage_zeros(filled, (end - filled) / gemm.operand_size(), quant);
    };
    for (int64_t index = 0; index < count; ++index) {
      const int64_t line = first + index * step;
      if (line < 0 || line >= layout.height || copied <= 0) continue;
      std::byte* const target = staged + (index * width + left - first_pixel) * pixel_size;
      pad_until(target);
      gemm.stage(from(image, line * layout.width + left), {target, pixel_size}, {copied, channels}, quant, scratch);
      filled = target + copied * pixel_size;
    }
    pad_until(staged + count * line_size(gemm) + max_simd_bytes);
    return staged;
  }
};

}  // namespace junco::cpu
