#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace junco {

enum class Padding { valid, same };

/// How a filter slides along one axis of an image.
struct Slide {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  ///< Positions of padding in front of the image.
  int64_t after = 0;

  /// The positions that a filter of `taps` spans.
  int64_t span(int64_t taps) const { return (taps - 1) * dilation + 1; }

  /// The input position that the filter's `tap` reads for output position `out`. It may lie in the padding.
  int64_t source(int64_t out, int64_t tap = 0) const { return out * stride + tap * dilation - before; }

  /// The taps that read inside an image of `size` for output position `out`.
  Range taps_inside(int64_t out, int64_t taps, int64_t size) const;

  int64_t output_size(int64_t size, int64_t taps) const;

  /// This slide with the padding that `padding` asks for added.
  Slide padded(Padding padding, int64_t size, int64_t taps) const;

  /// Throws unless the numbers make sense for a filter of `taps`.
  void check(int64_t taps) const;

  friend bool operator==(const Slide&, const Slide&) = default;
};

struct Window {
  Slide y;
  Slide x;

  friend bool operator==(const Window&, const Window&) = default;
};

}  // namespace junco
