#pragma once

#include <string_view>
#include <vector>

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

/// An instruction set and its kernels.
struct Isa {
  std::string_view name;
  const VectorKernels* vector;
  const DotKernels* dot;
  bool (*is_present)();

  /// Kernels with half as many lanes, for tensors with few channels; null at four lanes.
  const Isa* narrower;
};

/// Those that this CPU can run, slowest first. Tests go through the same list.
const std::vector<const Isa*>& present_isas();

/// The one that `JUNCO_ISA` names, or else the fastest that is present.
const Isa& chosen_isa();

/// The time of a vector instruction of `isa` on this CPU, relative to one of its narrower kernels'.
double cost_over_narrower(const Isa& isa);

}  // namespace junco::cpu
