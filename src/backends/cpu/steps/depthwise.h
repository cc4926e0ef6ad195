#pragma once

#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {

/// What float and 8-bit depthwise convolutions share.
class DepthwiseStep : public LineStep {
 public:
  bool flip_output() override { return epilogue_.flip_output(); }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    epilogue_.list_parameters(lines);
  }

 protected:
  using Kernel = void (*)(const DepthwiseArgs&);

  DepthwiseStep(Fusion& fusion, const Isa& isa, const Window& window)
      : LineStep(fusion, "depthwise"),
        isa_(isa),
        lanes_(isa.vector->lanes),
        channels_(fusion.output().shape[3]),
        epilogue_(fusion, *this, true) {
    slide(window, fusion.input(1).shape[1], fusion.input(1).shape[2]);
    cycles = target.pixels() * vectors() * (filter_height * filter_width + 4) + epilogue_.cycles();
  }

  int64_t vectors() const { return divide_up(channels_, lanes_); }

  /// The last vector overlaps the one before it, to end at the last channel.
  int64_t first_channel(int64_t vector) const { return std::min(vector * lanes_, channels_ - lanes_); }

  /// What an 8-bit kernel starts a channel's sum from, and scales it by.
  struct Requantization {
    int32_t bias;
    float scale;
  };

  /// For a kernel that reads the input's zero point as `zero_point`. `filter` is less its own zero point.
  Requantization requantization(const Fusion& layer, std::span<const int64_t> filter, int64_t channel,
                                int64_t zero_point) const;

  /// Runs `kernel` on one output row, in phases. It overwrites `rows`.
  void run_row(Kernel kernel, DepthwiseArgs args, std::span<const std::byte*> rows) const;

  /// Calls `body(line, apart)` for each of `lines`. With `in_pairs`, a call covers `line + apart` too unless `apart` is
  /// 0. Those two share all but one of their rows, if the stride is 1.
  void for_each_line(Interval lines, bool in_pairs, const auto& body) const {
    const int64_t apart = window_y.dilation;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      if (!in_pairs || (line - lines.begin) / apart % 2 == 0)
        body(line, in_pairs && line + apart < lines.end ? apart : 0);
    }
  }

  bool has_unit_strides() const { return window_y.stride == 1 && window_x.stride == 1; }

  /// With a dilation of d, every d-th pixel is run as an undilated row of its own, if there are enough.
  int64_t phases_for(int64_t pixels) const {
    return window_x.stride == 1 && pixels >= 4 * window_x.dilation ? window_x.dilation : 1;
  }

  /// Computes `part` with kernels that read the image in place. `args` holds the layer's constants. `pair_kernel` may
  /// be null.
  void run_in_place(Kernel kernel, Kernel pair_kernel, DepthwiseArgs args, const StepContext& context, Rows input,
                    Rows output, int64_t image, Block part, Scratch& scratch) const;

  const Isa& isa_;
  int64_t lanes_;
  int64_t channels_;
  Epilogue epilogue_;
};

std::unique_ptr<Step> make_byte_depthwise(Fusion& fusion, const Isa& isa, const Window& window);
std::unique_ptr<Step> make_depthwise_lines(Fusion& fusion, const Window& window);
std::unique_ptr<Step> make_depthwise_3x3(Fusion& fusion, const Isa& isa, const Window& window);

}  // namespace junco::cpu
