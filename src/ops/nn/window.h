#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "junco/shape.h"

namespace junco {

enum class Padding { valid, same };

/// The stride, dilation and padding of a filter along one axis. A tap is one position of the filter.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  ///< The padding before the image.
  int64_t after = 0;

  /// The effective size of a filter of `taps`, with dilation.
  int64_t span(int64_t taps) const { return (taps - 1) * dilation + 1; }

  /// The input position that the filter's `tap` reads for output position `out`. It may lie in the padding.
  int64_t source(int64_t out, int64_t tap = 0) const { return out * stride + tap * dilation - before; }

  /// The taps that read inside an image of `size` for output position `out`.
  Interval taps_inside(int64_t out, int64_t taps, int64_t size) const;

  /// Calls `visit(run, inside)` for runs of `outputs` that have the same `taps_inside`.
  void for_each_run(Interval outputs, int64_t taps, int64_t size, const auto& visit) const {
    const int64_t end_of_whole = std::min((size + before - span(taps)) / stride + 1, outputs.end);
    for (int64_t out = outputs.begin; out < outputs.end;) {
      const Interval inside = taps_inside(out, taps, size);
      const Interval run{out, inside.size() == taps ? end_of_whole : out + 1};
      visit(run, inside);
      out = run.end;
    }
  }

  int64_t output_size(int64_t size, int64_t taps) const;

  /// A copy with any SAME padding added to `before` and `after`.
  WindowAxis padded(Padding padding, int64_t size, int64_t taps) const;

  /// Throws unless the numbers make sense for a filter of `taps`.
  void check(int64_t taps) const;

  friend bool operator==(const WindowAxis&, const WindowAxis&) = default;
};

struct Window {
  WindowAxis y;
  WindowAxis x;

  friend bool operator==(const Window&, const Window&) = default;
};

/// Calls `visit(source, tap)` for each pixel of `input` that a filter of `height` x `width` covers at a `pixel` of
/// `output`. Both are NHWC, and pixels and taps count in row-major order.
void for_each_pixel_under(const Window& window, const Shape& input, const Shape& output, int64_t height, int64_t width,
                          int64_t pixel, const auto& visit) {
  const int64_t image = pixel / (output[1] * output[2]);
  const int64_t y = pixel / output[2] % output[1];
  const int64_t x = pixel % output[2];
  const Interval rows = window.y.taps_inside(y, height, input[1]);
  const Interval columns = window.x.taps_inside(x, width, input[2]);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      visit((image * input[1] + window.y.source(y, row)) * input[2] + window.x.source(x, column), row * width + column);
    }
  }
}

}  // namespace junco
