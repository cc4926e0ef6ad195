#pragma once

// The vector types of a translation unit, and the operations that the compiler's vector extensions give on any
// instruction set. The instruction set's header defines JUNCO_LANES, the number of 32-bit lanes.

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#define JUNCO_INLINE [[gnu::always_inline]] inline

// g++ keeps a tile in registers only if every loop over it is unrolled.
#define JUNCO_UNROLL _Pragma("GCC unroll 32")

namespace junco::cpu {
namespace {

constexpr int lanes = JUNCO_LANES;
constexpr int vector_bytes = 4 * lanes;

using F32 = float __attribute__((vector_size(vector_bytes)));
using I32 = int32_t __attribute__((vector_size(vector_bytes)));
using U32 = uint32_t __attribute__((vector_size(vector_bytes)));
using I16 = int16_t __attribute__((vector_size(vector_bytes)));
using U16 = uint16_t __attribute__((vector_size(vector_bytes)));
using U8 = uint8_t __attribute__((vector_size(vector_bytes)));

template <typename V>
using ElementOf = std::remove_cvref_t<decltype(V{}[0])>;

template <typename V>
constexpr int lanes_of = sizeof(V) / sizeof(ElementOf<V>);

template <typename To, typename From>
JUNCO_INLINE To bits(From value) {
  return __builtin_bit_cast(To, value);
}

/// Hides an address or an index from the compiler. Otherwise g++ 12 works out all that it can from one before a loop,
/// and then spills the results.
JUNCO_INLINE void opaque(auto& value) { asm("" : "+r"(value)); }

JUNCO_INLINE void prefetch_to_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

/// A vector as the x86 intrinsics' integer type, `__m128i`, `__m256i` or `__m512i`.
using Raw = long long __attribute__((vector_size(vector_bytes)));
JUNCO_INLINE Raw raw(auto value) { return bits<Raw>(value); }

template <typename V>
JUNCO_INLINE V load(const void* address) {
  V value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

/// Loads a vector that several instructions use. On x86, g++ 12 would otherwise have each of them load it again.
template <typename V>
JUNCO_INLINE V load_once(const void* address) {
  V value = load<V>(address);
#if defined(__AVX2__)
  asm("" : "+v"(value));
#endif
  return value;
}

template <typename V>
JUNCO_INLINE void store(void* address, V value) {
  __builtin_memcpy(address, &value, sizeof value);
}

/// Subtracting zero, unlike adding it, changes no float, so it compiles to nothing.
JUNCO_INLINE F32 splat(float value) { return value - F32{}; }
JUNCO_INLINE I32 splat(int32_t value) { return value - I32{}; }
JUNCO_INLINE I16 splat(int16_t value) { return value - I16{}; }
JUNCO_INLINE U8 splat(uint8_t value) { return value - U8{}; }

#if defined(JUNCO_FLOAT16_KERNELS)
using F16 = float16x8_t;
JUNCO_INLINE F16 splat(float16_t value) { return vdupq_n_f16(value); }
#else
using F16 = void;
#endif

/// For code that serves both float32 and float16.
template <typename V>
JUNCO_INLINE V splat_as(float value) {
  return splat(static_cast<ElementOf<V>>(value));
}

/// As on x86, a NaN on either side gives `b`.
template <typename V>
JUNCO_INLINE constexpr V min(V a, V b) {
  return a < b ? a : b;
}

template <typename V>
JUNCO_INLINE constexpr V max(V a, V b) {
  return a > b ? a : b;
}

JUNCO_INLINE F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }

/// Sums that wrap, as the reference's do.
JUNCO_INLINE I32 wrapping_add(I32 a, I32 b) { return bits<I32>(bits<U32>(a) + bits<U32>(b)); }

/// Copies `size` bytes, at most `2 * Most`, with two moves that may overlap.
template <int Most>
JUNCO_INLINE void copy_short(void* to, const void* from, int64_t size) {
  if constexpr (Most == 1) {
    if (size > 0) __builtin_memcpy(to, from, 1);
  } else if (size >= Most) {
    __builtin_memcpy(to, from, Most);
    __builtin_memcpy(static_cast<char*>(to) + size - Most, static_cast<const char*>(from) + size - Most, Most);
  } else {
    copy_short<Most / 2>(to, from, size);
  }
}

template <bool High, typename V, size_t... I>
JUNCO_INLINE V zip(V a, V b, std::index_sequence<I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (I / 2 + (High ? sizeof...(I) / 2 : 0) + I % 2 * sizeof...(I))...);
}

/// Elements from the low, or high, halves of `a` and `b` in turn.
template <bool High, typename V>
JUNCO_INLINE V zip(V a, V b) {
  return zip<High>(a, b, std::make_index_sequence<sizeof(V) / sizeof(a[0])>());
}

template <bool High, typename V, size_t... I>
JUNCO_INLINE V zip_in_blocks(V a, V b, std::index_sequence<I...> /*lanes*/) {
  constexpr size_t block = 16 / sizeof(a[0]);
  return __builtin_shufflevector(a, b,
                                 (I - I % block + I % block / 2 + (High ? block / 2 : 0) + I % 2 * sizeof...(I))...);
}

/// `zip` within each block of 128 bits, which is one instruction on x86 at any width.
template <bool High, typename V>
JUNCO_INLINE V zip_in_blocks(V a, V b) {
  return zip_in_blocks<High>(a, b, std::make_index_sequence<sizeof(V) / sizeof(a[0])>());
}

template <size_t Distance, typename V, size_t... I>
JUNCO_INLINE V exchange(V value, std::index_sequence<I...> /*lanes*/) {
  return __builtin_shufflevector(value, value, (I ^ Distance)...);
}

/// Combines all 32-bit lanes, and leaves the result in each.
template <size_t Distance = lanes / 2, typename V, typename Combine>
JUNCO_INLINE V reduce_lanes(V value, const Combine& combine) {
  value = combine(value, exchange<Distance>(value, std::make_index_sequence<lanes>()));
  if constexpr (Distance > 1) {
    return reduce_lanes<Distance / 2>(value, combine);
  } else {
    return value;
  }
}

template <size_t... I>
constexpr I32 count_up(std::index_sequence<I...> /*lanes*/) {
  return I32{I...};
}

constexpr I32 lane_numbers = count_up(std::make_index_sequence<lanes>());

}  // namespace
}  // namespace junco::cpu
