#pragma once

#include "litert/c_api/options.h"

namespace junco::litert {

/// A program's custom op may have the name of one of Junco's, with options or operands that Junco takes for damage. So
/// a fault in a custom node waits until an interpreter is created, when the program's kernels are known.
TfLiteModel load_model(const std::function<Model(const LoadOptions&)>& load);

/// The model with the program's kernels in its custom nodes, or the loaded one itself if they suit none.
///
/// Kernels keep state, so the result is for one interpreter. Each node's `init` has been called, and its `free` is
/// called when the last copy of the result goes.
Model with_custom_kernels(const TfLiteModel& loaded, const TfLiteInterpreterOptions& options);

}  // namespace junco::litert
