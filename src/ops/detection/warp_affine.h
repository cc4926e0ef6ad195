#pragma once

#include "ops/detection/landmarks.h"
#include "ops/elements.h"

namespace junco {

/// The crop of an image (input 0) that a transform (1) describes, sampled bilinearly. It is zero outside the image.
struct WarpAffine final : Primitive {
  WarpAffine(int64_t height, int64_t width, bool half_pixel_centers)
      : height(height), width(width), half_pixel_centers(half_pixel_centers) {}

  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    require_rank(in[0], 4, "input");
    require(in[0].shape[0] == 1, "the batch size must be 1, not {}", in[0].shape[0]);
    check_transform(in[1]);
    return {{1, height, width, in[0].shape[3]}};
  }

  void run(const Call& call) const override;

  int64_t height;
  int64_t width;
  bool half_pixel_centers;
};

/// Samples images (input 0) bilinearly, with zero padding, at the x and y that input 1 has for each pixel.
struct Resample final : Primitive {
  std::vector<Shape> infer(const Operands& in) const override {
    require_float32(in[0].type, in[1].type, in.result());
    require_rank(in[0], 4, "input");
    const Shape& images = in[0].shape;
    require(in[1].shape == Shape{images[0], images[1], images[2], 2},
            "sample positions of shape {} do not match images of shape {}", in[1].shape, images);
    return {images};
  }

  void run(const Call& call) const override;
};

}  // namespace junco
