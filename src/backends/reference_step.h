#pragma once

#include "backends/step.h"

namespace junco {

/// A step that runs the node's reference kernel.
std::unique_ptr<Step> make_reference_step(const Graph& graph, const Node& node);

}  // namespace junco
