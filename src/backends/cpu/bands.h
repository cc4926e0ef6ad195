#pragma once

#include "backends/step.h"

namespace junco::cpu {

/// Joins each run of steps that hand on a tensor too large for the cache into one step, which takes a band of lines
/// through all of them before it starts on the next. This also fuses attention, whose scores are such a tensor.
void join_into_bands(const Graph& graph, Steps& steps);

}  // namespace junco::cpu
