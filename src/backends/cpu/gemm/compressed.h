#pragma once

// Reads weights that stay as narrow as the file stores them. gemv.h multiplies one row by such a panel as it is. For
// more rows, a panel is expanded in the cache and the usual tiles run on it.
//
// A panel of 16-bit floats is [K][NR]. A panel of integers is a sequence of blocks along K, each of which has
//
//   NR scales                  unless the column has only one, in the per-column arrays
//   NR int32 zero points       if the file has any; otherwise the zero point is the middle of the range
//   [words][NR] words          of 32 / bits unsigned fields each, padded to whole words
//
// Field f of byte j of a word holds weight 4 f + j, so a shift and a mask give four neighbours for a dot product.

#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

JUNCO_INLINE F32 load_scales(const Compression& compression, const std::byte* block, int vector) {
  return compression.scale_bits == 16 ? float16_to_floats(load<Halfwords>(block + vector * vector_bytes / 2))
                                      : load<F32>(block + vector * vector_bytes);
}

/// Exchanges the bits of `mask` with those `distance` above them.
JUNCO_INLINE U32 swap_bits(U32 words, uint32_t mask, int distance) {
  const U32 differing = (words ^ words >> distance) & mask;
  return words ^ differing ^ differing << distance;
}

template <int Bits>
void reorder_fields(const std::byte* stored, std::byte* packed, Extent extent, uint32_t flip, uint32_t* sums) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; column += lanes, stored += vector_bytes, packed += vector_bytes) {
      U32 words = load<U32>(stored) ^ flip;
      if constexpr (Bits == 4) words = swap_bits(swap_bits(words, 0x0000ff00, 8), 0x00f000f0, 4);
      if constexpr (Bits == 2) words = swap_bits(swap_bits(words, 0x00cc00cc, 6), 0x0000f0f0, 12);
      store(packed, words);
      if constexpr (Bits <= 2) words = (words & 0x33333333) + (words >> 2 & 0x33333333);
      if constexpr (Bits <= 4) words = (words & 0x0f0f0f0f) + (words >> 4 & 0x0f0f0f0f);
      words = (words & 0x00ff00ff) + (words >> 8 & 0x00ff00ff);
      store(sums + column, load<U32>(sums + column) + (words & 0xffff) + (words >> 16));
    }
  }
}

// Integer weights for integer activations.

template <int Bits>
JUNCO_INLINE I32 unsigned_field(U32 word, int field) {
  return bits<I32>(bits<U8>(word >> (field * Bits)) & uint8_t{(1 << Bits) - 1});
}

/// One field of each byte, as signed bytes.
template <int Bits>
JUNCO_INLINE I32 signed_field(U32 word, int field) {
  return bits<I32>(bits<U8>(unsigned_field<Bits>(word, field)) - uint8_t{1 << (Bits - 1)});
}

/// Calls `body(step, weights)` for the steps of `Mac` that make up four signed bytes in each lane.
template <typename Mac, typename Body>
JUNCO_INLINE void for_each_step(I32 bytes, const Body& body) {
  if constexpr (PairsBytes<Mac>) {
    body(0, Mac::arrange(bytes));
  } else if constexpr (Mac::kr == 4) {
    body(0, bytes);
  } else {
    const auto even = bits<U32>(bits<I16>(bits<U32>(bytes) << 8) >> 8);
    const auto odd = bits<U32>(bits<I16>(bytes) >> 8);
    body(0, bits<I32>((even & 0xffff) | odd << 16));
    body(1, bits<I32>(even >> 16 | (odd & 0xffff0000)));
  }
}

/// With blocks, it writes the layout of `accumulate_blocks`.
template <typename Mac, int Bits>
void expand_integers(const Compression& compression, const std::byte* panel, int64_t k, int nr, std::byte* expanded) {
  constexpr int fields = 8 / Bits;
  constexpr ptrdiff_t vector_size = ptrdiff_t{lanes} * Mac::kr * Mac::size;
  const int vectors = nr / lanes;
  const ptrdiff_t step_size = vectors * vector_size;
  const Compression layout = compression;
  const std::byte* scales = nullptr;
  for (int64_t at = 0, next_block = 0; at < k; at += 4 * fields) {
    if (layout.block > 0 && at % min_block == 0) {
      if (at == next_block) {
        scales = std::exchange(panel, panel + nr * layout.scale_bits / 8);
        next_block += layout.block;
      }
      for (int v = 0; v < vectors; ++v, expanded += vector_bytes) store(expanded, load_scales(layout, scales, v));
    }
    for (int v = 0; v < vectors; ++v, panel += vector_bytes) {
      const U32 word = load<U32>(panel);
      std::byte* const column = expanded + v * vector_size;
      JUNCO_UNROLL
      for (int field = 0; field < fields; field += Mac::kr == 8 ? 2 : 1) {
        const I32 bytes = signed_field<Bits>(word, field);
        if constexpr (Mac::kr == 8) {
          const I32 next = signed_field<Bits>(word, field + 1);
          store(column + field / 2 * step_size, zip<false>(bytes, next));
          store(column + field / 2 * step_size + vector_bytes, zip<true>(bytes, next));
        } else {
          for_each_step<Mac>(bytes, [&](int step, auto weights) JUNCO_BODY {
            store(column + (field * 4 / Mac::kr + step) * step_size, weights);
          });
        }
      }
    }
    expanded += ptrdiff_t{nr} * 4 * fields * Mac::size;
  }
}

// Weights for float activations.

/// Where the parts of a block of integers lie, from the block's start.
class BlockLayout {
 public:
  JUNCO_INLINE BlockLayout(const Compression& layout, ptrdiff_t nr)
      : layout_(layout),
        word_pitch_(4 * nr),
        zero_points_(nr * layout.scale_bits / 8),
        words_(zero_points_ + (layout.has_zero_points ? word_pitch_ : 0)) {}

  JUNCO_INLINE ptrdiff_t size() const { return words_ + (layout_.block * layout_.stored.bits + 31) / 32 * word_pitch_; }

  JUNCO_INLINE I32 zero_point(const std::byte* block, int vector) const {
    return layout_.has_zero_points ? load<I32>(block + zero_points_ + vector * vector_bytes)
                                   : splat(1 << (layout_.stored.bits - 1));
  }

  /// Calls `body(k, offset, shift)` for every fourth `k` of a block. The words at `offset`, shifted right by `shift`,
  /// give weights `k` to `k + 3` to `weight`.
  template <typename Body>
  JUNCO_INLINE void for_each_four(const Body& body) const {
    ptrdiff_t offset = words_;
    for (int64_t k = 0; k < layout_.block; offset += word_pitch_) {
      for (int shift = 0; shift < 8 && k < layout_.block; shift += layout_.stored.bits, k += 4) body(k, offset, shift);
    }
  }

  JUNCO_INLINE F32 weight(U32 words, int index, I32 zero_point) const {
    return to_float(bits<I32>((words >> (8 * index)) & ((1u << layout_.stored.bits) - 1)) - zero_point);
  }

 private:
  Compression layout_;
  ptrdiff_t word_pitch_, zero_points_, words_;
};

/// It may write three rows more than `k`.
inline void dequantize_panel(const Compression& layout, const std::byte* panel, int64_t k, int nr,
                             std::byte* expanded) {
  const BlockLayout blocks(layout, nr);
  for (int64_t first = 0; first < k; first += layout.block, panel += blocks.size()) {
    for (int v = 0; v < nr / lanes; ++v) {
      const F32 scale = load_scales(layout, panel, v);
      const I32 zero_point = blocks.zero_point(panel, v);
      float* const column = reinterpret_cast<float*>(expanded) + first * nr + v * lanes;
      blocks.for_each_four([&](int64_t at, ptrdiff_t offset, int shift) JUNCO_BODY {
        const U32 words = load<U32>(panel + offset + v * vector_bytes) >> shift;
        JUNCO_UNROLL
        for (int j = 0; j < 4; ++j) store(column + (at + j) * nr, blocks.weight(words, j, zero_point) * scale);
      });
    }
  }
}

template <GemmElement::Encoding Encoding>
JUNCO_INLINE F32 load_halves(const std::byte* address) {
  const auto halves = load<Halfwords>(address);
  return Encoding == GemmElement::bfloat ? bfloat16_to_floats(halves) : float16_to_floats(halves);
}

template <GemmElement::Encoding Encoding>
void expand_halves(const Compression& /*layout*/, const std::byte* panel, int64_t k, int nr, std::byte* expanded) {
  for (int64_t at = 0; at < k * nr; at += lanes) store(expanded + 4 * at, load_halves<Encoding>(panel + 2 * at));
}

}  // namespace
}  // namespace junco::cpu
