// The integer kernels. This is compiled once for each instruction set, with JUNCO_TABLE naming the result.

#include "backends/cpu/gemm/table.h"
#include "backends/cpu/kernels/conv_table.h"
#include "backends/cpu/kernels/lookup.h"

namespace junco::cpu {
namespace {

#if defined(JUNCO_HAS_WIDE_VNNI)
constexpr auto vbmi_lookup = lookup<VbmiByteTable>;
#else
constexpr std::nullptr_t vbmi_lookup = nullptr;
#endif

}  // namespace

extern const DotKernels JUNCO_TABLE;
constinit const DotKernels JUNCO_TABLE{
    {gemm_table, sizeof gemm_table / sizeof gemm_table[0]}, &conv_kernels, vbmi_lookup};

}  // namespace junco::cpu
