#pragma once

#include "backends/cpu/common.h"
#include "ops/nn/window.h"

namespace junco::cpu {

/// A tensor viewed as a batch of images, each made of lines of pixels. A pixel is a row along the last axis.
struct ImageLayout {
  int64_t images = 1;
  int64_t height = 1;
  int64_t width = 1;
  ptrdiff_t pixel_size = 0;

  /// A 4-D tensor is NHWC. Any other becomes one image with a single pixel on each line.
  static ImageLayout of(const Value& value) {
    const Shape& shape = value.shape;
    if (shape.rank() == 4) return {shape[0], shape[1], shape[2], row_size(value)};
    return {1, row_count(value), 1, row_size(value)};
  }

  int64_t pixel(int64_t image, int64_t line) const { return (image * height + line) * width; }
  int64_t pixels() const { return pixel(images, 0); }
  int64_t line_size() const { return width * pixel_size; }

  friend bool operator==(const ImageLayout&, const ImageLayout&) = default;
};

/// A step that can compute any range of output lines from a range of lines of its first input. A chain of such steps
/// can be tiled, so that the tensors between them stay in the cache.
class LineStep : public Step {
 public:
  /// `input` and `output` start at the first pixel of the first image, of which only the lines concerned need exist.
  virtual void compute(const StepContext& context, Rows input, Rows output, int64_t image, Interval lines,
                       Scratch& scratch) const = 0;

  void run(const StepContext& context) const override {
    parallel_for(context, target.images * target.height, cycles, [&](Interval all_lines, Scratch& scratch) {
      for_each_group(all_lines, target.height, [&](int64_t image, Interval lines) {
        compute(context, rows_of(context, inputs[0]), rows_of(context, outputs[0]), image, lines, scratch);
      });
    });
  }

  /// Flipping the top bit turns int8 into uint8 and back. `flip_input` tells a step that it will get that.
  virtual bool prefers_flipped_input() const { return false; }
  virtual void flip_input() {}

  /// Makes the step write its bytes flipped, and returns whether it can.
  virtual bool flip_output() { return false; }

  /// The lines of the input that `lines` of the output read.
  Interval lines_read(Interval lines) const {
    const int64_t begin = std::clamp<int64_t>(window_y.source(lines.begin), 0, source.height);
    return {begin, std::clamp(window_y.source(lines.end - 1) + window_y.span(filter_height), begin, source.height)};
  }

  ImageLayout source;
  ImageLayout target;
  WindowAxis window_y;
  int64_t filter_height = 1;
  int64_t min_pixels = 1;  ///< `compute` is inefficient for fewer pixels than this.
  bool tileable = true;
  bool reads_in_order = true;  ///< Whether input 0 is laid out as `source`. If not, this can only start a chain.

 protected:
  LineStep(const Fusion& fusion, const char* name)
      : source(ImageLayout::of(fusion.input(0))), target(ImageLayout::of(fusion.output())) {
    inputs = {fusion.node().inputs[0]};
    accepts_strided_rows = true;
    kernel = name;
  }
};

/// Depth-first tiling. Where a chain of `LineStep`s passes on tensors too large for the cache, it becomes one step,
/// which takes a strip of lines through the whole chain before it starts the next strip.
/// `feeders` gives, for each step, the one that writes its first input if nothing else reads that, or -1.
void tile_depth_first(Steps& steps, std::span<const int> feeders);

}  // namespace junco::cpu
