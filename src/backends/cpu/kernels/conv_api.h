#pragma once

// The arguments and the table of the depthwise and Winograd kernels. The rules of api.h hold here too.

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

/// One output row of a depthwise convolution. Each lane reads a float, or a word of KR interleaved rows. Weights are
/// [vector][filter row][tap][lane], where the last vector overlaps the one before, to end at the last channel.
struct DepthwiseArgs {
  const std::byte* const* rows = nullptr;  ///< Column 0 of each filter row's input; null for padding.
  const std::byte* padding = nullptr;      ///< For `depthwise_3x3`: a pixel of zero points.
  int64_t row_count = 0;
  const int32_t* rows_used = nullptr;  ///< For operands of one byte: each vector's weights are zero after so many rows.
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t first_column = 0;  ///< The first output's first input. Columns outside 0 to `columns` are padding.
  int64_t columns = 0;
  ptrdiff_t pixel_step = 0;
  const std::byte* weights = nullptr;
  Extent extent;  ///< Pixels, and channels: at least one vector of them.
  Rows output;
  ptrdiff_t second_line = 0;  ///< For kernels of two lines: the bytes from the first to the second; 0 for none.
  const void* bias = nullptr;
  const float* scales = nullptr;
  FloatEpilogue epilogue;
  QuantParams quant;
  uint8_t input_flip = 0;   ///< For `depthwise_lines`.
  int64_t block_count = 0;  ///< For `depthwise_flat_lines`.
};

/// The constants of eight channels, for `ConvKernels::depthwise_3x3`. Weights are less their zero point.
struct alignas(16) DepthwiseGroup {
  static constexpr int channels = 8;

  float scales[channels];
  int32_t small_bias[channels];        ///< `bias` for inputs as int8, plus `small_sum_offset`.
  int8_t columns[3][channels][4];      ///< [filter column][channel][filter row]
  bool is_small;                       ///< Whether the weights fit `columns`, and the sums pass `is_small_sum`.
  alignas(16) int32_t bias[channels];  ///< With the correction for the input's zero point.
  int16_t weights[9][channels];
};

/// The constants of 64 bytes of output, for `ConvKernels::depthwise_lines`. Bits 2 and 3 of a byte's number change
/// places with bits 4 and 5, as they do when the kernel interleaves its rows.
struct alignas(64) DepthwiseBlock {
  static constexpr int size = 64;

  struct alignas(64) Weights {
    int8_t values[2][3][size][4];  ///< [output line][filter column][byte][input row]
  };

  int32_t bias[size];  ///< With the correction for the input's zero point.
  float scales[size];
  Weights weights;
  Weights* excess;         ///< The rest of any weights that need nine bits once their zero point is subtracted.
  uint8_t excess_columns;  ///< A bit for each column of the filter that has any.
};

/// For 8-bit images, the kernel reads the windows of up to this many pixels past the end of a row.
constexpr int depthwise_spare_pixels = 3;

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

/// Transforms a piece of a filter, for the positions in one row of a tile.
struct WinogradFilterArgs {
  const std::byte* taps = nullptr;  ///< Nine arrays of `count` weights, which fill whole vectors of operands.
  int64_t count = 0;
  int64_t row = 0;
  Rows transformed;  ///< An array for each position.

  // For an 8-bit filter. Row 0 converts the taps to 16 bits, and the other rows read them from there.
  QuantParams quant;
  Rows widened;
};

/// Multiplies some channels of a block of transformed tiles by one panel of the filter, at each of several positions.
struct WinogradProductArgs {
  int64_t positions = 0;
  int64_t channels = 0;  ///< An even number, for integers.
  int64_t vectors = 0;   ///< Of columns.
  int64_t tiles = 0;     ///< The inputs and the products have room for `winograd_spare_tiles` more.

  // These have a row for each position.
  Rows weights;   ///< [channel / KR][column][KR]
  Rows inputs;    ///< Tiles that lie `tile_step` apart.
  Rows products;  ///< [tile][column]
  Rows upcoming;  ///< Memory to prefetch meanwhile.

  ptrdiff_t tile_step = 0;
  bool accumulates = false;
};

constexpr int winograd_spare_tiles = 3;

struct WinogradTransforms {
  void (*input)(const WinogradArgs&) = nullptr;
  void (*filter)(const WinogradFilterArgs&) = nullptr;
  void (*output)(const WinogradArgs&) = nullptr;

  // For integers only. Their `input` reads 16-bit numbers from 0 to 255.
  void (*byte_input)(const WinogradArgs&) = nullptr;
  void (*dequantized_output)(const WinogradArgs&) = nullptr;
};

struct WinogradProduct {
  int kr = 0;
  int max_vectors = 0;  ///< The widest panel.
  void (*multiply)(const WinogradProductArgs&) = nullptr;
  void (*multiply_in_order)(const WinogradProductArgs&) =
      nullptr;  ///< For `CpuInfo::splits_vector_loads`, if not null.
};

struct WinogradKernels : WinogradTransforms, WinogradProduct {};

/// Winograd's method in one dimension has tiles of this many outputs. It uses the first of these points, and infinity.
constexpr int sequence_tile = 4;
constexpr float sequence_points[] = {0, 1, -1, 2, -0.5f, 0.5f, -2};

/// Tiles of float32 samples, transformed from a sequence to [point][tile][channel], or back.
struct SequenceArgs {
  Rows sequence;  ///< A row for each sample.
  int64_t length = 0;
  Rows transformed;  ///< A row for each point.
  ptrdiff_t tile_step = 0;
  int64_t tiles = 0;
  int64_t channels = 0;  ///< For the input, whole vectors of them.

  // For the input, which is every `dilation`-th sample from `first` on. Those outside the sequence read `zeros`.
  int64_t first = 0;
  int64_t dilation = 1;
  const std::byte* zeros = nullptr;

  // For the output.
  const float* bias = nullptr;
  FloatEpilogue epilogue;
};

struct SequenceTransforms {
  void (*input)(const SequenceArgs&) = nullptr;
  void (*output)(const SequenceArgs&) = nullptr;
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

  WinogradProduct winograd = {};  ///< It is null beside `sdot`, which 16-bit products cannot beat.

  /// F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3). They need no dot product, so the table for floats has the integer ones too.
  WinogradTransforms float_transforms[2] = {};
  WinogradTransforms integer_transforms[2] = {};

  SequenceTransforms sequence_transforms[3] = {};  ///< F(4, 3), F(4, 4) and F(4, 5), for float32 only.

  /// Optionally, for float32: `depthwise` for two lines, with 3 or 5 taps, a stride and a dilation of 1, and no
  /// epilogue but a clamp. It reads one row more than the filter has.
  void (*depthwise_pair)(const DepthwiseArgs&) = nullptr;

  // For integers only.
  OperandFormat depthwise_format = {};

  /// Interleaves KR rows of `stored ^ flip` for `depthwise`. It may write up to four vectors past each output row.
  void (*interleave)(const Rows* inputs, Rows output, Extent, uint8_t flip) = nullptr;

  /// Optionally, kernels that need no staging, for uint8 and for int8 images. Their weights are `DepthwiseGroup`s.
  void (*depthwise_3x3[2])(const DepthwiseArgs&) = {};

  /// Optionally, 3 x 3 kernels that need no staging. They read four rows of `stored ^ input_flip`, none of them null,
  /// and 64 bytes of `padding`. They take any number of channels, and their weights are `DepthwiseBlock`s.
  ///
  /// The first has a block for each 64 channels. The second takes a line as one run of bytes, so it needs a stride of 1
  /// and no gaps between pixels, and its blocks go on until they start at channel 0 again.
  void (*depthwise_lines)(const DepthwiseArgs&) = nullptr;
  void (*depthwise_flat_lines)(const DepthwiseArgs&) = nullptr;
};

}  // namespace junco::cpu
