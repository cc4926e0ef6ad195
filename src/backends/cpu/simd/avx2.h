#pragma once

#include <immintrin.h>

#define JUNCO_LANES 8
#include "backends/cpu/simd/partial_vectors.h"

namespace junco::cpu {
namespace {

#if defined(__AVX512VL__)
constexpr int registers = 32;
#else
constexpr int registers = 16;
#endif

JUNCO_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
JUNCO_INLINE F32 sqrt(F32 a) { return _mm256_sqrt_ps(a); }
JUNCO_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
JUNCO_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
JUNCO_INLINE I32 round_to_int(F32 a) { return bits<I32>(_mm256_cvtps_epi32(a)); }

/// A bit for each lane that is not zero.
JUNCO_INLINE uint64_t nonzero_lanes(I32 value) {
  return static_cast<uint32_t>(_mm256_movemask_ps(bits<F32>(value == 0))) ^ 0xff;
}

JUNCO_INLINE I32 widen(const void* address) { return bits<I32>(_mm256_cvtepu8_epi32(_mm_loadu_si64(address))); }

template <int Quarter>
JUNCO_INLINE I32 widen(U8 bytes) {
  const __m128i half = Quarter < 2 ? _mm256_castsi256_si128(raw(bytes)) : _mm256_extracti128_si256(raw(bytes), 1);
  return bits<I32>(_mm256_cvtepu8_epi32(Quarter % 2 == 0 ? half : _mm_unpackhi_epi64(half, half)));
}

// Packing and unpacking work within 128-bit lanes; the permutations below make up for it.

JUNCO_INLINE U8 narrow_in_blocks(I32 a, I32 b, I32 c, I32 d, I16 zero) {
  const __m256i low = _mm256_adds_epi16(_mm256_packs_epi32(raw(a), raw(b)), raw(zero));
  const __m256i high = _mm256_adds_epi16(_mm256_packs_epi32(raw(c), raw(d)), raw(zero));
  return bits<U8>(_mm256_packus_epi16(low, high));
}

JUNCO_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 zero) {
  return bits<U8>(
      _mm256_permutevar8x32_epi32(raw(narrow_in_blocks(a, b, c, d, zero)), raw(I32{0, 4, 1, 5, 2, 6, 3, 7})));
}

JUNCO_INLINE void interleave_bytes(const U8 (&rows)[4], std::byte* words) {
  const __m256i low[] = {_mm256_unpacklo_epi8(raw(rows[0]), raw(rows[1])),
                         _mm256_unpacklo_epi8(raw(rows[2]), raw(rows[3]))};
  const __m256i high[] = {_mm256_unpackhi_epi8(raw(rows[0]), raw(rows[1])),
                          _mm256_unpackhi_epi8(raw(rows[2]), raw(rows[3]))};
  const __m256i quads[] = {_mm256_unpacklo_epi16(low[0], low[1]), _mm256_unpackhi_epi16(low[0], low[1]),
                           _mm256_unpacklo_epi16(high[0], high[1]), _mm256_unpackhi_epi16(high[0], high[1])};
  store(words, _mm256_permute2x128_si256(quads[0], quads[1], 0x20));
  store(words + 32, _mm256_permute2x128_si256(quads[2], quads[3], 0x20));
  store(words + 64, _mm256_permute2x128_si256(quads[0], quads[1], 0x31));
  store(words + 96, _mm256_permute2x128_si256(quads[2], quads[3], 0x31));
}

/// A 256-entry lookup as sixteen shuffles, one for each row of 16 entries, in two halves of eight rows. A shuffle gives
/// zero for a negative index, so an index that drops by 16 for each row reads from all rows up to its own. Each row is
/// therefore stored as its exclusive or with the row before.
class ByteTable {
 public:
  JUNCO_INLINE explicit ByteTable(const uint8_t* table) {
    const auto entries = [&](ptrdiff_t row) { return _mm256_broadcastsi128_si256(load<__m128i>(table + 16 * row)); };
    JUNCO_UNROLL
    for (int row = 0; row < 16; ++row) rows_[row] = row % 8 == 0 ? entries(row) : entries(row) ^ entries(row - 1);
  }

  JUNCO_INLINE U8 operator()(U8 bytes) const {
    U8 index = bytes & 0x7f;
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
    JUNCO_UNROLL
    for (int row = 0; row < 8; ++row) {
      if (row > 0) index -= 16;
      low ^= _mm256_shuffle_epi8(rows_[row], raw(index));
      high ^= _mm256_shuffle_epi8(rows_[row + 8], raw(index));
      // Otherwise the compiler makes a constant for each row and puts off the exclusive ors, and so spills.
      asm("" : "+x"(index), "+x"(low), "+x"(high));
    }
    return bits<U8>(_mm256_blendv_epi8(low, high, raw(bytes)));
  }

 private:
  __m256i rows_[16];
};

}  // namespace
}  // namespace junco::cpu
