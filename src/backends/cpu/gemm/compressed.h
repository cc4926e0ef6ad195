#pragma once

// Kernels for weights that stay as narrow as the file stores them. One row is multiplied by a panel as it is, since
// reading the weights is all its work. For more rows, a panel is expanded in the cache and the usual tiles run on it.
//
// A panel of 16-bit floats is [K][NR]. A panel of integers is a sequence of blocks along K, each of which has
//
//   NR scales                  unless the column has only one, in the per-column arrays
//   NR int32 zero points       if the file has any; otherwise the zero point is the middle of the range
//   [words][NR] words          of 32 / bits unsigned fields each, padded to whole words
//
// Field f of byte j of a word holds weight 4 f + j, so a shift and a mask give four neighbours for a dot product.

#include "backends/cpu/gemm/halves.h"
#include "backends/cpu/gemm/kernel.h"

namespace junco::cpu {
namespace {

JUNCO_INLINE F32 load_scales(const Compression& compression, const std::byte* block, int vector) {
  return compression.scale_bits == 16 ? load_float16(block + vector * vector_bytes / 2)
                                      : load<F32>(block + vector * vector_bytes);
}

// Integer weights for integer activations.

/// One field of each byte, as signed bytes.
template <int Bits>
JUNCO_INLINE I32 signed_field(U32 word, int field) {
  return bits<I32>((bits<U8>(word >> (field * Bits)) & uint8_t{(1 << Bits) - 1}) - uint8_t{1 << (Bits - 1)});
}

/// Calls `body(step, weights)` for the steps of `Mac` that make up four signed bytes in each lane.
template <typename Mac, typename Body>
JUNCO_INLINE void for_each_step(I32 bytes, const Body& body) {
  if constexpr (Mac::kr == 4) {
    body(0, bytes);
  } else if constexpr (Mac::kr == 2) {
    const auto even = bits<U32>(bits<I16>(bits<U32>(bytes) << 8) >> 8);
    const auto odd = bits<U32>(bits<I16>(bytes) >> 8);
    body(0, bits<I32>((even & 0xffff) | odd << 16));
    body(1, bits<I32>(even >> 16 | (odd & 0xffff0000)));
  } else {
#if defined(__aarch64__) && !defined(JUNCO_PORTABLE)
    const int8x16_t by_step =
        vqtbl1q_s8(bits<int8x16_t>(bytes), U8{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
    const int16x8_t halves[] = {vmovl_s8(vget_low_s8(by_step)), vmovl_high_s8(by_step)};
    JUNCO_UNROLL
    for (int half = 0; half < 2; ++half) {
      body(2 * half, vget_low_s16(halves[half]));
      body(2 * half + 1, vget_high_s16(halves[half]));
    }
#endif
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
      prefetch_weights(panel, vector_bytes);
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

template <typename Mac>
struct PartialOf : std::type_identity<Mac> {};

template <ShortSums Mac>
struct PartialOf<Mac> : std::type_identity<typename Mac::Partial> {};

/// `KR` is that of the tiles, whose instruction may not be `Mac`.
template <typename Mac, int KR, GemmKind Kind, int Bits, int Vectors>
void integer_gemv(const GemmArgs& args) {
  using Partial = typename PartialOf<Mac>::type;
  constexpr int fields = 8 / Bits;
  const Compression& layout = *args.compression;
  const std::byte* operands = args.windows.first;
  const std::byte* weights = args.weights;
  const std::byte* scales = nullptr;
  SumOf<Kind> sums[1][Vectors];
  start_tile<Kind>(sums, args, 0, 1);
  const auto add_words = [&](int64_t words) JUNCO_BODY {
    I32 parts[Vectors] = {};
    _Pragma("GCC unroll 4") for (int64_t index = 0; index < words; ++index) {
      prefetch_weights(weights, Vectors * vector_bytes);
      JUNCO_UNROLL
      for (int i = 0; i < fields * Vectors; ++i) {
        const int field = i / Vectors;
        const int v = i % Vectors;
        const I32 bytes = signed_field<Bits>(load<U32>(weights + v * vector_bytes), field);
        for_each_step<Mac>(bytes, [&](int step, auto column) JUNCO_BODY {
          parts[v] =
              Partial::add(parts[v], Mac::broadcast(operands + (4 * field + step * Mac::kr) * Mac::size), column);
        });
      }
      weights += Vectors * vector_bytes;
      operands += 4 * fields * Mac::size;
    }
    for_each_sum(sums, [&](SumOf<Kind>& sum, int /*m*/, int v) JUNCO_BODY {
      if constexpr (ShortSums<Mac>) parts[v] = Mac::widen(parts[v]);
      if constexpr (Kind == GemmKind::qd8_f32_blocks) {
        sum = fma(to_float(parts[v]), load_scales(layout, scales, v), sum);
      } else {
        sum = wrapping_add(sum, parts[v]);
      }
    });
  };
  const int64_t length = args.windows.depth * KR;
  int64_t at = 0;
  for (int64_t next_block = 0; at + min_block <= length; at += min_block) {
    if (Kind == GemmKind::qd8_f32_blocks && at == next_block) {
      scales = std::exchange(weights, weights + Vectors * lanes * layout.scale_bits / 8);
      next_block += layout.block;
    }
    add_words(min_block / (4 * fields));
  }
  for (; Kind != GemmKind::qd8_f32_blocks && at < length; at += 4 * fields) add_words(1);
  finish_tile<Kind>(sums, args, 0, 1);
}

// Weights for float activations.

/// Reads the blocks of a panel of integers in turn.
class BlockReader {
 public:
  JUNCO_INLINE BlockReader(const Compression& layout, const std::byte* panel, int nr)
      : layout_(layout), next_(panel), nr_(nr) {}

  JUNCO_INLINE void advance() {
    scales_ = next_;
    zero_points_ = scales_ + nr_ * layout_.scale_bits / 8;
    words_ = zero_points_ + (layout_.has_zero_points ? 4 * nr_ : 0);
    next_ = words_ + (layout_.block * layout_.stored.bits + 31) / 32 * 4 * nr_;
  }

  JUNCO_INLINE F32 scale(int vector) const { return load_scales(layout_, scales_, vector); }

  JUNCO_INLINE I32 zero_point(int vector) const {
    return layout_.has_zero_points ? load<I32>(zero_points_ + vector * vector_bytes)
                                   : splat(1 << (layout_.stored.bits - 1));
  }

  /// Calls `body(k, word, shift)` for every fourth `k` of the block. Vector v of weights `k + j` is then
  /// `weight(word, v, shift, j, zero_point(v))`.
  template <typename Body>
  JUNCO_INLINE void for_each_four(const Body& body) const {
    const std::byte* word = words_;
    for (int64_t k = 0; k < layout_.block; word += 4 * nr_) {
      for (int shift = 0; shift < 8 && k < layout_.block; shift += layout_.stored.bits, k += 4) body(k, word, shift);
    }
  }

  JUNCO_INLINE F32 weight(const std::byte* word, int vector, int shift, int j, I32 zero_point) const {
    const U32 fields = load<U32>(word + vector * vector_bytes) >> shift;
    return to_float(bits<I32>((fields >> (8 * j)) & ((1u << layout_.stored.bits) - 1)) - zero_point);
  }

 private:
  Compression layout_;
  const std::byte* next_;
  const std::byte* scales_ = nullptr;
  const std::byte* zero_points_ = nullptr;
  const std::byte* words_ = nullptr;
  ptrdiff_t nr_;
};

/// It may write three rows more than `k`.
inline void dequantize_panel(const Compression& layout, const std::byte* panel, int64_t k, int nr,
                             std::byte* expanded) {
  BlockReader reader(layout, panel, nr);
  for (int64_t first = 0; first < k; first += layout.block) {
    reader.advance();
    for (int v = 0; v < nr / lanes; ++v) {
      const F32 scale = reader.scale(v);
      const I32 zero_point = reader.zero_point(v);
      float* const column = reinterpret_cast<float*>(expanded) + first * nr + v * lanes;
      reader.for_each_four([&](int64_t at, const std::byte* word, int shift) JUNCO_BODY {
        F32 weights[4];
        JUNCO_UNROLL
        for (int j = 0; j < 4; ++j) weights[j] = reader.weight(word, v, shift, j, zero_point) * scale;
        JUNCO_UNROLL
        for (int j = 0; j < 4; ++j) store(column + (at + j) * nr, weights[j]);
      });
    }
  }
}

/// The length of a block must be a multiple of four.
template <int Vectors>
void weight_only_gemv(const GemmArgs& args) {
  BlockReader reader(*args.compression, args.weights, Vectors * lanes);
  F32 sums[1][Vectors];
  start_tile<GemmKind::f32>(sums, args, 0, 1);
  for (int64_t first = 0; first < args.windows.depth; first += args.compression->block) {
    reader.advance();
    I32 zero_points[Vectors];
    F32 parts[Vectors] = {};
    JUNCO_UNROLL
    for (int v = 0; v < Vectors; ++v) zero_points[v] = reader.zero_point(v);
    reader.for_each_four([&](int64_t at, const std::byte* word, int shift) JUNCO_BODY {
      prefetch_weights(word, Vectors * vector_bytes);
      JUNCO_UNROLL
      for (int i = 0; i < 4 * Vectors; ++i) {
        const int j = i / Vectors;
        const int v = i % Vectors;
        parts[v] = fma(FloatMac::broadcast(args.windows.first + 4 * (first + at + j)),
                       reader.weight(word, v, shift, j, zero_points[v]), parts[v]);
      }
    });
    for_each_sum(sums, [&](F32& sum, int /*m*/, int v) JUNCO_BODY { sum = fma(parts[v], reader.scale(v), sum); });
  }
  finish_tile<GemmKind::f32>(sums, args, 0, 1);
}

template <GemmElement::Encoding Encoding>
JUNCO_INLINE F32 load_halves(const std::byte* address) {
  return Encoding == GemmElement::bfloat ? load_bfloat16(address) : load_float16(address);
}

template <GemmElement::Encoding Encoding>
void expand_halves(const Compression& /*layout*/, const std::byte* panel, int64_t k, int nr, std::byte* expanded) {
  for (int64_t at = 0; at < k * nr; at += lanes) store(expanded + 4 * at, load_halves<Encoding>(panel + 2 * at));
}

template <GemmElement::Encoding Encoding, int Vectors>
void half_gemv(const GemmArgs& args) {
  F32 sums[1][Vectors];
  start_tile<GemmKind::f32>(sums, args, 0, 1);
  const std::byte* weights = args.weights;
  for (int64_t k = 0; k < args.windows.depth; ++k, weights += Vectors * vector_bytes / 2) {
    prefetch_weights(weights, Vectors * vector_bytes / 2);
    const F32 operand = FloatMac::broadcast(args.windows.first + 4 * k);
    for_each_sum(sums, [&](F32& sum, int /*m*/, int v) JUNCO_BODY {
      sum = fma(operand, load_halves<Encoding>(weights + v * vector_bytes / 2), sum);
    });
  }
  finish_tile<GemmKind::f32>(sums, args, 0, 1);
}

}  // namespace
}  // namespace junco::cpu
