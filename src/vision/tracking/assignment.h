#pragma once

#include <span>
#include <vector>

namespace junco::vision {

/// Pairs rows with columns so that the sum of their gains is greatest, by the Hungarian method. `gains` is row by row.
/// Returns each row's column, or -1. A pair is made only if its gain is positive.
std::vector<int> best_assignment(std::span<const float> gains, int rows, int columns);

}  // namespace junco::vision
