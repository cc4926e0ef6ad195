// Compiled once for each instruction set, with JUNCO_TABLE naming its table.

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/kernels/winograd.h"

namespace junco::cpu {
namespace {

template <typename Product>
constexpr decltype(DotKernels::sum_windows) sum_windows_if_needed() {
  if constexpr (Product::size == 1) {
    return sum_windows<Product>;
  } else {
    return nullptr;
  }
}

}  // namespace

extern const DotKernels JUNCO_TABLE;
constinit const DotKernels JUNCO_TABLE {
  .lanes = lanes, .flip = IntegerProduct::flip, .gemm_format = {MatrixProduct::size, MatrixProduct::group},
  .depthwise_format = {IntegerProduct::size, IntegerProduct::group},
  .gemm_to_bytes = gemm_kernels<MatrixProduct, GemmResult::bytes>(),
  .gemm_to_floats = gemm_kernels<MatrixProduct, GemmResult::dequantized>(), .depthwise = depthwise<IntegerProduct>,
  .stage = stage, .interleave = interleave, .sum_windows = sum_windows_if_needed<IntegerProduct>(),
#if !defined(__ARM_FEATURE_DOTPROD)
  .sums_format = {ShortProduct::size, ShortProduct::group},
  .gemm_to_sums = gemm_kernels<ShortProduct, GemmResult::sums>(), .winograd2 = integer_winograd<2, MatrixProduct::size>,
  .winograd4 = integer_winograd<4, MatrixProduct::size>,
#endif
#if defined(JUNCO_HAS_ROW_PRODUCT)
  .row_to_bytes = gemm_kernels<RowProduct, GemmResult::bytes>(),
  .row_to_floats = gemm_kernels<RowProduct, GemmResult::dequantized>(),
#endif
};

}  // namespace junco::cpu
