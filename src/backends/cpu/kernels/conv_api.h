#pragma once

// The arguments and the table of the depthwise and Winograd kernels. The rules of api.h hold here too.

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

/// One output row of a depthwise convolution. Each lane reads a float, or a word of KR interleaved rows. Weights are
/// [vector][filter row][tap][lane], where the last vector overlaps the one before, to end at the last channel.
struct DepthwiseArgs {
  const std::byte* const* rows = nullptr;  ///< Column 0 of each filter row's input; null for padding.
  int64_t row_count = 0;
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t first_column = 0;  ///< The first output's first input. Columns outside 0 to `columns` are padding.
  int64_t columns = 0;
  ptrdiff_t pixel_step = 0;
  const std::byte* weights = nullptr;
  Extent extent;  ///< Pixels, and channels: at least one vector of them.
  Rows output;
  const void* bias = nullptr;
  const float* scales = nullptr;
  FloatEpilogue epilogue;
  QuantParams quant;
};

/// A row of Winograd tiles, transformed from an image to [position in the tile][tile][channel], or back.
struct WinogradArgs {
  std::byte* image = nullptr;
  ptrdiff_t row_step = 0;
  ptrdiff_t pixel_step = 0;
  Extent pixels;  ///< Output only: the lines that exist under these tiles, and the width of the image.
  std::byte* transformed = nullptr;
  ptrdiff_t position_step = 0;
  ptrdiff_t tile_step = 0;
  int64_t tiles = 0;
  int64_t channels = 0;

  // For the output, as in `GemmArgs`.
  const void* bias = nullptr;
  const float* scales = nullptr;
  const int32_t* column_sums = nullptr;
  FloatEpilogue epilogue;
  QuantParams quant;
  DynamicQuantParams dynamic;
};

struct WinogradKernels {
  void (*input)(const WinogradArgs&);
  void (*output)(const WinogradArgs&);
  void (*dequantized_output)(const WinogradArgs&) = nullptr;
};

/// The operands of a dot-product instruction.
struct OperandFormat {
  int size;      ///< 1 or 2 bytes.
  int kr;        ///< How many products one instruction adds to each 32-bit sum.
  uint8_t flip;  ///< 0x80 if activations are staged as int8, and 0 if they are staged as numbers from 0 to 255.
};

/// `VectorKernels` has one of these for floats, and `DotKernels` one for 8-bit integers.
struct ConvKernels {
  void (*depthwise)(const DepthwiseArgs&);

  /// F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3). The integer ones transform between staged operands and the `s16_s32` GEMM,
  /// and are null where the table of microkernels has no such row.
  WinogradKernels winograd2 = {};
  WinogradKernels winograd4 = {};

  // For integers only.
  OperandFormat depthwise_format = {};

  /// Interleaves KR rows of `stored ^ flip` for `depthwise`. It may write up to four vectors past each output row.
  void (*interleave)(const Rows* inputs, Rows output, Extent, uint8_t flip) = nullptr;
};

}  // namespace junco::cpu
