#pragma once

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/kernels/conv_api.h"

namespace junco::cpu {

/// A layer's filter as a constant. One that is stored in fewer than 8 bits is unpacked.
Value unpacked_filter(const Fusion& layer);

/// The largest tile that gives exactly the direct method's sums for an 8-bit 3 x 3 `filter`, whatever the input.
int64_t largest_exact_tile(const Value& filter);

/// Rounds a pitch up to an odd number of cache lines, since otherwise its rows may all map to one cache set.
inline ptrdiff_t odd_lines(ptrdiff_t size) { return round_up(size, max_simd_bytes) | max_simd_bytes; }

/// A 3 x 3 filter, packed for Winograd's method in panels of output channels.
///
/// Transforming a filter makes it up to four times as large, or eight for bytes, so it is done in advance only if the
/// result will be read from a cache. Any other filter keeps its stored type, and is transformed in the L1 cache
/// whenever it is used, a slice of input channels at a time. That takes no longer than reading the transformed filter
/// from memory would.
class WinogradFilter {
 public:
  /// `direct` is the GEMM of the direct method, whose per-column arrays are packed too.
  WinogradFilter(const Fusion& fusion, const Value& filter, const Gemm& direct, const WinogradKernels& kernels,
                 int64_t tile, int64_t tiles);

  /// Whether the layer's filter is transformed in advance, if each run multiplies it by this many `tiles`.
  static bool is_transformed_in_advance(const Fusion& layer, int64_t tiles);

  /// Multiplies one slice of a block of tiles by one panel. `args` gives the tiles, the inputs and the products.
  void multiply(int64_t panel, int64_t slice, WinogradProductArgs args, Scratch& scratch) const;

  int64_t outputs() const { return outputs_; }
  int64_t panels() const { return panels_; }
  Interval columns(int64_t panel) const { return split_range(outputs_, panels_, panel, lanes_); }
  int64_t vectors(int64_t panel) const { return divide_up(columns(panel).size(), lanes_); }
  int64_t widest_panel() const { return divide_up(divide_up(outputs_, lanes_), panels_) * lanes_; }

  int64_t slices() const { return divide_up(depth_, slice_size_); }
  int64_t slice_size() const { return slice_size_; }
  Interval channels(int64_t slice) const { return {slice * slice_size_, std::min((slice + 1) * slice_size_, depth_)}; }

  /// The size of a transformed weight or activation.
  ptrdiff_t operand_size() const { return weight_size_ == 4 ? 4 : 2; }

  const std::byte* arrays() const { return packed_.get(); }

 private:
  int64_t weights_per_tap(int64_t panel, int64_t slice) const {
    return channels(slice).size() * vectors(panel) * lanes_;
  }

  int64_t offset(int64_t panel, int64_t slice) const {
    const int64_t before = columns(panel).begin * depth_ + channels(slice).begin * vectors(panel) * lanes_;
    return arrays_size_ + before * packed_kernel_size();
  }

  /// The bytes between one input channel and one output channel.
  int64_t packed_kernel_size() const { return is_transformed_ ? side_ * side_ * operand_size() : 9 * weight_size_; }

  WinogradFilterArgs transform_args(const std::byte* taps, int64_t count, Scratch& scratch) const;
  void pack_panel(const Value& filter, const Gemm& direct, int64_t panel, std::byte* packed, Scratch& scratch) const;

  WinogradKernels kernels_;
  int64_t side_;  // Of a transformed tile.
  bool is_transformed_;
  int64_t lanes_;
  QuantParams quant_;
  ptrdiff_t weight_size_;
  int64_t outputs_;
  int64_t depth_;  // The input channels, padded to an even number for bytes.
  int64_t panels_;
  int64_t slice_size_;
  int64_t arrays_size_;
  PackedWeights packed_;
};

}  // namespace junco::cpu
