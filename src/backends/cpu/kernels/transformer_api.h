#pragma once

// The arguments and the table of the kernels for transformers' fused ops. The rules of api.h hold here too.

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

struct TransformerKernels {};

}  // namespace junco::cpu
