#pragma once

#include "backends/cpu/common.h"
#include "backends/cpu/steps/row_op.h"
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

/// A step as threads and tiling divide it: which lines of its input each line of its output reads.
struct LineGeometry {
  Interval lines_read(Interval lines) const {
    const int64_t begin = std::clamp<int64_t>(window.source(lines.begin), 0, source.height);
    return {begin, std::clamp(window.source(lines.end - 1) + span(), begin, source.height)};
  }

  int64_t span() const { return window.span(taps); }

  ImageLayout source;
  ImageLayout target;
  WindowAxis window;
  int64_t taps;
};

/// A step that can compute any range of output lines from a range of lines of its first input. A chain of such steps
/// can be tiled, so that the tensors between them stay in the cache.
class LineStep : public Step {
 public:
  void run(const StepContext& context) const override;

  /// An image of a single line, such as an audio signal, is divided as if each pixel were a line.
  LineGeometry by_line() const;

  /// `lines` are those of `by_line`. `input` and `output` start at the first pixel of the first image, of which only
  /// the lines concerned need exist.
  void compute_lines(const StepContext& context, Rows input, Rows output, int64_t image, Interval lines,
                     Scratch& scratch) const;

  /// Flipping the top bit turns int8 into uint8 and back. `flip_input` tells a step that it will get that.
  virtual bool prefers_flipped_input() const { return false; }
  virtual void flip_input() {}

  /// Makes the step write its bytes flipped, and returns whether it can.
  virtual bool flip_output() { return false; }

  int64_t min_pixels = 1;  ///< `compute` is inefficient for fewer pixels than this.
  bool tileable = true;
  bool reads_in_order = true;  ///< Whether input 0 is laid out as `source`. If not, this can only start a chain.

 protected:
  LineStep(const Fusion& fusion, const char* name);

  /// For a step that slides a filter over its input. Its `compute` must accept a part of a signal's line.
  void slide(const Window& window, int64_t height, int64_t width);

  /// `part` holds lines and their pixels. The lines are whole unless the image is a signal.
  virtual void compute(const StepContext& context, Rows input, Rows output, int64_t image, Block part,
                       Scratch& scratch) const = 0;

  /// The lines and pixels of the input that `compute` may read for `part`.
  Block block_read(Block part) const;

  /// The pixels of `part`, counted over all images.
  Interval pixels_of(int64_t image, Block part) const {
    return {target.pixel(image, part.rows.begin) + part.columns.begin,
            target.pixel(image, part.rows.end - 1) + part.columns.end};
  }

  ImageLayout source;
  ImageLayout target;
  WindowAxis window_y;
  WindowAxis window_x;
  int64_t filter_height = 1;
  int64_t filter_width = 1;
  bool is_signal = false;
};

/// Depth-first tiling. Where a chain of `LineStep`s passes on tensors too large for the cache, it becomes one step,
/// which takes a strip of lines through the whole chain before it starts the next strip.
/// `feeders` gives, for each step, the one that writes its first input if nothing else reads that, or -1.
void tile_depth_first(Steps& steps, std::span<const int> feeders);

}  // namespace junco::cpu
