#pragma once

#include "base/arithmetic.h"
#include "graph/lazy_constant.h"
#include "graph/op.h"

namespace junco {

/// How a file stores weights. Elements of under a byte are packed without gaps, the lowest bits first.
enum class StoredType { int2, int4, uint4, int8, uint8, float16, bfloat16 };

constexpr int bits_of(StoredType type) {
  return type == StoredType::int2 ? 2 : type <= StoredType::uint4 ? 4 : type <= StoredType::uint8 ? 8 : 16;
}

/// Expands constant weights from the type that they are stored in, whose bytes are input 0.
///
/// An 8-bit output is only unpacked, and its own type has the quantisation. A float32 output of integers is
/// `(stored - zero point) * scale`, where each run of `block_size` elements has its own scale (input 1: float32,
/// float16 or bfloat16) and optionally a zero point (input 2: int32). A block never crosses an index of axis 0.
struct Decompress final : Primitive, LazyConstant {
  Decompress(StoredType stored, const Shape& shape) : stored(stored), shape(shape) {}
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  /// Writes only the elements in `range`, to the start of `output`.
  void expand(std::span<const TensorRef> inputs, Interval range, std::byte* output) const;

  StoredType stored;
  Shape shape;
  int64_t block_size = 0;

  /// For a float32 output: whether the file asks for dynamic quantisation of the activations that meet these weights.
  bool is_dynamic = false;
};

}  // namespace junco
