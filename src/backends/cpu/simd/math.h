#pragma once

// Elementary functions, each within a few units in the last place unless it says otherwise.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

constexpr float infinity = __builtin_inff();
constexpr float log2_e = 1.44269504f;

JUNCO_INLINE F32 abs(F32 x) { return bits<F32>(bits<I32>(x) & INT32_MAX); }

JUNCO_INLINE F32 with_sign_of(F32 sign, F32 magnitude) {
  return bits<F32>(bits<I32>(magnitude) | (bits<I32>(sign) & INT32_MIN));
}

/// NaN stays NaN.
template <typename V>
JUNCO_INLINE V clamp(V x, V low, V high) {
  return at_most(at_least(x, low), high);
}

/// PReLU.
JUNCO_INLINE F32 scale_negative(F32 x, F32 slope) { return x < 0.0f ? x * slope : x; }

/// To the nearest whole number, ties to even. Floats from 2^23 on are whole.
JUNCO_INLINE F32 round(F32 x) { return abs(x) < 0x1p23f ? with_sign_of(x, (abs(x) + 0x1p23f) - 0x1p23f) : x; }

JUNCO_INLINE F32 floor(F32 x) {
  const F32 nearest = round(x);
  return nearest > x ? nearest - 1.0f : nearest;
}

/// Horner's rule, from the highest coefficient down.
template <typename... Rest>
JUNCO_INLINE F32 polynomial(F32 x, float highest, Rest... rest) {
  F32 sum = splat(highest);
  ((sum = fma(sum, x, splat(rest))), ...);
  return sum;
}

// Adding 1.5 * 2^23 rounds a float to an integer n. The 127 makes its low bits the exponent field of 2^n.
constexpr float exponent_shifter = 12582912.0f + 127;

/// exp(x) = power * (1 + excess), for x from -87 to 88.
struct Exponential {
  F32 power;
  F32 excess;
};

JUNCO_INLINE Exponential split_exp(F32 x) {
  const F32 shifter = splat(exponent_shifter);
  const F32 shifted = fma(x, splat(log2_e), shifter);
  const F32 n = shifted - shifter;
  // ln 2 in two parts, the first so short that its product with n is exact.
  const F32 r = fma(n, splat(-1.42860677e-6f), fma(n, splat(-0.693145752f), x));
  // Fitted to (exp(r) - 1 - r) / r^2 over |r| <= ln(2) / 2.
  const F32 tail = polynomial(r, 0.00831248042f, 0.0418905562f, 0.166671163f, 0.499992288f);
  return {bits<F32>(bits<U32>(shifted) << 23), fma(tail * r, r, r)};
}

/// 2^x for |x| <= 1/2.
JUNCO_INLINE F32 exp2_of_fraction(F32 x) {
  return polynomial(x, 0.00132647259f, 0.00967151341f, 0.0555073375f, 0.240222421f, 0.693146978f, 1.0f);
}

/// 2^x for x from -127 to 128. Those two may give zero and infinity.
JUNCO_INLINE F32 bounded_exp2(F32 x) {
#if JUNCO_LANES == 16
  // These two instructions split x at the integer below it, and take any x.
  const F32 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  return _mm512_scalef_ps(
      polynomial(fraction, 0.00186713218f, 0.0090170257f, 0.0557999166f, 0.240164449f, 0.693151312f, 1.0f), x);
#else
  const F32 shifted = x + exponent_shifter;
  return exp2_of_fraction(x - (shifted - exponent_shifter)) * bits<F32>(bits<U32>(shifted) << 23);
#endif
}

/// 2^x, which is cheaper than exp(x). Callers scale their argument, and the rounding of that product costs a relative
/// error of about |x| * 4e-8: nothing where large |x| makes the result vanish.
JUNCO_INLINE F32 exp2(F32 x) { return bounded_exp2(lanes == 16 ? x : clamp(x, splat(-127.0f), splat(128.0f))); }

JUNCO_INLINE F32 exp(F32 x) {
  // Near the top, 2^n itself would overflow before the result does.
  const I32 large = x > 64.0f;
  const Exponential e = split_exp(large ? min(x, splat(100.0f)) - 32.0f : x);
  return x < -87.0f ? F32{} : fma(e.power, e.excess, e.power) * (large ? splat(7.8962960e13f) : splat(1.0f));
}

JUNCO_INLINE F32 expm1(F32 x) {
  const Exponential e = split_exp(clamp(x, splat(-87.0f), splat(88.0f)));
  return fma(e.power, e.excess, e.power - 1.0f);
}

/// 1 + exp(-x).
JUNCO_INLINE F32 logistic_denominator(F32 x) {
#if JUNCO_LANES == 16
  return 1.0f + exp2(x * -log2_e);
#else
  // This is `exp2` with the product before it and the sum after it fused in.
  const F32 bounded = clamp(x, splat(-88.7f), splat(88.0f));
  const F32 shifted = fma(bounded, splat(-log2_e), splat(exponent_shifter));
  const F32 fraction = fma(bounded, splat(-log2_e), exponent_shifter - shifted);
  return fma(exp2_of_fraction(fraction), bits<F32>(bits<U32>(shifted) << 23), splat(1.0f));
#endif
}

#if defined(JUNCO_FLOAT16_KERNELS)
/// The same within about 0.2%. It is infinite below -10.7.
JUNCO_INLINE F16 logistic_denominator(F16 x) {
  const auto half = [](float value) JUNCO_BODY { return splat_as<F16>(value); };
  const F16 shifter = half(1536 + 15);
  const F16 bounded = clamp(x, half(-11), half(10.4f));
  const F16 shifted = fma(bounded, half(-log2_e), shifter);
  const F16 fraction = fma(bounded, half(-log2_e), shifter - shifted);
  const F16 power = fma(fma(fma(half(0.0555f), fraction, half(0.2422f)), fraction, half(0.6934f)), fraction, half(1));
  return fma(power, bits<F16>(bits<U16>(shifted) << 10), half(1));
}
#endif

template <typename V>
JUNCO_INLINE V logistic(V x) {
  return divide_roughly(splat_as<V>(1), logistic_denominator(x));
}

template <typename V>
JUNCO_INLINE V silu(V x) {
  return divide_roughly(x, logistic_denominator(x));
}

JUNCO_INLINE F32 tanh(F32 x) {
  const F32 e = expm1(at_most(2.0f * abs(x), splat(20.0f)));
  return with_sign_of(x, divide_roughly(e, e + 2.0f));
}

/// x times the normal distribution function of x, within 3e-7 absolutely or relatively.
JUNCO_INLINE F32 gelu(F32 x) {
  // The polynomial is fitted to the base-2 logarithm of the distribution's tail, which is 2^-127 at this bound. It has
  // an odd and an even part, since a core can overlap only a few chains as long as the whole.
  const F32 size = min_number(abs(x), splat(12.98f));
  const F32 square = size * size;
  const F32 exponent = fma(polynomial(square, -0.00068933976f, -0.0530276573f, -1.15112184f), size,
                           polynomial(square, 2.38614349e-5f, 0.00782349881f, -0.459041522f, -1.0f));
  return fma(-size, bounded_exp2(exponent), at_least(x, F32{}));
}

JUNCO_INLINE F32 log(F32 x) {
  // x = m * 2^e with m between the roots of a half and of two, and log(m) = 2 atanh((m - 1) / (m + 1)).
  const I32 e = ((bits<I32>(x) & INT32_MAX) - bits<int32_t>(0.70710678f)) >> 23;
  const F32 m = bits<F32>(bits<U32>(x) - (bits<U32>(e) << 23));
  const F32 s = (m - 1.0f) / (m + 1.0f);
  const F32 result =
      fma(to_float(e), splat(0.693147181f), s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 0.4f, 2.0f / 3, 2.0f));
  const F32 special = x == 0.0f ? splat(-infinity) : x < 0.0f ? splat(__builtin_nanf("")) : x;
  return ((x > 0.0f) & (x < infinity)) ? result : special;
}

/// sin(x + pi * `phase`). Whole turns are taken off in doubles, which keeps it accurate up to |x| of about 1e9.
JUNCO_INLINE F32 sine(F32 x, double phase) {
  typedef double F64 __attribute__((vector_size(2 * sizeof(F32))));  // NOLINT(modernize-use-using)
  const F64 half_turns = __builtin_convertvector(x, F64) * 0.3183098861837907 + phase;
  // Adding 1.5 * 2^52 rounds a double to an integer, and adding twice that rounds it to an even one.
  const F32 from_whole = __builtin_convertvector(half_turns - ((half_turns + 0x1.8p52) - 0x1.8p52), F32);
  const F32 from_even = __builtin_convertvector(half_turns - ((half_turns + 0x1.8p53) - 0x1.8p53), F32);
  const F32 r = min(splat(0.5f), abs(from_whole)) * 3.14159265f;
  return with_sign_of(
      from_even, r * polynomial(r * r, -1.0f / 39916800, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1.0f));
}

}  // namespace
}  // namespace junco::cpu
