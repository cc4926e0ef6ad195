#pragma once

// Reference kernels are written once, for float or int64 elements; these functions bring other types to and from them.

#include <algorithm>
#include <cstdint>
#include <span>

#include "graph/op.h"

namespace junco {

struct Limits {
  int32_t min = 0;
  int32_t max = 0;

  friend bool operator==(const Limits&, const Limits&) = default;
};

/// The range of an 8- or 16-bit integer type.
constexpr Limits limits_of(DType dtype) {
  if (dtype == DType::int16) return {INT16_MIN, INT16_MAX};
  return dtype == DType::int8 ? Limits{INT8_MIN, INT8_MAX} : Limits{0, UINT8_MAX};
}

/// `scaled` rounded to the nearest integer, ties to even, plus the zero point, within `limits`. NaN gives the lowest.
inline int32_t round_to(float scaled, int32_t zero_point, Limits limits) {
  const float bounded = std::min(std::max(-65536.0f, scaled), 65536.0f);
  constexpr float shifter = 12582912.0f;  // 1.5 * 2^23: a sum with it has no fraction.
  return std::clamp(static_cast<int32_t>((bounded + shifter) - shifter) + zero_point, limits.min, limits.max);
}

/// The integer in an int8 or uint8 element.
constexpr int32_t byte_value(uint8_t stored, DType dtype) {
  return dtype == DType::int8 ? static_cast<int8_t>(stored) : stored;
}

/// float32, or 8- or 16-bit integers with one scale.
bool is_real(const ElementType& type);
bool is_integer(DType dtype);

/// Throws unless `supported`, naming the type.
void require_type(bool supported, const ElementType& type);
void require_same_dtype(const ElementType& a, const ElementType& b);
void require_rank(const Value& value, int rank, std::string_view role);

/// The real numbers that float32, float16 or quantised elements stand for.
std::span<const float> read_real(const TensorRef& tensor, Scratch& scratch);
void read_real(const TensorRef& tensor, std::span<float> values);

/// Where to put the results for `tensor` before `write_real`: the tensor itself if it holds float32.
std::span<float> real_buffer(const TensorRef& tensor, Scratch& scratch);
void write_real(std::span<const float> values, const TensorRef& tensor);

/// The stored numbers, whatever their quantisation, as int64_t or double.
template <typename Wide>
std::span<Wide> read_stored(const TensorRef& tensor, Scratch& scratch);

/// Stores numbers. Integers wrap; doubles lose their fraction and saturate.
template <typename Wide>
void write_stored(std::span<Wide> values, const TensorRef& tensor);

/// The stored integers less their zero points.
std::span<int64_t> read_centered(const TensorRef& tensor, Scratch& scratch);

}  // namespace junco
