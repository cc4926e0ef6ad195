#include "ops/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace junco {
namespace {

float from_float16(uint16_t half) {
  const uint32_t sign = (half & 0x8000u) << 16;
  const int32_t magnitude = half & 0x7fff;
  const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  // The exponent's bias goes from 15 to 127, and its highest value, for infinity and NaN, from 31 to 255.
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  const uint32_t is_subnormal = magnitude < 0x400 ? ~0u : 0u;
  return std::bit_cast<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

constexpr int32_t infinity_bits = 0x7f800000;

/// `bits` without the lowest `count`, to the nearest, ties to even.
constexpr uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t to_float16(float value) {
  const int32_t magnitude = std::bit_cast<int32_t>(value) & INT32_MAX;
  // Next to 0.5, a float's last place is that of a subnormal float16, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
  const int32_t normal = std::min(static_cast<int32_t>(round_off(magnitude, 13)) - ((127 - 15) << 10), 0x7c00);
  const uint32_t is_subnormal = magnitude < (127 - 14) << 23 ? ~0u : 0u;
  const uint32_t nan = magnitude > infinity_bits ? 0x200 : 0;
  return (std::bit_cast<uint32_t>(value) >> 16 & 0x8000) | (subnormal & is_subnormal) | (normal & ~is_subnormal) | nan;
}

float from_bfloat16(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::bit_cast<int32_t>(value) & INT32_MAX) > infinity_bits ? bits >> 16 | 0x40 : round_off(bits, 16);
}

template <typename To, typename From>
To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Numbers = std::numeric_limits<To>;
    if (!(value < static_cast<From>(Numbers::max()))) return Numbers::max();
    return static_cast<To>(std::max(value, static_cast<From>(Numbers::min())));
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `visit(T{})` for a number's type, with `Bool` for bool.
template <typename Bool, typename Visit>
void with_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::int8: return visit(int8_t{});
    case DType::int16: return visit(int16_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::uint8: return visit(uint8_t{});
    case DType::uint16: return visit(uint16_t{});
    case DType::uint32: return visit(uint32_t{});
    case DType::uint64: return visit(uint64_t{});
    default: return visit(Bool{});
  }
}

template <auto Function, typename From, typename To>
void map(const From* source, To* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) target[i] = Function(source[i]);
}

void cast_machine_numbers(DType from, const void* source, DType to, void* target, int64_t count) {
  // Booleans are read as bytes, since a file may hold any byte there.
  with_type<uint8_t>(from, [&]<typename From>(From) {
    with_type<bool>(to, [&]<typename To>(To) {
      map<cast<To, From>>(static_cast<const From*>(source), static_cast<To*>(target), count);
    });
  });
}

void to_floats(DType from, const void* source, float* floats, int64_t count) {
  if (from == DType::float16) return map<from_float16>(static_cast<const uint16_t*>(source), floats, count);
  if (from == DType::bfloat16) return map<from_bfloat16>(static_cast<const uint16_t*>(source), floats, count);
  cast_machine_numbers(from, source, DType::float32, floats, count);
}

void from_floats(const float* floats, DType to, void* target, int64_t count) {
  if (to == DType::float16) return map<to_float16>(floats, static_cast<uint16_t*>(target), count);
  if (to == DType::bfloat16) return map<to_bfloat16>(floats, static_cast<uint16_t*>(target), count);
  cast_machine_numbers(DType::float32, floats, to, target, count);
}

}  // namespace

void cast_numbers(DType from, const void* source, DType to, void* target, int64_t count) {
  if (to == DType::float32) return to_floats(from, source, static_cast<float*>(target), count);
  if (from == DType::float32) return from_floats(static_cast<const float*>(source), to, target, count);
  if (!is_half(from) && !is_half(to)) return cast_machine_numbers(from, source, to, target, count);
  std::array<float, 256> floats{};
  for (int64_t first = 0; first < count; first += std::ssize(floats)) {
    const int64_t size = std::min<int64_t>(std::ssize(floats), count - first);
    to_floats(from, static_cast<const std::byte*>(source) + first * size_of(from), floats.data(), size);
    from_floats(floats.data(), to, static_cast<std::byte*>(target) + first * size_of(to), size);
  }
}

}  // namespace junco
