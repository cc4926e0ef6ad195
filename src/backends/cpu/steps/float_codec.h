#pragma once

// One way to run a float kernel on any other type: widen a block to floats, run the kernel, and narrow its results. The
// block stays in the L1 cache. The reference kernels compute in floats too, so this gives the same integers.

#include <array>
#include <optional>

#include "backends/cpu/steps/row_op.h"

namespace junco::cpu {

/// Room for one block of floats, on the stack.
class FloatBlock {
 public:
  static constexpr int64_t capacity = 1024;

  /// Calls `body(block)` for blocks that cover `extent`, and that each fit.
  template <typename Body>
  static void for_each(Extent extent, const Body& body) {
    const int64_t rows = extent.rows == 1 ? 1 : std::max<int64_t>(capacity / extent.columns, 1);
    for (int64_t row = 0; row < extent.rows; row += rows) {
      for (int64_t column = 0; column < extent.columns; column += capacity)
        body(Block{{row, std::min(row + rows, extent.rows)}, {column, std::min(column + capacity, extent.columns)}});
    }
  }

  Rows rows(int64_t columns) { return {bytes_.data(), columns * ptrdiff_t{sizeof(float)}}; }

 private:
  alignas(max_simd_bytes) std::array<std::byte, capacity * sizeof(float)> bytes_;
};

/// Converts the elements of one type to their real values and back.
class FloatCodec {
 public:
  /// For a 16-bit float, or for an 8-bit, int16 or int32 type with at most one scale. An int32 must have none.
  static std::optional<FloatCodec> of(const VectorKernels& kernels, const ElementType& type);

  ptrdiff_t size() const { return size_; }
  void widen(Rows stored, Rows floats, Extent extent) const;
  void narrow(Rows floats, Rows stored, Extent extent) const;

  /// The address of `block` in `stored`.
  Rows corner(Rows stored, Block block) const { return from(stored, block.rows.begin, block.columns.begin * size_); }

 private:
  FloatCodec(FloatConversions kernels, const ElementType& type);

  FloatConversions kernels_;
  QuantParams quant_;
  QuantParams inverse_;
  ptrdiff_t size_;
};

/// Whether ops compute on this type as floats, though it is not float32.
inline bool is_narrow_real(const ElementType& type) {
  return is_half(type.dtype) || (is_real(type) && !type.is_float());
}

}  // namespace junco::cpu
