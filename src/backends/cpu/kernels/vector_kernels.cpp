// The float and byte kernels. This is compiled once for each instruction set, with JUNCO_TABLE naming the result.

#define JUNCO_FLOAT_KERNELS
#include "backends/cpu/gemm/table.h"
#include "backends/cpu/kernels/conv_table.h"
#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/fft.h"
#include "backends/cpu/kernels/int16_sums.h"
#include "backends/cpu/kernels/lookup.h"
#include "backends/cpu/kernels/masks.h"
#include "backends/cpu/kernels/quantized_softmax.h"
#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/resize.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/kernels/transformer_table.h"

namespace junco::cpu {

extern const VectorKernels JUNCO_TABLE;
constinit const VectorKernels JUNCO_TABLE{
    .lanes = lanes,
    .gemm = {gemm_table, sizeof gemm_table / sizeof gemm_table[0]},
    .conv = &conv_kernels,
    .transformer = &transformer_kernels,
    .unary = unary_kernel,
    .binary = binary_kernel,
    .binary_int32 = int32_kernel,
    .binary_float16 = float16_kernel,
    .compare_floats = find_comparison<F32>,
    .logical = logical_kernel,
    .select = select_kernel,
    .conversions = float_conversions,
    .lookup = lookup<ByteTable>,
    .quantize = quantize,
    .dequantize = dequantize,
    .pool = pool_kernel,
    .pool_int16 = pool_int16_kernel,
    .reduce_integer_rows = reduce_integer_rows_kernel,
    .reduce_rows = reduce_rows_kernel,
    .softmax = softmax,
    .layer_norm = layer_norm,
    .softmax_bytes = softmax_by_table,
    .softmax_for_rounding = softmax_for_rounding,
    .min_max = min_max,
    .arg_floats = arg_floats,
    .arg_bytes = arg_bytes,
    .resize_row_floats = resize_row_floats<F32>,
    .resize_row_bytes = resize_row_bytes,
    .resize_row_int16 = resize_row_int16,
    .blend_floats = blend_floats<F32>,
    .blend_bytes = blend_bytes,
    .blend_int16 = blend_int16,
    .unpack_weights = unpack_weights,
    .add_sums = add_sums,
    .sum_int16_windows = sum_int16_windows,
    .copy = copy,
    .transpose = transpose_kernel,
    .real_fft = real_fft,
};

}  // namespace junco::cpu
