#pragma once

// Unary and binary elementwise kernels. They can run in place if input and output elements have the same size.

#include "backends/cpu/simd/math.h"

namespace junco::cpu {
namespace {

template <UnaryKind Kind>
JUNCO_INLINE F32 apply(F32 x, F32 alpha, F32 beta) {
  switch (Kind) {
    case UnaryKind::abs: return abs(x);
    case UnaryKind::ceil: return -floor(-x);
    case UnaryKind::clamp: return clamp(x, alpha, beta);
    case UnaryKind::cos: return sine(x, 0.5);
    case UnaryKind::elu: return x < 0.0f ? expm1(x) : x;
    case UnaryKind::exp: return exp(x);
    case UnaryKind::floor: return floor(x);
    case UnaryKind::gelu: return gelu(x);
    // (1 + tanh(u)) / 2 is logistic(2u).
    case UnaryKind::gelu_tanh: return x * logistic(x * fma(x * x, splat(0.0713548163f), splat(1.59576912f)));
    case UnaryKind::hard_swish: return x * clamp(fma(x, splat(1.0f / 6), splat(0.5f)), F32{}, splat(1.0f));
    case UnaryKind::leaky_relu: return x < 0.0f ? x * alpha : x;
    case UnaryKind::log: return log(x);
    case UnaryKind::logistic: return logistic(x);
    case UnaryKind::negate: return -x;
    case UnaryKind::round: return round(x);
    case UnaryKind::rsqrt: return 1.0f / sqrt(x);
    case UnaryKind::sign: return abs(x) > 0.0f ? with_sign_of(x, splat(1.0f)) : x;
    case UnaryKind::silu: return silu(x);
    case UnaryKind::sin: return sine(x, 0);
    case UnaryKind::sqrt: return sqrt(x);
    case UnaryKind::square: return x * x;
    default: return tanh(x);
  }
}

template <UnaryKind Kind>
void unary(Rows input, Rows output, Extent extent, UnaryParameters parameters) {
  const F32 alpha = splat(parameters.alpha);
  const F32 beta = splat(parameters.beta);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    auto* to = row_of<float>(output, row);
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      store_some(to + at, apply<Kind>(load_some<F32>(from + at, count), alpha, beta), count);
    });
  }
}

template <UnaryKind... Kinds>
UnaryKernel find_unary(UnaryKind kind) {
  UnaryKernel found = nullptr;
  ((found = kind == Kinds ? unary<Kinds> : found), ...);
  return found;
}

inline UnaryKernel unary_kernel(UnaryKind kind) {
  using K = UnaryKind;
  return find_unary<K::abs, K::ceil, K::clamp, K::cos, K::elu, K::exp, K::floor, K::gelu, K::gelu_tanh, K::hard_swish,
                    K::leaky_relu, K::log, K::logistic, K::negate, K::round, K::rsqrt, K::sign, K::silu, K::sin,
                    K::sqrt, K::square, K::tanh>(kind);
}

template <BinaryKind Kind>
JUNCO_INLINE F32 combine(F32 a, F32 b) {
  switch (Kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::maximum: return max(b, a);
    case BinaryKind::minimum: return min(b, a);
    case BinaryKind::prelu: return a < 0.0f ? a * b : a;
    default: return (a - b) * (a - b);
  }
}

template <BinaryKind Kind>
void binary_floats(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* left = row_of<float>(a.rows, row);
    const float* right = row_of<float>(b.rows, row);
    auto* to = row_of<float>(output, row);
    const auto sweep = [&](const auto& pair) JUNCO_BODY {
      for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
        store_some(to + at, pair([&](const float* from) JUNCO_BODY { return load_some<F32>(from + at, count); }),
                   count);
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
    const I16 halves[] = {bits<I16>(zip_in_blocks<false>(bytes, U8{})), bits<I16>(zip_in_blocks<true>(bytes, U8{}))};
    // Under these high bits, a number n becomes the float 2^23 + n.
    const I16 exponent = splat(int16_t{0x4b00});
    JUNCO_UNROLL
    for (ptrdiff_t i = 0; i < 2; ++i) {
      reals[2 * i] = (bits<F32>(zip_in_blocks<false>(halves[i], exponent)) - origin_) * scale_;
      reals[2 * i + 1] = (bits<F32>(zip_in_blocks<true>(halves[i], exponent)) - origin_) * scale_;
    }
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
    for (int64_t at = 0; at < extent.columns; at += vector_bytes) {
      const int64_t count = extent.columns - at;
      F32 x[] = {same, same, same, same};
      F32 y[] = {same, same, same, same};
      if (!left_per_row) read_left(load_some<U8>(left + at, count), x);
      if (!right_per_row) read_right(load_some<U8>(right + at, count), y);
      const auto part = [&](int i) JUNCO_BODY { return round_bounded(combine<Kind>(x[i], y[i]) * inverse); };
      store_some(to + at, writer.in_blocks(part(0), part(1), part(2), part(3)), count);
    }
  }
}

template <BinaryKind... Kinds>
BinaryKernel find_binary(BinaryKind kind, bool bytes) {
  BinaryKernel found = nullptr;
  ((found = kind != Kinds ? found : bytes ? binary_bytes<Kinds> : binary_floats<Kinds>), ...);
  return found;
}

inline BinaryKernel binary_kernel(BinaryKind kind, bool bytes) {
  using K = BinaryKind;
  return find_binary<K::add, K::subtract, K::multiply, K::divide, K::maximum, K::minimum, K::prelu,
                     K::squared_difference>(kind, bytes);
}

inline void lookup(Rows input, Rows output, Extent extent, const uint8_t* entries) {
  const ByteTable table(entries);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    std::byte* to = row_of(output, row);
    for_each_chunk<vector_bytes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      store_some(to + at, table(load_some<U8>(from + at, count)), count);
    });
  }
}

/// Writes `count` bytes, at most a vector's, from `integers(position, count)`, which gives up to `lanes` at a time.
template <typename Integers>
JUNCO_INLINE void write_bytes(std::byte* to, int64_t at, int64_t count, const BytePacker& writer,
                              const Integers& integers) {
  const auto part = [&](int64_t first)
                        JUNCO_BODY { return first < count ? integers(at + first, count - first) : I32{}; };
  store_some(to + at, writer(part(0), part(lanes), part(2 * lanes), part(3 * lanes)), count);
}

inline void quantize(Rows input, Rows output, Extent extent, const QuantParams& quant) {
  const BytePacker writer(quant);
  const F32 inverse = splat(quant.scale);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    for_each_chunk<vector_bytes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      write_bytes(row_of(output, row), at, count, writer, [&](int64_t first, int64_t left) JUNCO_BODY {
        return round_bounded(load_some<F32>(from + first, left) * inverse);
      });
    });
  }
}

inline void dequantize(Rows input, Rows output, Extent extent, const QuantParams& shared) {
  const QuantParams quant = shared;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    auto* to = row_of<float>(output, row);
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      store_some(to + at, to_float((widen_some(from + at, count) ^ quant.flip) - quant.zero_point) * quant.scale,
                 count);
    });
  }
}

}  // namespace
}  // namespace junco::cpu
