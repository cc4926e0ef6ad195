#pragma once

#include <immintrin.h>

#define JUNCO_LANES 16
#include "backends/cpu/simd/vectors.h"

namespace junco::cpu {
namespace {

constexpr int registers = 32;

JUNCO_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
JUNCO_INLINE F32 sqrt(F32 a) { return _mm512_sqrt_ps(a); }
JUNCO_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
JUNCO_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
JUNCO_INLINE I32 round_to_int(F32 a) { return bits<I32>(_mm512_cvtps_epi32(a)); }

JUNCO_INLINE uint64_t nonzero_lanes(I32 value) { return _mm512_test_epi32_mask(raw(value), raw(value)); }

JUNCO_INLINE uint64_t first_bits(int64_t count) { return _bzhi_u64(~uint64_t{0}, count); }

template <typename V>
JUNCO_INLINE V load_first(const void* address, int64_t size) {
  if constexpr (sizeof(V{}[0]) == 4) return bits<V>(_mm512_maskz_loadu_epi32(first_bits(size >> 2), address));
  return bits<V>(_mm512_maskz_loadu_epi8(first_bits(size), address));
}

template <typename V>
JUNCO_INLINE void store_first(void* address, V value, int64_t size) {
  if constexpr (sizeof(value[0]) == 4) return _mm512_mask_storeu_epi32(address, first_bits(size >> 2), raw(value));
  _mm512_mask_storeu_epi8(address, first_bits(size), raw(value));
}

JUNCO_INLINE __m128i quarter_of(U8 bytes, int index) {
  switch (index) {
    case 0: return _mm512_castsi512_si128(raw(bytes));
    case 1: return _mm512_extracti32x4_epi32(raw(bytes), 1);
    case 2: return _mm512_extracti32x4_epi32(raw(bytes), 2);
    default: return _mm512_extracti32x4_epi32(raw(bytes), 3);
  }
}

JUNCO_INLINE __m256i half_of(U8 bytes, int index) {
  return index == 0 ? _mm512_castsi512_si256(raw(bytes)) : _mm512_extracti64x4_epi64(raw(bytes), 1);
}

template <int Pieces>
JUNCO_INLINE void store_part(void* address, U8 bytes, int index) {
  Pieces == 2 ? store(address, half_of(bytes, index)) : store(address, quarter_of(bytes, index));
}

template <int Pieces>
JUNCO_INLINE U8 part_to_front(U8 bytes, int index) {
  return bits<U8>(Pieces == 2 ? _mm512_castsi256_si512(half_of(bytes, index))
                              : _mm512_castsi128_si512(quarter_of(bytes, index)));
}

JUNCO_INLINE I32 widen(const void* address) { return bits<I32>(_mm512_cvtepu8_epi32(load<__m128i>(address))); }

template <int Quarter>
JUNCO_INLINE I32 widen(U8 bytes) {
  return bits<I32>(_mm512_cvtepu8_epi32(quarter_of(bytes, Quarter)));
}

/// Packing and unpacking work within 128-bit lanes; this 4 x 4 transpose of words makes up for it, in both directions.
JUNCO_INLINE __m512i cross_lanes(__m512i words) {
  return _mm512_permutexvar_epi32(raw(I32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}), words);
}

JUNCO_INLINE U8 narrow_in_blocks(I32 a, I32 b, I32 c, I32 d, I16 zero) {
  const __m512i low = _mm512_adds_epi16(_mm512_packs_epi32(raw(a), raw(b)), raw(zero));
  const __m512i high = _mm512_adds_epi16(_mm512_packs_epi32(raw(c), raw(d)), raw(zero));
  return bits<U8>(_mm512_packus_epi16(low, high));
}

JUNCO_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, I16 zero) {
  return bits<U8>(cross_lanes(raw(narrow_in_blocks(a, b, c, d, zero))));
}

JUNCO_INLINE void interleave_bytes(const U8 (&rows)[4], std::byte* words) {
  const __m512i a = cross_lanes(raw(rows[0]));
  const __m512i b = cross_lanes(raw(rows[1]));
  const __m512i c = cross_lanes(raw(rows[2]));
  const __m512i d = cross_lanes(raw(rows[3]));
  const __m512i low[] = {_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d)};
  const __m512i high[] = {_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d)};
  store(words, _mm512_unpacklo_epi16(low[0], low[1]));
  store(words + 64, _mm512_unpackhi_epi16(low[0], low[1]));
  store(words + 128, _mm512_unpacklo_epi16(high[0], high[1]));
  store(words + 192, _mm512_unpackhi_epi16(high[0], high[1]));
}

class ByteTable {
 public:
  JUNCO_INLINE explicit ByteTable(const uint8_t* table)
      : parts_{load<__m512i>(table), load<__m512i>(table + 64), load<__m512i>(table + 128),
               load<__m512i>(table + 192)} {}

  /// The table is read as 128 pairs, for the even and the odd bytes in turn.
  JUNCO_INLINE U8 operator()(U8 bytes) const {
    const __m512i even = entries(raw(bytes));
    const __m512i odd = entries(_mm512_srli_epi16(raw(bytes), 8));
    return bits<U8>(_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, even, _mm512_slli_epi16(odd, 8)));
  }

 protected:
  __m512i parts_[4];

 private:
  /// In the low byte of each 16-bit lane, the entry for that lane's low byte.
  JUNCO_INLINE __m512i entries(__m512i indices) const {
    const __m512i pair = _mm512_srli_epi16(indices, 1);
    const __m512i found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(0x80)),
                                                  _mm512_permutex2var_epi16(parts_[0], pair, parts_[1]),
                                                  _mm512_permutex2var_epi16(parts_[2], pair, parts_[3]));
    return _mm512_mask_srli_epi16(found, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), found, 8);
  }
};

/// The same with VBMI's permutes of bytes. They are assembly, so that the compiler uses VBMI nowhere else.
class VbmiByteTable : ByteTable {
 public:
  using ByteTable::ByteTable;

  JUNCO_INLINE U8 operator()(U8 bytes) const {
    U8 low = bytes, high = bytes;
    asm("vpermi2b %2, %1, %0" : "+v"(low) : "v"(parts_[0]), "v"(parts_[1]));
    asm("vpermi2b %2, %1, %0" : "+v"(high) : "v"(parts_[2]), "v"(parts_[3]));
    return bits<U8>(_mm512_mask_blend_epi8(_mm512_movepi8_mask(raw(bytes)), raw(low), raw(high)));
  }
};

}  // namespace
}  // namespace junco::cpu
