#pragma once

// Unary and binary elementwise kernels. They can run in place if input and output elements have the same size.

#include "backends/cpu/simd/math.h"

namespace junco::cpu {
namespace {

template <UnaryKind Kind>
JUNCO_INLINE F32 apply_function(F32 x) {
  switch (Kind) {
    case UnaryKind::abs: return abs(x);
    case UnaryKind::ceil: return -floor(-x);
    case UnaryKind::cos: return sine(x, 0.5);
    case UnaryKind::elu: return x < 0.0f ? expm1(x) : x;
    case UnaryKind::exp: return exp(x);
    case UnaryKind::floor: return floor(x);
    case UnaryKind::gelu: return gelu(x);
    // (1 + tanh(u)) / 2 is logistic(2u).
    case UnaryKind::gelu_tanh: return x * logistic(x * fma(x * x, splat(0.0713548163f), splat(1.59576912f)));
    case UnaryKind::log: return log(x);
    case UnaryKind::negate: return -x;
    case UnaryKind::round: return round(x);
    case UnaryKind::rsqrt: return 1.0f / sqrt(x);
    case UnaryKind::sign: return abs(x) > 0.0f ? with_sign_of(x, splat(1.0f)) : x;
    case UnaryKind::sin: return sine(x, 0);
    case UnaryKind::sqrt: return sqrt(x);
    case UnaryKind::square: return x * x;
    default: return tanh(x);
  }
}

/// The common activations serve float16 too.
template <UnaryKind Kind, typename V>
JUNCO_INLINE V apply(V x, V alpha, V beta) {
  if constexpr (Kind == UnaryKind::clamp) {
    return clamp(x, alpha, beta);
  } else if constexpr (Kind == UnaryKind::hard_swish) {
    return x * clamp(fma(x, splat_as<V>(1.0f / 6), splat_as<V>(0.5f)), V{}, splat_as<V>(1));
  } else if constexpr (Kind == UnaryKind::leaky_relu) {
    return scale_negative(x, alpha);
  } else if constexpr (Kind == UnaryKind::logistic) {
    return logistic(x);
  } else if constexpr (Kind == UnaryKind::silu) {
    return silu(x);
  } else {
    return apply_function<Kind>(x);
  }
}

template <UnaryKind Kind, typename V>
void unary(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  const V alpha = splat_as<V>(parameters.alpha);
  const V beta = splat_as<V>(parameters.beta);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const auto* from = row_of<ElementOf<V>>(input, row);
    fill_row<V>(row_of(output, row), extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      return apply<Kind>(load_some<V>(from + at, count), alpha, beta);
    });
  }
}

template <typename V, UnaryKind... Kinds>
UnaryKernel find_unary(UnaryKind kind) {
  UnaryKernel found = nullptr;
  ((found = kind == Kinds ? unary<Kinds, V> : found), ...);
  return found;
}

#if !defined(JUNCO_FLOAT16_KERNELS)
inline UnaryKernel unary_kernel(UnaryKind kind) {
  using K = UnaryKind;
  return find_unary<F32, K::abs, K::ceil, K::clamp, K::cos, K::elu, K::exp, K::floor, K::gelu, K::gelu_tanh,
                    K::hard_swish, K::leaky_relu, K::log, K::logistic, K::negate, K::round, K::rsqrt, K::sign, K::silu,
                    K::sin, K::sqrt, K::square, K::tanh>(kind);
}
#endif

template <BinaryKind Kind, typename V>
JUNCO_INLINE V combine(V a, V b) {
  switch (Kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::maximum: return max(b, a);
    case BinaryKind::minimum: return min(b, a);
    case BinaryKind::prelu: return scale_negative(a, b);
    default: return (a - b) * (a - b);
  }
}

template <BinaryKind Kind, typename V>
void binary_floats(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  using Element = ElementOf<V>;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const Element* left = row_of<Element>(a.rows, row);
    const Element* right = row_of<Element>(b.rows, row);
    const auto sweep = [&](const auto& pair) JUNCO_BODY {
      fill_row<V>(row_of(output, row), extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
        return pair([&](const Element* from) JUNCO_BODY { return load_some<V>(from + at, count); });
      });
    };
    if (a.per_row) {
      sweep([&, same = splat(*left)](const auto& read) JUNCO_BODY { return combine<Kind>(same, read(right)); });
    } else if (b.per_row) {
      sweep([&, same = splat(*right)](const auto& read) JUNCO_BODY { return combine<Kind>(read(left), same); });
    } else {
      sweep([&](const auto& read) JUNCO_BODY { return combine<Kind>(read(left), read(right)); });
    }
  }
}

/// Bytes to real numbers, in the order that `BytePacker::in_blocks` undoes.
class Dequantizer {
 public:
  JUNCO_INLINE explicit Dequantizer(const QuantParams& quant)
      : origin_(splat(0x1p23f + static_cast<float>(quant.zero_point))),
        scale_(splat(quant.scale)),
        flip_(splat(quant.flip)) {}

  JUNCO_INLINE void operator()(U8 stored, F32 (&reals)[4]) const {
    const U8 bytes = stored ^ flip_;
    // Under these high bits, a number n becomes the float 2^23 + n.
#if defined(JUNCO_NEON)  // The Cortex-A72 widens three times as fast as it zips.
    const U32 exponent = bits<U32>(splat(0x1p23f));
    const uint16x8_t halves[] = {vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes)};
    JUNCO_UNROLL
    for (ptrdiff_t i = 0; i < 2; ++i) {
      reals[2 * i] = (bits<F32>(vaddw_u16(exponent, vget_low_u16(halves[i]))) - origin_) * scale_;
      reals[2 * i + 1] = (bits<F32>(vaddw_high_u16(exponent, halves[i])) - origin_) * scale_;
    }
#else
    const I16 halves[] = {bits<I16>(zip_in_blocks<false>(bytes, U8{})), bits<I16>(zip_in_blocks<true>(bytes, U8{}))};
    const I16 exponent = splat(int16_t{0x4b00});
    JUNCO_UNROLL
    for (ptrdiff_t i = 0; i < 2; ++i) {
      reals[2 * i] = (bits<F32>(zip_in_blocks<false>(halves[i], exponent)) - origin_) * scale_;
      reals[2 * i + 1] = (bits<F32>(zip_in_blocks<true>(halves[i], exponent)) - origin_) * scale_;
    }
#endif
  }

  JUNCO_INLINE F32 operator()(uint8_t stored) const {
    return (bits<F32>(splat(0x4b000000 | (stored ^ flip_[0]))) - origin_) * scale_;
  }

 private:
  F32 origin_;
  F32 scale_;
  U8 flip_;
};

/// The same float operations as the reference's, in the same order, so the results are the same.
template <BinaryKind Kind>
void binary_bytes(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& quant) {
  const Dequantizer read_left(a.quant);
  const Dequantizer read_right(b.quant);
  const BytePacker writer(quant);
  const F32 inverse = splat(quant.scale);
  const bool left_per_row = a.per_row;
  const bool right_per_row = b.per_row;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* left = row_of<uint8_t>(a.rows, row);
    const uint8_t* right = row_of<uint8_t>(b.rows, row);
    std::byte* to = row_of(output, row);
    // At most one operand is broadcast along the row.
    const F32 same = left_per_row ? read_left(*left) : read_right(*right);
    const auto result = [&](int64_t at, int64_t count, bool reads_left, bool reads_right) JUNCO_BODY {
      F32 x[] = {same, same, same, same};
      F32 y[] = {same, same, same, same};
      if (reads_left) read_left(load_some<U8>(left + at, count), x);
      if (reads_right) read_right(load_some<U8>(right + at, count), y);
      const auto part = [&](int i) JUNCO_BODY { return round_bounded(combine<Kind>(x[i], y[i]) * inverse); };
      return writer.in_blocks(part(0), part(1), part(2), part(3));
    };
    int64_t at = 0;
#if defined(JUNCO_NEON)  // Without branches, the compiler can interleave the two operands for an in-order core.
    for (; !left_per_row && !right_per_row && at + vector_bytes <= extent.columns; at += vector_bytes)
      store(to + at, result(at, vector_bytes, true, true));
#endif
    for (; at < extent.columns; at += vector_bytes)
      store_some(to + at, result(at, extent.columns - at, !left_per_row, !right_per_row), extent.columns - at);
  }
}

template <typename V, BinaryKind... Kinds>
BinaryKernel find_float_binary(BinaryKind kind) {
  BinaryKernel found = nullptr;
  ((found = kind == Kinds ? binary_floats<Kinds, V> : found), ...);
  return found;
}

template <BinaryKind... Kinds>
BinaryKernel find_binary(BinaryKind kind, bool bytes) {
  BinaryKernel found = nullptr;
  ((found = kind == Kinds ? binary_bytes<Kinds> : found), ...);
  return bytes ? found : find_float_binary<F32, Kinds...>(kind);
}

inline BinaryKernel binary_kernel(BinaryKind kind, bool bytes) {
  using K = BinaryKind;
  return find_binary<K::add, K::subtract, K::multiply, K::divide, K::maximum, K::minimum, K::prelu,
                     K::squared_difference>(kind, bytes);
}

/// Writes `size` bytes from `integers(position, count)`, which gives up to `lanes` at a time.
template <typename Integers>
JUNCO_INLINE void fill_bytes(std::byte* to, int64_t size, const BytePacker& writer, const Integers& integers) {
  fill_row<U8, 2>(to, size, [&](int64_t at, int64_t count) JUNCO_BODY {
    const auto part = [&](int64_t first)
                          JUNCO_BODY { return first < count ? integers(at + first, count - first) : I32{}; };
    return writer(part(0), part(lanes), part(2 * lanes), part(3 * lanes));
  });
}

inline void quantize(Rows input, Rows output, Extent extent, const QuantParams& quant) {
  const BytePacker writer(quant);
  const F32 inverse = splat(quant.scale);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    fill_bytes(row_of(output, row), extent.columns, writer, [&](int64_t at, int64_t count) JUNCO_BODY {
      return round_bounded(load_some<F32>(from + at, count) * inverse);
    });
  }
}

inline void dequantize(Rows input, Rows output, Extent extent, const QuantParams& shared) {
  const QuantParams quant = shared;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    fill_row<F32>(row_of(output, row), extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      return to_float((widen_some(from + at, count) ^ quant.flip) - quant.zero_point) * quant.scale;
    });
  }
}

}  // namespace
}  // namespace junco::cpu
