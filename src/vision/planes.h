#pragma once

#include "junco/image.h"

namespace junco::vision {

/// Where the samples of one colour component lie.
struct Component {
  int plane = 0;
  int offset = 0;  ///< In bytes, as is the step.
  int step = 1;
  int across = 1;  ///< How many pixels share a sample.
  int down = 1;
};

struct FormatLayout {
  std::array<Component, 3> components;  ///< R, G, B or Y, U, V.
  int planes = 1;
  bool is_yuv = false;
};

FormatLayout layout_of(PixelFormat format);

}  // namespace junco::vision
