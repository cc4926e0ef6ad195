#pragma once

#include "backends/cpu/gemm/microkernel.h"

namespace junco::cpu {

/// The start of a panel of bfloat16 weights, which follow it as [K / 2][NR][2].
struct alignas(64) Bf16Panel {
  /// Whether the last pair of each run holds only one operand. The other half is then the neighbour's, and since that
  /// may be infinite, a weight of zero does not cancel it.
  bool odd_runs;
};

/// Packs float32 weights, which it rounds with the microkernel's `stage`.
extern const Packer bf16_packer;

}  // namespace junco::cpu
