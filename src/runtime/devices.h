#pragma once

#include "backends/accelerator.h"
#include "junco/engine.h"

namespace junco {

/// Opens what the options name. The CPU needs nothing.
Accelerators open_accelerators(const EngineOptions& options);

}  // namespace junco
