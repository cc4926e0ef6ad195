// The integer kernels. This is compiled once for each instruction set, with JUNCO_TABLE naming the result.

#include "backends/cpu/gemm/table.h"
#include "backends/cpu/kernels/conv_table.h"

namespace junco::cpu {

extern const DotKernels JUNCO_TABLE;
constinit const DotKernels JUNCO_TABLE{{gemm_table, sizeof gemm_table / sizeof gemm_table[0]}, &conv_kernels};

}  // namespace junco::cpu
