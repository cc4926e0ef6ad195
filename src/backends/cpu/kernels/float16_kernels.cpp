// The kernels for `Precision::half` on Arm cores with float16 arithmetic. They come from the float32 templates, with
// twice the lanes. half_precision.cpp gives them only the ops that are here. JUNCO_TABLE names the result.

#define JUNCO_FLOAT_KERNELS
#define JUNCO_FLOAT16_KERNELS
#include "backends/cpu/gemm/table.h"
#include "backends/cpu/kernels/conv_table.h"
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/resize.h"

namespace junco::cpu {
namespace {

UnaryKernel float16_unary(UnaryKind kind) {
  using K = UnaryKind;
  return find_unary<F16, K::clamp, K::hard_swish, K::leaky_relu, K::logistic, K::silu>(kind);
}

BinaryKernel float16_binary(BinaryKind kind) {
  using K = BinaryKind;
  return find_float_binary<F16, K::add, K::subtract, K::multiply, K::maximum, K::minimum, K::prelu>(kind);
}

}  // namespace

extern const VectorKernels JUNCO_TABLE;
constinit const VectorKernels JUNCO_TABLE{
    .lanes = lanes_of<F16>,
    .gemm = {gemm_table, sizeof gemm_table / sizeof gemm_table[0]},
    .conv = &conv_kernels,
    .unary = float16_unary,
    .binary_float16 = float16_binary,
    .pool = [](ReduceKind kind,
               bool /*bytes*/) { return by_kind(kind, nullptr, pool_floats<ReduceKind::maximum, F16>, nullptr); },
    .resize_row_floats = resize_row_floats<F16>,
    .blend_floats = blend_floats<F16>,
    .copy = copy,
    .transpose = transpose_kernel,
};

}  // namespace junco::cpu
