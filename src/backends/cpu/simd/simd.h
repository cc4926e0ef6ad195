#pragma once

// The thin SIMD layer. The compiler's flags choose the header, and each header gives:
//
//   registers                       how many vector registers there are
//   fma(a, b, c), sqrt(a)
//   divide_roughly(a, b)            within a few units in the last place, for b from 1 up
//   round_to_int(F32)               to nearest, ties to even; only for numbers that fit
//   load_first<V>(address, size)    `size` bytes, fewer than a vector's, and zeros; it reads no further
//   store_first(address, v, size)
//   store_part, part_to_front       a half or a quarter of a vector of bytes
//   widen(address)                  `lanes` bytes as I32; widen<Quarter>(U8) does the same for part of a vector
//   narrow(a, b, c, d, zero)        four I32 plus a zero point, saturated to U8
//   narrow_in_blocks(...)           the same within each block of 128 bits, where vectors are wider than that
//   ByteTable                       a function of each byte
//   interleave_bytes(rows, out)     four U8 into four vectors of words

#if defined(__AVX512F__) && !defined(JUNCO_NARROW)
#include "backends/cpu/simd/avx512.h"
#elif defined(__AVX2__)
#include "backends/cpu/simd/avx2.h"
#elif defined(__aarch64__) && !defined(JUNCO_PORTABLE)
#include "backends/cpu/simd/neon.h"
#else
#include "backends/cpu/simd/portable.h"
#endif

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {
namespace {

// Bounds that are not NaN themselves. `at_least` and `at_most` let a NaN through, and `max_number` and `min_number`
// replace it. Each is one instruction on NEON, where `min` and `max` of floats take two.

template <typename V>
JUNCO_INLINE V at_least(V x, V low) {
  return max(low, x);
}

template <typename V>
JUNCO_INLINE V at_most(V x, V high) {
  return min(high, x);
}

template <typename V>
JUNCO_INLINE V max_number(V x, V number) {
  return max(x, number);
}

template <typename V>
JUNCO_INLINE V min_number(V x, V number) {
  return min(x, number);
}

#if !defined(JUNCO_NEON)
JUNCO_INLINE F32 divide_roughly(F32 a, F32 b) { return a / b; }
#endif

/// Loads the first `count` elements of a vector, or all of them if `count` is larger.
template <typename V>
JUNCO_INLINE V load_some(const void* address, int64_t count) {
  constexpr auto size = static_cast<int64_t>(sizeof(V{}[0]));
  return count * size >= vector_bytes ? load<V>(address) : load_first<V>(address, count * size);
}

template <typename V>
JUNCO_INLINE void store_some(void* address, V value, int64_t count) {
  constexpr auto size = static_cast<int64_t>(sizeof(value[0]));
  count* size >= vector_bytes ? store(address, value) : store_first(address, value, count * size);
}

JUNCO_INLINE I32 widen_some(const void* address, int64_t count) {
  return count >= lanes ? widen(address) : widen<0>(load_first<U8>(address, count));
}

/// Half a vector of bytes as 16-bit numbers.
JUNCO_INLINE I16 widen_to_int16(const void* address) {
  // g++ 12 compiles the generic form to two conversions and an insert.
#if JUNCO_LANES == 16
  return bits<I16>(_mm512_cvtepu8_epi16(load<__m256i>(address)));
#elif JUNCO_LANES == 8
  return bits<I16>(_mm256_cvtepu8_epi16(load<__m128i>(address)));
#elif defined(JUNCO_NEON)
  return bits<I16>(vmovl_u8(load<uint8x8_t>(address)));
#else
  using Half = uint8_t __attribute__((vector_size(vector_bytes / 2)));
  return __builtin_convertvector(load<Half>(address), I16);
#endif
}

/// Calls `body(position, count)` for chunks of `Width`, then for the remainder. The compiler sees two calls, and
/// removes the tests for a short chunk from the first.
template <int Width, typename Body>
JUNCO_INLINE void for_each_chunk(int64_t size, const Body& body) {
  int64_t position = 0;
  for (; position + Width <= size; position += Width) body(position, int64_t{Width});
  if (position < size) body(position, size - position);
}

// For the lambdas that `for_each_chunk` and the like are given.
#define JUNCO_BODY __attribute__((always_inline))

/// Calls `body<I>()` for each I below `Count`.
template <int Count>
JUNCO_INLINE void repeat(const auto& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) JUNCO_BODY { (body.template operator()<I>(), ...); }
  (std::make_integer_sequence<int, Count>());
}

#if defined(JUNCO_NEON)
/// Stores adjacent vectors in pairs, which g++ 12 seldom does by itself. The kernel must not read them again.
template <typename V, int Count>
JUNCO_INLINE void store_all(void* address, const V (&values)[Count]) {
  repeat<Count / 2>([&values, &address]<int Pair>() JUNCO_BODY {  // Clang does not capture for `asm` by itself.
    asm volatile("stp %q0, %q1, [%2, %3]"
                 :
                 : "w"(values[2 * Pair]), "w"(values[2 * Pair + 1]), "r"(address), "i"(32 * Pair));
  });
  if (Count % 2 != 0) store(static_cast<V*>(address) + Count - 1, values[Count - 1]);
}
#endif

/// Sets the `size` elements at `output` to `result(position, count)`, a vector at a time. That may read its own part of
/// `output`.
template <typename V, int Batch = 4>
JUNCO_INLINE void fill_row(void* output, int64_t size, const auto& result) {
  constexpr int width = lanes_of<V>;
  auto* const to = static_cast<ElementOf<V>*>(output);
  int64_t at = 0;
#if defined(JUNCO_NEON)
  // Arm's cores look less far ahead than x86's, or not at all, so the compiler is given several chains to interleave.
  for (; at + Batch * width <= size; at += Batch * width) {
    V results[Batch];
    JUNCO_UNROLL
    for (int i = 0; i < Batch; ++i) results[i] = result(at + i * width, int64_t{width});
    store_all(to + at, results);
  }
#endif
  for (; at + width <= size; at += width) store(to + at, result(at, int64_t{width}));
  if (at < size) store_some(to + at, result(at, size - at), size - at);
}

template <typename T = std::byte>
JUNCO_INLINE T* row_of(Rows rows, int64_t row) {
  return reinterpret_cast<T*>(rows.data + row * rows.pitch);
}

/// Adds the zero point to four vectors of integers, clamps them, and packs them into one vector of 8-bit elements.
class BytePacker {
 public:
  JUNCO_INLINE explicit BytePacker(const QuantParams& quant)
      : zero_point_(splat(static_cast<int16_t>(quant.zero_point - quant.min))),
        range_(splat(static_cast<uint8_t>(quant.max - quant.min))),
        least_(splat(static_cast<uint8_t>(quant.min ^ quant.flip))) {}

  JUNCO_INLINE U8 operator()(I32 a, I32 b, I32 c, I32 d) const {
    return min(narrow(a, b, c, d, zero_point_), range_) + least_;
  }

  /// For integers in the order that `zip_in_blocks` leaves them.
  JUNCO_INLINE U8 in_blocks(I32 a, I32 b, I32 c, I32 d) const {
#if JUNCO_LANES > 4
    return min(narrow_in_blocks(a, b, c, d, zero_point_), range_) + least_;
#else
    return (*this)(a, b, c, d);
#endif
  }

 private:
  // Numbers are counted from the lower bound, so that packing clamps them to it. One addition then also flips the sign.
  I16 zero_point_;
  U8 range_, least_;
};

/// Rounds any float; NaN gives a very low integer. On x86 it and all that overflows become the lowest by themselves.
JUNCO_INLINE I32 round_bounded(F32 value) {
#if defined(__x86_64__)
  return round_to_int(min(splat(65536.0f), value));
#elif defined(JUNCO_NEON)
  return round_to_int(max_number(value, splat(-65536.0f)));
#else
  return round_to_int(min(max(value, splat(-65536.0f)), splat(65536.0f)));
#endif
}

/// Splits a vector of bytes into `Pieces`, and stores the first `count` bytes of piece `index`.
template <int Pieces>
JUNCO_INLINE void store_piece(void* address, U8 bytes, int index, int64_t count) {
  constexpr int size = vector_bytes / Pieces;
  if constexpr (Pieces == 1) {
    store_some(address, bytes, count);
  } else if (count >= size) {
    store_part<Pieces>(address, bytes, index);
  } else {
    store_first(address, part_to_front<Pieces>(bytes, index), count);
  }
}

}  // namespace
}  // namespace junco::cpu
