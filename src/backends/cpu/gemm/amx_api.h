#pragma once

// The table of the kernels that use Intel's AMX. The rules of kernels/api.h hold here too.

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

struct MatrixKernels {
  /// Copies the VNNI kernels, and lets their 8-bit GEMMs use AMX where that is faster. Weights are packed as before,
  /// so one copy serves both. Every call must be given the same table.
  const DotKernels& (*extend)(const DotKernels& vnni);

  /// For `Isa::half`. These always use AMX, so `request_amx` must have succeeded.
  GemmTable half;
};

}  // namespace junco::cpu
