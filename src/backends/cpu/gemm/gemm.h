#pragma once

#include <cmath>

#include "backends/cpu/common.h"
#include "backends/cpu/gemm/microkernel.h"
#include "ops/numbers.h"

namespace junco::cpu {

/// The element types of a convolution or matrix product.
struct GemmTypes {
  ElementType input;
  ElementType weights;
  ElementType output;
  Compression compression = {};  ///< `weights` is then the type that the tiles take them for.

  static GemmTypes of(const Fusion& layer) { return {layer.input(0).type, layer.input(1).type, layer.output().type}; }

  /// Whether float activations meet 8-bit weights, and so are quantised at run time.
  bool is_dynamic() const { return input.is_float() && !weights.is_float(); }
  bool has_float_weights() const { return is_floating(weights.dtype); }

  /// Of a sum, a bias, and an output unless that is a byte.
  ptrdiff_t sum_size() const { return output.dtype == DType::float16 ? 2 : 4; }
  GemmKind kind() const;

  /// Whether the kernels give exactly the reference's integers for sums of `depth` products plus `bias`.
  bool is_supported(int64_t depth, const std::byte* bias, int64_t channels) const;
};

/// Whether `SmallSumRequantizer` can requantize every sum of `bias` and of 8-bit activations times weights whose
/// magnitudes add up to `magnitudes`: it must be below 2^22, and fit 16 bits when it is scaled.
inline bool is_small_sum(int32_t bias, int64_t magnitudes, float scale) {
  const double largest = std::abs(static_cast<double>(bias)) + UINT8_MAX * static_cast<double>(magnitudes);
  return largest < 0x1p22 && largest * std::abs(scale) < INT16_MAX - 1;
}

/// Weights before packing.
struct WeightMatrix {
  const std::byte* data = nullptr;
  ptrdiff_t pitch = 0;
  bool k_major = false;  ///< Whether the layout is [K][N] rather than [N][K].
  const std::byte* bias = nullptr;
  int64_t first_channel = 0;  ///< The first column's index in the bias and in the weights' scales.

  // For compressed integers, which are [N][K].
  bool is_unsigned = false;
  const std::byte* block_scales = nullptr;  ///< [N][blocks], as are the zero points.
  DType scale_type = DType::float32;
  const int32_t* zero_points = nullptr;

  Rows rows() const { return constant_rows(data, pitch); }
};

/// The columns that one call of a microkernel computes.
struct Panel {
  Interval columns;
  GemmTile tile;
  int64_t offset = 0;  ///< In the packed weights.
  int64_t spills = 0;  ///< The further steps that `weight_spill_packer` adds.
};

/// The instruction set, `widest` or its narrower one, that computes `columns` output channels fastest.
const Isa& isa_for_columns(const Isa& widest, int64_t columns);

/// Whether the packer subtracts the weights' zero point. Otherwise the sum of each window has to make up for it.
inline bool subtracts_weight_zero_point(const GemmMicrokernel& row) {
  return row.stored.bits == 0 && (row.weight.bits > 8 || row.packer == &weight_spill_packer);
}

/// Whether activations are made signed, about their zero point.
inline bool centers(const GemmMicrokernel& row) {
  return row.center != nullptr && row.weight.encoding == GemmElement::unsigned_integer;
}

/// Whether they stay unsigned, and only pairs that are too large spill.
inline bool caps(const GemmMicrokernel& row) { return row.center != nullptr && !centers(row); }

inline bool takes_weight_zero_point(const GemmMicrokernel& row) {
  return subtracts_weight_zero_point(row) || row.sum_windows != nullptr || row.center != nullptr;
}

/// The cheapest row of `isa`'s table that suits any layer of `types`, or null. `one_row` promises that M is always 1.
const GemmMicrokernel* choose_microkernel(const Isa& isa, const GemmTypes& types, bool one_row = false);

/// Packs the weights of one layer with N = `columns`, and runs a microkernel on them. K is made of `segments` runs of
/// `run` adjacent operands, and each run is padded to a multiple of KR.
class Gemm {
 public:
  /// Without `has_bias`, the GEMV does not read a bias of zeros from memory.
  Gemm(const Isa& isa, const GemmMicrokernel& kernel, GemmTypes types, int64_t columns, int64_t segments, int64_t run,
       bool one_row = false, bool has_bias = true);

  /// Chooses the instruction set and the microkernel.
  Gemm(const Isa& widest, const GemmTypes& types, int64_t columns, int64_t segments, int64_t run);

  /// Makes room for the spills of `weights`, which `weight_spill_packer` needs before it packs them. Gives up, and
  /// returns false, if they add more than `share` to the steps.
  bool reserve_spills(const WeightMatrix& weights, double share);

  /// Replaces the GEMV, if one is used, by the kernel's `one_stream_gemv`, if it has one. The results are the same.
  void read_in_one_stream() {
    if (gemv_.run != nullptr && kernel_->one_stream_gemv.run != nullptr) gemv_ = kernel_->one_stream_gemv;
  }

  /// Makes `multiply` look for zeros among the activations, and skip them where they are many. It does nothing if the
  /// kernel cannot, or if a weight is infinite or NaN, since zero times that is not zero.
  void expect_zeros(const std::byte* packed);

  const Isa& isa() const { return *isa_; }
  const GemmMicrokernel& kernel() const { return *kernel_; }
  const GemmTypes& types() const { return types_; }
  ptrdiff_t operand_size() const { return kernel_->operand.bits / 8; }
  bool expects_zeros() const { return expects_zeros_; }
  bool stages_operands() const { return kernel_->stage != nullptr; }
  int64_t segments() const { return segments_; }
  int64_t run() const { return run_; }
  int64_t depth() const { return depth_; }  ///< The length of a run in groups of KR.
  const std::vector<Panel>& panels() const { return panels_; }
  int64_t panel_count() const { return std::ssize(panels_); }
  Interval columns_of(Interval panels) const {
    return {panels_[panels.begin].columns.begin, panels_[panels.end - 1].columns.end};
  }
  int64_t mr() const { return panels_.back().tile.mr; }
  int64_t cycles_per_row() const { return divide_up(columns_, kernel_->tiles[0].nr) * (segments_ * depth_ + 4); }

  /// 0x80 if activations are staged as int8, and 0 if they are staged as numbers from 0 to 255.
  uint8_t flip() const { return flip_; }

  /// The zero point that the packed weights still have. Unless it is 0, `multiply` has to sum each window.
  int32_t weight_zero_point() const { return weight_zero_point_; }

  /// The packed weights start with per-column arrays of this size each: the bias, the scales and the weights' sums.
  int64_t array_size() const { return round_up(columns_, max_simd_bytes / 4) * 4; }
  int64_t arrays_size() const { return panels_.front().offset; }
  int64_t panel_offset(int64_t index) const { return index < panel_count() ? panels_[index].offset : packed_size_; }
  int64_t packed_size() const { return packed_size_; }
  void pack(const WeightMatrix& weights, std::byte* packed, Scratch& scratch) const;
  void pack(const WeightMatrix& weights, std::byte* packed, ThreadPool& pool) const;

  /// Names all that decides the packed bytes besides the weights and the types, for `Fusion::packed_weights`.
  std::string layout(const WeightMatrix& weights) const;

  /// The parts of `pack` that fill the arrays. `sum` is that of a column's 8-bit weights, less their zero point, and
  /// `magnitudes` is at least that of their magnitudes.
  void pack_bias(const WeightMatrix& weights, std::byte* packed) const;
  void pack_column(int64_t column, int64_t channel, int64_t sum, std::byte* packed,
                   int64_t magnitudes = INT32_MAX) const;

  /// The parameters that map [min, max], which contains zero, onto the operands' range.
  DynamicQuantParams dynamic_quant(float min, float max) const;

  /// `dynamic_quant` for each image in `input`. The result is in the calling thread's scratch memory.
  const DynamicQuantParams* image_quants(const StepContext& context, Rows input, int64_t images, Extent image) const;

  /// Whether rows of activations are operands as they are, and no kernel reads past their end.
  bool reads_in_place() const;

  /// Whether that would be so if 8-bit activations were stored with the other sign, which `flip_input` promises.
  bool prefers_flipped_input() const { return can_read_bytes_in_place() && input_flip_ != flip_; }
  void flip_input() { input_flip_ ^= 0x80; }

  /// Converts rows of activations to the microkernel's operands. Only dynamic quantisation uses `quant`.
  void stage(Rows input, Rows operands, Extent extent, const DynamicQuantParams& quant, Scratch& scratch) const;

  /// Writes `count` operands of padding, whose real value is zero.
  void stage_zeros(std::byte* operands, int64_t count, const DynamicQuantParams& quant) const;

  /// `args` gives the windows, M, the output, the epilogue and any dynamic quantisation, all as at column 0.
  /// Its `upcoming` is prefetched during the last panel.
  void multiply(const std::byte* packed, GemmArgs&& args, Interval panels, Scratch& scratch) const;

 private:
  struct ColumnZero {
    Rows output;
    FloatEpilogue epilogue;
  };

  void lay_out_panels();
  bool can_read_bytes_in_place() const;
  void aim_at(const Panel& panel, const std::byte* packed, const ColumnZero& origin, GemmArgs& args) const;
  int64_t multiply_one_row(const std::byte* packed, const GemmArgs& args, Interval panels) const;
  int32_t center_for(int32_t zero_point) const;
  void center_operands(GemmArgs& args, Scratch& scratch) const;
  void find_nonzeros(GemmArgs& args, Scratch& scratch) const;

  const Isa* isa_;
  const GemmMicrokernel* kernel_;
  GemmTypes types_;
  int64_t columns_;
  int64_t segments_;
  int64_t run_;
  int64_t depth_;
  GemvKernel gemv_;
  bool has_bias_;
  bool has_unit_scales_;  // As weights do that have a scale for each block.
  bool expects_zeros_ = false;
  uint8_t flip_;
  uint8_t input_flip_;
  int32_t weight_zero_point_;
  std::vector<Panel> panels_;
  int64_t packed_size_ = 0;
};

/// The sizes of a layer's GEMM.
struct GemmShape {
  int64_t rows, columns, segments, run;
  bool is_matmul = false;  ///< Such a layer may run with one row and with many, and both should get the same packing.
  int64_t model_weights = 0;  ///< How many weights all the layers have.
};

/// The fastest GEMM for a layer. `weights` is null if they are not one matrix that is known in advance.
Gemm plan_gemm(const Isa& widest, const GemmTypes& types, const GemmShape& shape, const WeightMatrix* weights);

/// Whether the weights rule out `byte_pair_packer`, since two that share a 16-bit sum are both -128.
bool overflows_byte_pairs(const GemmTypes& types, const GemmShape& shape, const WeightMatrix& weights);

/// How many further steps `weight_spill_packer` needs for a panel.
int64_t count_weight_spills(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, Scratch& scratch);

}  // namespace junco::cpu
