#pragma once

#include <vector>

#include "vision/geometry.h"

namespace junco::vision {

/// A rectangle of the displayed image, turned clockwise about its centre.
struct RotatedRect {
  /// Maps a point from fractions of the rectangle to the image.
  Point to_source(Point fractions) const {
    const Point reach = rotated({(fractions.x - 0.5f) * width, (fractions.y - 0.5f) * height}, angle);
    return {center.x + reach.x, center.y + reach.y};
  }

  Box unturned() const { return Box::around(center, width, height); }

  Point center;
  float width = 0;
  float height = 0;
  float angle = 0;
};

/// Samples the rectangle bilinearly into RGB pixels of `size`, and repeats the image's edges outside it. It takes the
/// same positions as MediaPipe, whose models are trained with them: the first sample is on the rectangle's corner.
void crop_rotated(const Image& image, const RotatedRect& rect, Size size, std::vector<uint8_t>& pixels);

/// The same for the upright rectangle that letterboxes the image or its region, with black around it. Returns that.
RotatedRect crop_letterboxed(const Image& image, Size size, std::vector<uint8_t>& pixels);

}  // namespace junco::vision
