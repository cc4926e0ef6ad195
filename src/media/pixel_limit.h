#pragma once

#include "base/fail.h"

namespace junco::media {

inline void check_pixel_limit(int64_t width, int64_t height, int64_t limit) {
  if (width < 1 || height < 1 || width > limit / height) {
    fail(ErrorCategory::invalid_argument, "it has {} by {} pixels, and the limit is {}", width, height, limit);
  }
}

}  // namespace junco::media
