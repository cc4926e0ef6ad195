#pragma once

namespace junco {

/// The precision of float tensors and arithmetic inside a model. Its inputs and outputs keep their types.
enum class Precision {
  full,  ///< float32 throughout.
  half,  ///< 16 bits, on a GPU and on CPUs where that is faster. docs/numerics.md says what each device does.
};

}  // namespace junco
