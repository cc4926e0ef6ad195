#pragma once

// The arguments of the SIMD kernels, and the tables through which the steps call them.
//
// Kernels are compiled once for each instruction set, so they must share no inline code with the rest of the library:
// the linker would keep one copy for all. Hence this header holds plain structs and includes almost nothing.
// Pitches and steps are in bytes.

#include <cstddef>
#include <cstdint>

#include "ops/kinds.h"

namespace junco::cpu {

/// A matrix whose rows are contiguous and start `pitch` bytes apart.
struct Rows {
  std::byte* data = nullptr;
  ptrdiff_t pitch = 0;
};

struct Extent {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// What happens to float sums, in order: a residual is added, then PReLU, then a clamp. Pointers are to column 0.
struct FloatEpilogue {
  Rows residual;
  int64_t residual_columns = 0;  ///< Columns past these get no residual.
  const std::byte* slopes = nullptr;
  float min = -__builtin_inff();
  float max = __builtin_inff();
  bool clamps = false;
  uint8_t element_size = 4;  ///< Of the sums, the residual and the slopes.
};

/// Kernels treat every 8-bit element as unsigned, by reading `stored ^ flip`. For int8, `flip` is 0x80, and the zero
/// point and the limits are 128 higher to match.
struct QuantParams {
  float scale = 1;  ///< For outputs, the inverse of the scale.
  int16_t zero_point = 0;
  uint8_t flip = 0;
  uint8_t min = 0;
  uint8_t max = 255;
};

/// The bits of 1.5 * 2^23. Adding an integer below 2^22 in size to them adds it to that float, and the other way round.
constexpr int32_t small_sum_offset = 0x4b400000;

/// The scale and zero point with which float activations were quantised at run time.
struct DynamicQuantParams {
  float scale = 1;
  int32_t zero_point = 0;
};

struct ConvKernels;
struct GemmMicrokernel;
struct TransformerKernels;

/// The rows of gemm/table.h that were compiled for one instruction set.
struct GemmTable {
  const GemmMicrokernel* rows;
  size_t size;
};

/// Reduces one window for each of `extent.rows` outputs, channel by channel.
struct PoolArgs {
  const std::byte* input = nullptr;
  ptrdiff_t window_step = 0;
  ptrdiff_t row_step = 0;
  ptrdiff_t pixel_step = 0;
  Extent window;
  Extent extent;
  Rows output;
  float scale = 1;     ///< Multiplies a sum.
  int32_t offset = 0;  ///< Added to a sum of bytes before it is scaled.
  QuantParams quant;
};

/// An operand of a binary kernel.
struct Operand {
  Rows rows;
  bool per_row = false;  ///< Whether one element is broadcast along each row.
  QuantParams quant;
};

struct UnaryParameters {
  float alpha = 0;
  float beta = 0;
};

/// The two inputs that one position of a resize interpolates. It mirrors `junco::Sample`.
struct Tap {
  int32_t low, high;
  float weight;
  int32_t fixed_weight;
};

using UnaryKernel = void (*)(Rows input, Rows output, Extent, UnaryParameters);
using BinaryKernel = void (*)(const Operand& a, const Operand& b, Rows output, Extent, const QuantParams&);
using PoolKernel = void (*)(const PoolArgs&);
using CopyKernel = void (*)(Rows input, Rows output, Extent);
using SelectKernel = void (*)(const Operand& condition, const Operand& a, const Operand& b, Rows output, Extent);
using ConvertKernel = void (*)(Rows input, Rows output, Extent, const QuantParams&);

/// The element types that kernels convert to floats and back. Only `byte` and `int16` use their `QuantParams`.
enum class Storage { byte, int16, int32, float16, bfloat16 };

struct FloatConversions {
  ConvertKernel widen;
  ConvertKernel narrow;
};

/// What `unpack_weights` takes from each weight: all of an int8, or one byte of an int16.
enum class WeightPart { int8, low_byte, high_byte };

/// Computes `earlier + factor * sums` in doubles, which is exact. Rows of inputs and doubles are padded to whole
/// vectors.
struct WideSumArgs {
  Rows sums;  ///< int32.
  Rows earlier;
  double factor = 1;
  Extent extent;
  Rows output;                    ///< Doubles, unless there are scales.
  const float* scales = nullptr;  ///< Per column. With these, the totals are requantized to int16.
};

/// For argmax and argmin: output i searches `count` elements that start at `i * step` and lie `stride` apart.
struct ArgMinMaxArgs {
  const std::byte* input = nullptr;
  ptrdiff_t step = 0;
  ptrdiff_t stride = 0;
  int64_t count = 0;
  int64_t outputs = 0;
  int32_t* positions = nullptr;
  bool largest = true;
  uint8_t flip = 0;
};

/// Kernels for floats, and for bytes where no dot product is needed. A lookup by kind gives null if there is no kernel.
struct VectorKernels {
  int lanes;
  GemmTable gemm;
  const ConvKernels* conv;
  const TransformerKernels* transformer;

  UnaryKernel (*unary)(UnaryKind);
  BinaryKernel (*binary)(BinaryKind, bool bytes);
  BinaryKernel (*binary_int32)(BinaryKind);  ///< Comparisons too.
  BinaryKernel (*binary_float16)(BinaryKind);
  BinaryKernel (*compare_floats)(BinaryKind);
  BinaryKernel (*logical)(BinaryKind);
  SelectKernel (*select)(size_t element_size);
  FloatConversions (*conversions)(Storage);
  void (*lookup)(Rows input, Rows output, Extent, const uint8_t* table);
  void (*quantize)(Rows input, Rows output, Extent, const QuantParams&);
  void (*dequantize)(Rows input, Rows output, Extent, const QuantParams&);

  PoolKernel (*pool)(ReduceKind, bool bytes);
  PoolKernel (*pool_int16)(ReduceKind);
  PoolKernel (*reduce_integer_rows)(ReduceKind, bool bytes);  ///< For one channel, and windows of one contiguous row.
  UnaryKernel (*reduce_rows)(ReduceKind);                     ///< Reduces each row to one number, times alpha.
  UnaryKernel softmax;                                        ///< Alpha is the inverse temperature.
  UnaryKernel layer_norm;                                     ///< Alpha is epsilon.
  void (*softmax_bytes)(Rows input, Rows output, Extent, const uint32_t* weights, uint8_t flip, const QuantParams&);

  /// Softmax in place, on a row that is padded to whole vectors. It returns whether the results, times `inverse_scale`,
  /// are sure to round as the reference's do.
  bool (*softmax_for_rounding)(float* row, int64_t length, float beta, float inverse_scale);

  void (*min_max)(Rows input, Extent, float* min, float* max);
  void (*arg_floats)(const ArgMinMaxArgs&);
  void (*arg_bytes)(const ArgMinMaxArgs&);

  /// The two passes of a bilinear resize: horizontal, into 4-byte numbers, and then vertical, between two such rows.
  void (*resize_row_floats)(Rows input, Rows output, Extent, const Tap*);
  void (*resize_row_bytes)(Rows input, Rows output, Extent, const Tap*, uint8_t flip);
  void (*resize_row_int16)(Rows input, Rows output, Extent, const Tap*);
  void (*blend_floats)(Rows top, Rows bottom, Rows output, Extent, const Tap&);
  void (*blend_bytes)(Rows top, Rows bottom, Rows output, Extent, const Tap&, uint8_t flip);
  void (*blend_int16)(Rows top, Rows bottom, Rows output, Extent, const Tap&);

  /// For products of int16 activations. `count` is rounded up to whole vectors.
  void (*unpack_weights)(const std::byte* packed, int16_t* weights, int64_t count, WeightPart);
  void (*add_sums)(const WideSumArgs&);

  /// Depthwise sums of int16 windows, as int32. The weights are int32 too, with a row for each row of the window. Each
  /// tap's weights and each pixel's sums are padded to `sums.output.pitch`, which is whole vectors.
  void (*sum_int16_windows)(const PoolArgs& sums, Rows weights);

  CopyKernel copy;                               ///< Columns are bytes.
  CopyKernel (*transpose)(size_t element_size);  ///< The extent is the input's.

  /// Real FFTs of `lanes` rows at once, in place. `numbers` is [size + 2][lanes]. The input is real, with its pairs in
  /// bit-reversed order; the output is (real, imaginary) pairs, or else magnitudes. `twiddles` is exp(-2 pi i k / size)
  /// for k below size / 2.
  void (*real_fft)(float* numbers, int64_t size, const float* twiddles, bool magnitudes);
};

/// Kernels built on an integer dot product.
struct DotKernels {
  GemmTable gemm;
  const ConvKernels* conv;

  /// Optionally, a faster `VectorKernels::lookup` that needs `CpuInfo::avx512_vbmi`, as most CPUs with VNNI have.
  void (*vbmi_lookup)(Rows input, Rows output, Extent, const uint8_t* table) = nullptr;
};

}  // namespace junco::cpu
