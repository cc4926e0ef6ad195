#pragma once

#include "backends/cpu/gemm/microkernel.h"
#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

/// Iterates over the rows of `Windows`.
class WindowCursor {
 public:
  JUNCO_INLINE explicit WindowCursor(const Windows& windows)
      : windows_(windows), at_(windows.first), left_(windows.width - windows.x) {}

  JUNCO_INLINE const std::byte* next() {
    const std::byte* window = at_;
    at_ += windows_.step;
    if (--left_ == 0) {
      at_ += windows_.wrap;
      left_ = windows_.width;
    }
    return window;
  }

  /// Rows past the first `count` repeat the first one.
  template <int MR>
  JUNCO_INLINE void next(const std::byte* (&rows)[MR], int64_t count) {
    if (count == MR && left_ > MR) [[likely]] {
      JUNCO_UNROLL
      for (int m = 0; m < MR; ++m) rows[m] = std::exchange(at_, at_ + windows_.step);
      left_ -= MR;
    } else {
      JUNCO_UNROLL
      for (int m = 0; m < MR; ++m) rows[m] = m == 0 || m < count ? next() : rows[0];
    }
  }

 private:
  const Windows& windows_;
  const std::byte* at_;
  int64_t left_;
};

}  // namespace
}  // namespace junco::cpu
