#pragma once

#include "ops/elements.h"

namespace junco {

/// Samples input 0, [batch, spatial axes, channels], at the points of input 1, [batch, any axes, coordinates]. The
/// coordinates run from -1 to 1, and the one for the last spatial axis comes first.
struct GridSample final : Primitive {
  enum class Filter { linear, nearest, cubic };
  enum class Outside { zeros, border, reflection };

  static constexpr int max_axes = 3;

  GridSample(Filter filter, Outside outside, bool align_corners)
      : filter(filter), outside(outside), align_corners(align_corners) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    const Shape& image = in[0].shape;
    Shape shape = in[1].shape;
    require(image.rank() >= 3 && image.rank() <= max_axes + 2 && shape.rank() == image.rank() && shape[0] == image[0] &&
                shape.back() == image.rank() - 2 && image.product(1, image.rank() - 1) > 0,
            "a grid of shape {} does not suit an input of shape {}", shape, image);
    shape[shape.rank() - 1] = image.back();
    return {shape};
  }

  void run(const Call& call) const override;

  Filter filter;
  Outside outside;
  bool align_corners;
};

}  // namespace junco
