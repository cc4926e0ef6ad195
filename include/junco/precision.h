#pragma once

namespace junco {

/// The precision of float arithmetic on the CPU.
enum class Precision {
  full,  ///< float32 throughout.
  half,  ///< Convolutions and matrix products may round their operands to 16 bits, on CPUs where that is faster.
};

}  // namespace junco
