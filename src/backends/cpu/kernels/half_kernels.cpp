// The microkernels for `Precision::half` on a CPU with fast bfloat16 vectors. JUNCO_TABLE names the result.

#include "backends/cpu/gemm/bf16.h"
#include "backends/cpu/gemm/bf16_instructions.h"

namespace junco::cpu {

extern const GemmTable JUNCO_TABLE;
constinit const GemmTable JUNCO_TABLE{&vector_bf16_row<Avx512Bf16>, 1};

}  // namespace junco::cpu
