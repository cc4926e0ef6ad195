#pragma once

#include "graph/graph.h"

namespace junco::vulkan {

/// For each value that a node computes, whether half precision may store it as float16.
std::vector<bool> float16_values(const Graph& graph);

}  // namespace junco::vulkan
