#pragma once

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/winograd.h"

namespace junco::cpu {
namespace {

#if defined(JUNCO_FLOAT_KERNELS)
constexpr ConvKernels conv_kernels{depthwise<FloatMac>,
                                   winograd_product<FloatMac>,
                                   {float_winograd<2>, float_winograd<4>},
                                   {integer_winograd<2>, integer_winograd<4>}};
#else
constexpr ConvKernels conv_kernels {
  .depthwise = depthwise<DotMac>,
#if !defined(__ARM_FEATURE_DOTPROD)
  .winograd = winograd_product<Int16Mac>,
#endif
  .depthwise_format = {DotMac::size, DotMac::kr, DotMac::flip}, .interleave = interleave,
};
#endif

}  // namespace
}  // namespace junco::cpu
