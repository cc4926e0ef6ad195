#pragma once

// Reference kernels are written once, for a few working types; these functions bring other types to and from them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "graph/op.h"
#include "ops/numbers.h"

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
  // A sum with 1.5 * 2^23 has no fraction, and its bits rise with it. Clamping those needs no branch, so loops
  // vectorise.
  constexpr float shifter = 12582912.0f;
  const int32_t origin = std::bit_cast<int32_t>(shifter) - zero_point;
  const int32_t bits = std::bit_cast<int32_t>(scaled + shifter) & -static_cast<int32_t>(!std::isnan(scaled));
  return std::min(std::max(bits, origin + limits.min), origin + limits.max) - origin;
}

/// The integer in an int8 or uint8 element.
constexpr int32_t byte_value(uint8_t stored, DType dtype) {
  return dtype == DType::int8 ? static_cast<int8_t>(stored) : stored;
}

/// float32, or 8- or 16-bit integers with one scale.
bool is_real(const ElementType& type);

/// Throws unless `supported`, naming the type.
void require_type(bool supported, const ElementType& type);
void require_same_dtype(const ElementType& a, const ElementType& b);
void require_rank(const Value& value, int rank, std::string_view role);

/// The real numbers that floating-point or quantised elements stand for.
std::span<const float> read_real(const TensorRef& tensor, Scratch& scratch);
void read_real(const TensorRef& tensor, std::span<float> values);

/// Where to put the results for `tensor` before `write_real`: the tensor itself if it holds float32.
std::span<float> real_buffer(const TensorRef& tensor, Scratch& scratch);
void write_real(std::span<const float> values, const TensorRef& tensor);

/// A copy of the stored numbers, whatever their quantisation.
template <typename T>
std::span<T> read_stored(const TensorRef& tensor, Scratch& scratch) {
  const std::span<T> values = scratch.take<T>(tensor.elements());
  cast_numbers(tensor.dtype(), tensor.bytes, dtype_of<T>(), values.data(), std::ssize(values));
  return values;
}

/// Stores numbers as `cast_numbers` converts them.
template <typename T>
void write_stored(std::span<T> values, const TensorRef& tensor) {
  cast_numbers(dtype_of<T>(), values.data(), tensor.dtype(), tensor.bytes, std::ssize(values));
}

/// The stored integers less their zero points.
std::span<int64_t> read_centered(const TensorRef& tensor, Scratch& scratch);

/// A constant that holds these numbers.
template <typename T>
Value constant_of(const ElementType& type, const Shape& shape, const T* numbers) {
  Value value{type, shape};
  const std::shared_ptr<std::byte> elements = allocate_bytes(value.byte_size());
  cast_numbers(dtype_of<T>(), numbers, type.dtype, elements.get(), shape.elements());
  value.constant = elements;
  return value;
}

/// A constant of any type whose bytes are all zero.
Value zeros_of(const ElementType& type, const Shape& shape);

/// Calls `visit(T{})` with the working type for numbers of `type`: float for real ones and 16-bit floats, double, or
/// the first of int32_t, int64_t and uint64_t that holds them.
template <typename Visit>
void in_working_type(const ElementType& type, const Visit& visit) {
  if (is_real(type) || is_half(type.dtype)) return visit(float{});
  if (type.dtype == DType::float64) return visit(double{});
  if (type.dtype == DType::uint64) return visit(uint64_t{});
  size_of(type.dtype) < 4 || type.dtype == DType::int32 ? visit(int32_t{}) : visit(int64_t{});
}

/// The elements in a working type: real numbers for float, else stored ones. They are copied only to convert them.
template <typename T>
std::span<const T> read_as(const TensorRef& tensor, Scratch& scratch) {
  if constexpr (std::is_same_v<T, float>) return read_real(tensor, scratch);
  if (tensor.dtype() != dtype_of<T>()) return read_stored<T>(tensor, scratch);
  return {tensor.data<T>(), static_cast<size_t>(tensor.elements())};
}

/// Calls `compute(results)`, and stores what it puts there as `read_as` would read it.
template <typename T, typename Compute>
void write_as(const TensorRef& tensor, Scratch& scratch, const Compute& compute) {
  const auto count = static_cast<size_t>(tensor.elements());
  if (tensor.dtype() == dtype_of<T>()) return compute(std::span(tensor.data<T>(), count));
  const std::span<T> results = scratch.take<T>(count);
  compute(results);
  if constexpr (std::is_same_v<T, float>) {
    write_real(results, tensor);
  } else {
    write_stored(results, tensor);
  }
}

}  // namespace junco
