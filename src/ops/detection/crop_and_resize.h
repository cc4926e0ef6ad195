#pragma once

#include "ops/elements.h"
#include "ops/indexing.h"

namespace junco {

/// Crops the boxes in input 1 from the images in input 0, and resizes them to the height and width in input 3. A box is
/// (y1, x1, y2, x2), scaled so that 1 is the last pixel. Input 2 is the index of each box's image.
struct CropAndResize final : Primitive {
  CropAndResize(bool bilinear, float outside) : bilinear(bilinear), outside(outside) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_rank(in[0], 4, "input");
    require_float32(in[0].type, in[1].type, in.result());
    require_dtype(DType::int32, in[2].type);
    const std::vector<int64_t> size = in.integers(3, "size");
    require(size.size() == 2, "the crop size must be two numbers, not {}", size.size());
    require(in[2].shape.rank() == 1 && in[1].shape == Shape{in[2].shape[0], 4},
            "the boxes must have shape [n, 4] and their image indices [n], not {} and {}", in[1].shape, in[2].shape);
    require(in[0].shape[1] > 0 && in[0].shape[2] > 0, "the input, of shape {}, has no pixels", in[0].shape);
    return {{in[2].shape[0], size[0], size[1], in[0].shape[3]}};
  }

  void run(const Call& call) const override;

  bool bilinear;  ///< Or else the nearest neighbour.
  float outside;  ///< The extrapolation value, for samples outside the image.

 private:
  /// The coordinate, along an axis of `size`, of sample `position` of `count` that run from `first` to `last`.
  static float sample_position(float first, float last, int64_t position, int64_t count, int64_t size) {
    const auto extent = static_cast<float>(size - 1);
    if (count == 1) return 0.5f * (first + last) * extent;
    return first * extent + static_cast<float>(position) * ((last - first) * extent / static_cast<float>(count - 1));
  }
};

}  // namespace junco
