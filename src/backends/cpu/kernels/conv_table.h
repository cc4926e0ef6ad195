#pragma once

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/depthwise_pair.h"
#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/kernels/winograd_1d.h"

#if defined(JUNCO_NEON)
#include "backends/cpu/kernels/neon_depthwise_3x3.h"
#elif defined(JUNCO_HAS_WIDE_VNNI)
#include "backends/cpu/kernels/avx512_depthwise.h"
#endif

namespace junco::cpu {
namespace {

#if defined(JUNCO_NEON)
template <typename Mac>
constexpr auto depthwise_kernel = wide_depthwise<Mac>;
#else
template <typename Mac>
constexpr auto depthwise_kernel = depthwise<Mac>;
#endif

#if defined(JUNCO_FLOAT16_KERNELS)
// The larger tile's transforms would lose most of float16's digits.
constexpr ConvKernels conv_kernels{
    depthwise_kernel<Float16Mac>, winograd_product<Float16Mac>(), {float_winograd<2, GemmKind::f16>}};
#elif defined(JUNCO_FLOAT_KERNELS)
constexpr ConvKernels conv_kernels{depthwise_kernel<FloatMac>,
                                   winograd_product<FloatMac>(),
                                   {float_winograd<2>, float_winograd<4>},
                                   {integer_winograd<2>, integer_winograd<4>},
                                   {sequence_winograd<3>, sequence_winograd<4>, sequence_winograd<5>},
                                   lanes == 16 ? depthwise_pair : nullptr};
#else
constexpr ConvKernels conv_kernels {
  .depthwise = depthwise_kernel<DotMac>,
#if !defined(__ARM_FEATURE_DOTPROD)
  .winograd = winograd_product<Int16Mac>(),
#endif
  .depthwise_format = {DotMac::size, DotMac::kr, DotMac::flip}, .interleave = interleave,
#if defined(JUNCO_NEON)
  .depthwise_3x3 = {depthwise_3x3<false>, depthwise_3x3<true>},
#elif defined(JUNCO_HAS_WIDE_VNNI)
  .depthwise_lines = depthwise_lines, .depthwise_flat_lines = depthwise_flat_lines,
#endif
};
#endif

}  // namespace
}  // namespace junco::cpu
