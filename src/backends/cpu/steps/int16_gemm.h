#pragma once

#include <string>

#include "backends/cpu/common.h"
#include "backends/cpu/gemm/microkernel.h"

namespace junco::cpu {

/// Multiplies int16 activations by int8 or int16 weights, exactly, with the `s16_s32` microkernel.
///
/// Such sums overflow 32 bits. So K is cut into pieces whose sums do not, and those are added up as doubles. An int16
/// weight is split into its two bytes. Weights stay in their own type, and each piece of a panel is unpacked into the
/// L1 cache just before it is used.
class Int16Gemm {
 public:
  Int16Gemm(const Isa& isa, DType weights, int64_t columns, int64_t depth);

  int64_t padded_depth() const { return padded_depth_; }  ///< A multiple of KR.
  int64_t panel_width() const { return widest().nr; }
  int64_t mr() const { return widest().mr; }
  int64_t cycles_per_row() const;

  std::string layout() const;  ///< Says how `pack` arranges the weights.
  int64_t packed_size() const;

  /// `weights` is [K][N] if `k_major`, and else [N][K].
  void pack(const std::byte* weights, bool k_major, std::byte* packed, Scratch& scratch) const;

  /// All of these start at column 0. The bias and the scales are padded to whole vectors.
  struct Args {
    Rows input;  ///< Rows of `padded_depth` elements.
    int64_t rows;
    const std::byte* packed;
    const double* biases;
    const float* scales;
    Rows output;
  };

  /// `columns` must be whole panels.
  void multiply(const Args& args, Interval columns, Scratch& scratch) const;

 private:
  const GemmTile& widest() const { return kernel_->tiles[kernel_->tile_count - 1]; }
  const GemmTile& tile_at(int64_t column) const;

  const VectorKernels* vector_;
  const GemmMicrokernel* kernel_;
  ptrdiff_t weight_size_;
  int64_t columns_;
  int64_t depth_;
  int64_t padded_depth_;
};

}  // namespace junco::cpu
