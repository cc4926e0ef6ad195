#pragma once

// What half precision can hold, for the back ends that offer it.

#include <cmath>
#include <span>

#include "graph/graph.h"

namespace junco {

constexpr float largest_float16 = 65504;

/// Whether no number of a float32 constant overflows.
inline bool fits_float16(const Value& constant) {
  uint32_t too_large = 0;
  for (const float number : std::span(constant.data<float>(), constant.shape.elements()))
    too_large |= static_cast<uint32_t>(std::abs(number) > largest_float16);
  return too_large == 0;
}

}  // namespace junco
