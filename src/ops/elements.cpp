#include "ops/elements.h"

#include <bit>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace junco {
namespace {

template <typename Visit>
void visit_elements(const TensorRef& tensor, const Visit& visit) {
  switch (tensor.dtype()) {
    case DType::float32: return visit(tensor.data<float>());
    case DType::float64: return visit(tensor.data<double>());
    case DType::int8: return visit(tensor.data<int8_t>());
    case DType::int16: return visit(tensor.data<int16_t>());
    case DType::int32: return visit(tensor.data<int32_t>());
    case DType::int64: return visit(tensor.data<int64_t>());
    case DType::boolean:  // Read as bytes, since a file may hold any byte there.
    case DType::uint8: return visit(tensor.data<uint8_t>());
    case DType::uint16: return visit(tensor.data<uint16_t>());
    case DType::uint32: return visit(tensor.data<uint32_t>());
    case DType::uint64: return visit(tensor.data<uint64_t>());
    default: require_type(false, tensor.type());
  }
}

/// Calls `visit(begin, end, channel)` for each run of elements that share a scale.
template <typename Visit>
void for_each_scale(const TensorRef& tensor, const Visit& visit) {
  const Quantization& quantization = tensor.quantization();
  if (!quantization.per_axis()) return visit(int64_t{0}, tensor.elements(), size_t{0});
  const int64_t run = tensor.shape().product(quantization.axis + 1, tensor.shape().rank());
  for (int64_t begin = 0, runs = 0, end = tensor.elements(); begin < end; begin += run, ++runs) {
    visit(begin, begin + run, runs % quantization.scales.size());
  }
}

float from_half(uint16_t half) {
  const uint32_t sign = (half & 0x8000u) << 16;
  const int32_t magnitude = half & 0x7fff;
  const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  // The exponent's bias goes from 15 to 127, and its highest value, for infinity and NaN, from 31 to 255.
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  const uint32_t is_subnormal = magnitude < 0x400 ? ~0u : 0u;
  return std::bit_cast<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

template <typename T, typename Wide>
T narrow(Wide value) {
  if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Wide>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Wide>(std::numeric_limits<T>::min())) return std::numeric_limits<T>::min();
    if (value >= static_cast<Wide>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
  }
  return static_cast<T>(value);
}

}  // namespace

bool is_real(const ElementType& type) {
  return type.is_float() || type.is_quantized() || (type.dtype == DType::int16 && type.quantization.scales.size() == 1);
}

bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }

void require_type(bool supported, const ElementType& type) {
  const char* kind = type.quantization.per_axis() ? "per-axis quantised "
                     : type.quantization.empty()  ? ""
                                                  : "quantised ";
  require_support(supported, "{}{} is not supported here", kind, type.dtype);
}

void require_same_dtype(const ElementType& a, const ElementType& b) {
  require(a.dtype == b.dtype, "it mixes {} and {}", a.dtype, b.dtype);
}

void require_rank(const Value& value, int rank, std::string_view role) {
  require(value.shape.rank() == rank, "the {} must have rank {}, but has shape {}", role, rank, value.shape);
}

void read_real(const TensorRef& tensor, std::span<float> values) {
  if (tensor.dtype() == DType::float16) {
    std::transform(tensor.data<uint16_t>(), tensor.data<uint16_t>() + values.size(), values.begin(),
                   [](uint16_t half) { return from_half(half); });
  } else if (tensor.dtype() != DType::float32) {
    visit_elements(tensor, [&](const auto* stored) {
      for_each_scale(tensor, [&](int64_t begin, int64_t end, size_t channel) {
        const float scale = tensor.quantization().scale(channel);
        const auto zero_point = static_cast<float>(tensor.quantization().zero_point(channel));
        for (int64_t i = begin; i < end; ++i) values[i] = (static_cast<float>(stored[i]) - zero_point) * scale;
      });
    });
  } else if (values.data() != tensor.data<float>()) {
    std::copy_n(tensor.data<float>(), values.size(), values.begin());
  }
}

std::span<const float> read_real(const TensorRef& tensor, Scratch& scratch) {
  const std::span<float> values = real_buffer(tensor, scratch);
  read_real(tensor, values);
  return values;
}

std::span<float> real_buffer(const TensorRef& tensor, Scratch& scratch) {
  const auto count = static_cast<size_t>(tensor.elements());
  return tensor.type().is_float() ? std::span(tensor.data<float>(), count) : scratch.take<float>(count);
}

void write_real(std::span<const float> values, const TensorRef& tensor) {
  if (tensor.type().is_float()) {
    if (values.data() != tensor.data<float>()) std::ranges::copy(values, tensor.data<float>());
    return;
  }
  const Limits limits = limits_of(tensor.dtype());
  const auto quantize = [&]<typename T>(T* stored) {
    for_each_scale(tensor, [&](int64_t begin, int64_t end, size_t channel) {
      const float inverse = 1.0f / tensor.quantization().scale(channel);
      const int32_t zero_point = tensor.quantization().zero_point(channel);
      for (int64_t i = begin; i < end; ++i)
        stored[i] = static_cast<T>(round_to(values[i] * inverse, zero_point, limits));
    });
  };
  tensor.type().is_byte() ? quantize(tensor.data<uint8_t>()) : quantize(tensor.data<int16_t>());
}

template <typename Wide>
std::span<Wide> read_stored(const TensorRef& tensor, Scratch& scratch) {
  const std::span<Wide> values = scratch.take<Wide>(tensor.elements());
  visit_elements(tensor, [&]<typename T>(const T* stored) {
    std::transform(stored, stored + values.size(), values.begin(), [](T value) { return narrow<Wide>(value); });
  });
  return values;
}

template <typename Wide>
void write_stored(std::span<Wide> values, const TensorRef& tensor) {
  if (tensor.dtype() == DType::boolean) {
    std::ranges::transform(values, tensor.data<uint8_t>(), [](Wide value) { return value != 0; });
  } else {
    visit_elements(tensor, [&]<typename T>(T* stored) {
      std::ranges::transform(values, stored, [](Wide value) { return narrow<T>(value); });
    });
  }
}

template std::span<int64_t> read_stored(const TensorRef&, Scratch&);
template std::span<double> read_stored(const TensorRef&, Scratch&);
template void write_stored(std::span<int64_t>, const TensorRef&);
template void write_stored(std::span<double>, const TensorRef&);

std::span<int64_t> read_centered(const TensorRef& tensor, Scratch& scratch) {
  const std::span<int64_t> values = read_stored<int64_t>(tensor, scratch);
  for_each_scale(tensor, [&](int64_t begin, int64_t end, size_t channel) {
    for (int64_t i = begin; i < end; ++i) values[i] -= tensor.quantization().zero_point(channel);
  });
  return values;
}

}  // namespace junco
