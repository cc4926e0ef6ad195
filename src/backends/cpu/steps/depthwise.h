#pragma once

#include "backends/cpu/kernels/conv_api.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/line_step.h"

namespace junco::cpu {

/// What float and 8-bit depthwise convolutions share.
class DepthwiseStep : public LineStep {
 public:
  bool flip_output() override { return epilogue_.flip_output(); }

 protected:
  DepthwiseStep(Fusion& fusion, const Isa& isa, const Window& window)
      : LineStep(fusion, "depthwise"),
        isa_(isa),
        lanes_(isa.vector->lanes),
        channels_(fusion.output().shape[3]),
        taps_(fusion.input(1).shape[2]),
        window_x_(window.x),
        epilogue_(fusion, *this, true) {
    window_y = window.y;
    filter_height = fusion.input(1).shape[1];
    cycles = target.pixels() * vectors() * (filter_height * taps_ + 4) + epilogue_.cycles();
  }

  int64_t vectors() const { return divide_up(channels_, lanes_); }

  /// The last vector overlaps the one before it, to end at the last channel.
  int64_t first_channel(int64_t vector) const { return std::min(vector * lanes_, channels_ - lanes_); }

  /// Runs `kernel` on one output row. With a dilation of d, every d-th pixel is run as an undilated row of its own,
  /// which overwrites `rows`.
  void run_row(void (*kernel)(const DepthwiseArgs&), DepthwiseArgs args, std::span<const std::byte*> rows) const;

  /// Computes `lines` with a kernel that reads the image in place. `args` holds the layer's constants.
  void run_in_place(void (*kernel)(const DepthwiseArgs&), DepthwiseArgs args, const StepContext& context, Rows input,
                    Rows output, int64_t image, Interval lines, Scratch& scratch) const;

  const Isa& isa_;
  int64_t lanes_;
  int64_t channels_;
  int64_t taps_;
  WindowAxis window_x_;
  Epilogue epilogue_;
};

std::unique_ptr<Step> make_byte_depthwise(Fusion& fusion, const Isa& isa, const Window& window);
std::unique_ptr<Step> make_depthwise_lines(Fusion& fusion, const Window& window);
std::unique_ptr<Step> make_depthwise_3x3(Fusion& fusion, const Isa& isa, const Window& window);

}  // namespace junco::cpu
