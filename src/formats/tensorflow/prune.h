#pragma once

#include "formats/tensorflow/flat_graph.h"

namespace junco::tensorflow {

/// Keeps the nodes that the outputs need and those that change a variable. Of the inputs, it keeps each that is still a
/// Placeholder; the others have been made constants.
void prune(FlatGraph& graph);

}  // namespace junco::tensorflow
