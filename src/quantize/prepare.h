#pragma once

#include <set>

#include "formats/exported.h"

namespace junco::quantize {

/// Rewrites a float graph into the ops that will be quantised: TFLite's builtins on float weights, with no two kinds of
/// number in one tensor. A detector's table becomes several outputs, named NAME/axisA_partN, or with `join_outputs` a
/// last `Concat` of those. Returns the outputs of such joins, which must stay float.
std::set<ValueId> prepare(EntryPoint& entry, bool join_outputs);

}  // namespace junco::quantize
