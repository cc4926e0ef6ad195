#pragma once

#include "junco/engine.h"

namespace junco {

/// Throws an `unsupported` error, which gives both times, unless the model runs faster on `device` than on the CPU.
///
/// The first call for a model, a device and options times both, on engines of their own with inputs of zeros. The times
/// are remembered in the process, and in the user's cache folder if that can be written.
void require_faster_than_cpu(const Model& model, const EngineOptions& options, const DeviceInfo& device);

}  // namespace junco
