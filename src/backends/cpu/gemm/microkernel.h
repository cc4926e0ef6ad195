#pragma once

// What a GEMM microkernel takes, and the row that describes it in table.h. Like kernels/api.h, this is shared with code
// compiled for other instruction sets, so it holds no inline function.
//
// A GEMM multiplies M rows of K activations by K x N packed weights. A microkernel keeps a tile of MR rows by NR
// columns of sums in registers, and each of its multiply-accumulate instructions advances KR steps along K.

#include "backends/cpu/kernels/api.h"

namespace junco {
class Scratch;
}  // namespace junco

namespace junco::cpu {

class Gemm;
struct Panel;
struct WeightMatrix;

/// Where the rows of the left operand start. They are the windows of a convolution (see steps/im2col.h): `width` of
/// them `step` apart, then a further `wrap` to the next line. Each is read in runs that start at `segments`.
struct Windows {
  const std::byte* first = nullptr;
  ptrdiff_t step = 0;
  ptrdiff_t wrap = 0;
  int64_t width = INT64_MAX;
  int64_t x = 0;  ///< The position of the first window in its line.
  const ptrdiff_t* segments = nullptr;
  int64_t segment_count = 0;
  int64_t depth = 0;  ///< The length of each run, in groups of KR operands.
};

/// What `Windows::segments` points to when each window is one run.
constexpr ptrdiff_t only_segment = 0;

/// The type of a number as a microkernel reads it, which may be wider than the tensor's.
struct GemmElement {
  enum Encoding { ieee_float, bfloat, signed_integer, unsigned_integer };
  Encoding encoding;
  int bits;
};

/// Describes weights that stay as narrow as the file stores them. compressed.h has the layout of their panels.
struct Compression {
  GemmElement stored{GemmElement::ieee_float, 0};  ///< 0 bits if the weights are packed as the tiles read them.
  int64_t block = 0;   ///< How many weights along K share a scale in the panel; 0 if none do.
  int scale_bits = 0;  ///< 16 for float16 and 32 for float32.
  bool has_zero_points = false;
};

/// `qd8_f32_blocks` kernels scale their integer sums after this many products. Blocks are multiples of it.
constexpr int64_t min_block = 32;

/// Where a further step of weights reads its operands. maddubs.h explains both kinds of spill.
struct WeightSpill {
  int32_t segment;
  int32_t offset;
};

/// A further step for one row: four operands, and the step whose weights they meet.
struct ActivationSpill {
  int32_t operands;
  int32_t step;
};

/// The spills of all rows, as [slot][row]. A row has zeros in the slots that it does not need.
struct ActivationSpills {
  ActivationSpill* slots;
  int32_t* counts;  ///< For each row.
  int64_t rows;
  int32_t slot_count = 0;
};

/// How many steps along K share a word in the masks of sparse.h.
constexpr int steps_per_mask = 64;

/// Any number of rows times one panel of packed weights. Per-column arrays are padded to whole vectors.
struct GemmArgs {
  Windows windows;
  const std::byte* weights = nullptr;
  Extent extent;
  Rows output;
  const void* bias = nullptr;     ///< float, or int32 for 8-bit outputs.
  const float* scales = nullptr;  ///< Per column, from integer sums to the output.
  FloatEpilogue epilogue;
  QuantParams quant;
  const int32_t* row_offsets = nullptr;  ///< Added to each integer sum of a row, for the weights' zero point.
  const int32_t* column_sums = nullptr;  ///< Of the weights; for `q8`, 0 if the column passes `is_small_sum`.
  const DynamicQuantParams* dynamic = nullptr;
  ptrdiff_t dynamic_step = 0;  ///< 1 if `dynamic` has an entry for each row, 0 if all rows share one.
  const Compression* compression = nullptr;
  int64_t run = 0;  ///< The operands in each run, before they are padded to a multiple of KR.
  int64_t weight_spills = 0;
  const ActivationSpills* activation_spills = nullptr;
  const uint64_t* nonzeros = nullptr;   ///< If not null, the masks by which tiles skip zeros.
  int64_t masks_per_pair = 0;           ///< Not 0 if the layer looks for zeros, even where it finds too few.
  const std::byte* upcoming = nullptr;  ///< Memory to prefetch meanwhile.
  const std::byte* upcoming_end = nullptr;
};

/// What a microkernel computes, named as in XNNPACK. Kernels of one kind give the same integers.
enum class GemmKind {
  f32,
  f16,             ///< float16 throughout, the sums too.
  q8,              ///< int8 or uint8 activations and weights, requantized to 8 bits.
  qd8_f32,         ///< Dynamically quantised activations and 8-bit weights, dequantized to floats.
  qd8_f32_blocks,  ///< The same with a scale for each block of weights. The weights' sums are floats, already scaled.
  s16_s32,         ///< The raw sums of 16-bit products, stored in whole vectors. Int16 layers use it.
};

/// Lays weights out in panels of NR columns. The packer owns a panel's layout and size, so anything else that its
/// kernels read along K, such as block scales, goes in the panel too. packing.cpp defines them.
struct Packer {
  int64_t (*panel_bytes)(const Gemm&, int64_t nr);  ///< Without any spills.
  void (*pack)(const Gemm&, const WeightMatrix&, const Panel&, std::byte* packed, Scratch&);
};

/// Both write [K / KR][NR][KR]. The first copies elements as they are; the second converts int8 or uint8 weights.
extern const Packer copy_packer, q8_packer;

/// `q8_packer` with the bytes of each vector in the order of neon_mac.h's `BytePairMac`.
extern const Packer byte_pair_packer;

/// `copy_packer` for float_pairs.h. The weights must be [N][K].
extern const Packer float_pair_packer;

/// The first gives further steps to what a step cannot hold (spill_packing.cpp). The second is for compressed.h.
extern const Packer weight_spill_packer, compressed_packer;

/// One row uses each weight once, so it runs as fast as memory delivers them. Most cores read four distant places at
/// once half as fast again as one, which prefetch instructions do not achieve.
constexpr int gemv_streams = 4;

/// Multiplies one row of one segment by up to `streams` of the widest panels at once, as they are packed.
struct GemvKernel {
  void (*run)(const GemmArgs* panels, int count) = nullptr;
  int prefetch_distance = 0;  ///< In bytes, along each stream. The caller prefetches that much of the first panels.
  int streams = gemv_streams;
};

struct GemmTile {
  int mr = 0;
  int nr = 0;
  void (*run)(const GemmArgs&) = nullptr;  ///< Only its last vector of columns may be partial.
};

struct GemmMicrokernel {
  const char* prefix;  ///< With a tile and `isa` it makes the name, as in f32_6x16_avx2.
  const char* isa;
  GemmKind kind;
  GemmElement operand, weight, accumulator;
  int kr;
  const Packer* packer;
  double cost;  ///< The time of one step of KR, relative to the other rows of this instruction set.

  /// The cost on a core with `CpuInfo::has_one_integer_multiplier`, or 0 if it is the same.
  double one_multiplier_cost = 0;

  double in_order_cost = 0;  ///< The same for `CpuInfo::splits_vector_loads`.

  bool saturates_pairs = false;  ///< Whether two products share a 16-bit sum, as maddubs.h explains.

  /// False if it is right, or fast, for only some weights or activations. `plan_gemm` has a rule for each such row.
  bool suits_any_layer = true;

  /// A tile for each multiple of the first one's NR. All but the widest serve panels with fewer columns.
  GemmTile tiles[4] = {};
  int tile_count = 0;
  int row_block = 24;  ///< M is cut into multiples of this, which leaves no partial tile at an MR of 3, 4, 6 or 8.

  /// Converts activations to operands, unless both are float32. 8-bit ones are read as `stored ^ flip`.
  void (*stage)(Rows input, Rows output, Extent, uint8_t flip) = nullptr;

  /// For operands of one byte: gives `factor` times the sum of each window's operands, `run` in each segment.
  void (*sum_windows)(const Windows&, int64_t count, int64_t run, int32_t factor, int32_t* sums) = nullptr;

  /// For tiles that take spills of activations. It writes `count` staged operands less `center` and less their spills,
  /// padded with zeros to whole vectors, and returns their sum. They are those of `row` from `step` on.
  int32_t (*center)(const std::byte* operands, int64_t count, int center, std::byte* centered, ActivationSpills&,
                    int64_t row, int32_t step) = nullptr;

  /// For tiles that can skip zeros. See sparse.h.
  bool (*find_nonzeros)(const GemmArgs&, uint64_t* masks) = nullptr;

  /// For compressed weights, the type that they are packed in. `expand` converts a panel of `k` by `nr` for the tiles.
  GemmElement stored{GemmElement::ieee_float, 0};
  void (*expand)(const Compression&, const std::byte* panel, int64_t k, int nr, std::byte* expanded) = nullptr;

  /// For `compressed_packer`. It puts the fields of [words][NR] `stored ^ flip` in the order of compressed.h, and adds
  /// each column's to `sums`.
  void (*reorder)(const std::byte* stored, std::byte* packed, Extent, uint32_t flip, uint32_t* sums) = nullptr;

  GemvKernel gemv = {};
  GemvKernel one_stream_gemv = {};  ///< If there is one, it serves a core with `CpuInfo::prefers_one_stream`.
};

}  // namespace junco::cpu
