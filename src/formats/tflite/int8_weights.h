#pragma once

#include <span>

#include "graph/graph.h"

namespace junco::tflite {

/// Symmetric quantisation of float weights, per channel along `axis`. `least_scales` is empty or has one for each.
Value as_int8(const Value& weights, int axis, std::span<const float> least_scales = {});

}  // namespace junco::tflite
