#pragma once

#include "platform/cpu.h"

namespace junco {

/// What only the operating system knows: it sets Arm's features, and clears `amx` unless the process may use it.
void apply_system_features(CpuInfo& cpu);

}  // namespace junco
