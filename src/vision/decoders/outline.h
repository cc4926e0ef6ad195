#pragma once

#include "junco/results.h"

namespace junco::vision {

/// One polygon around all of a mask's parts, within a pixel of their edges. Bridges of no width join the parts. Holes
/// are filled.
std::vector<Point> outline_of(const InstanceMask& mask);

}  // namespace junco::vision
