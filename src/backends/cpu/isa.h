#pragma once

#include <string_view>
#include <vector>

#include "junco/dtype.h"
#include "junco/precision.h"
#include "platform/cpu.h"

namespace junco::cpu {

struct VectorKernels;
struct DotKernels;
struct GemmTable;

/// An instruction set and its kernels.
struct Isa {
  std::string_view name;
  const VectorKernels* vector;
  const DotKernels* dot;
  bool CpuInfo::*feature = nullptr;  ///< What the CPU must have; null for the architecture's baseline.
  const Isa* narrower = nullptr;     ///< Kernels with fewer lanes, for tensors with few channels; null at four lanes.
  const GemmTable* half = nullptr;   ///< Only at `Precision::half`: `f32` microkernels with 16-bit operands.
  const Isa* float16 = nullptr;      ///< Only at `Precision::half`: kernels whose floats are float16.

  const Isa& for_type(DType dtype) const { return dtype == DType::float16 && float16 != nullptr ? *float16 : *this; }
};

/// The instruction sets that this CPU can run, slowest first. The tests run all of them.
const std::vector<const Isa*>& supported_isas();

/// The one that `JUNCO_ISA` names, or else the fastest that is supported. At `Precision::half` it is a copy with
/// `half` or `float16` set, if that is faster on this CPU.
const Isa& chosen_isa(Precision precision = Precision::full);

}  // namespace junco::cpu
