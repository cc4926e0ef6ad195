#pragma once

// Elementary functions, each within a few units in the last place unless it says otherwise.

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

constexpr float infinity = __builtin_inff();

JUNCO_INLINE F32 abs(F32 x) { return bits<F32>(bits<I32>(x) & INT32_MAX); }

JUNCO_INLINE F32 with_sign_of(F32 sign, F32 magnitude) {
  return bits<F32>(bits<I32>(magnitude) | (bits<I32>(sign) & INT32_MIN));
}

/// NaN stays NaN.
JUNCO_INLINE F32 clamp(F32 x, F32 low, F32 high) { return min(high, max(low, x)); }

/// Horner's rule, from the highest coefficient down.
template <typename... Rest>
JUNCO_INLINE F32 polynomial(F32 x, float highest, Rest... rest) {
  F32 sum = splat(highest);
  ((sum = fma(sum, x, splat(rest))), ...);
  return sum;
}

/// exp(x) = power * (1 + excess), for x from -87 to 88.
struct Exponential {
  F32 power;
  F32 excess;
};

JUNCO_INLINE Exponential split_exp(F32 x) {
  // A sum with 1.5 * 2^23 is a whole number. The 127 makes its low bits the exponent field of 2^n.
  const F32 shifter = splat(12582912.0f + 127);
  const F32 shifted = fma(x, splat(1.44269504f), shifter);
  const F32 n = shifted - shifter;
  // ln 2 in two parts, the first so short that its product with n is exact.
  const F32 r = fma(n, splat(-1.42860677e-6f), fma(n, splat(-0.693145752f), x));
  // Fitted to (exp(r) - 1 - r) / r^2 over |r| <= ln(2) / 2.
  const F32 tail = polynomial(r, 0.00831248042f, 0.0418905562f, 0.166671163f, 0.499992288f);
  return {bits<F32>(bits<U32>(shifted) << 23), fma(tail * r, r, r)};
}

JUNCO_INLINE F32 bounded_exp(F32 x) {
  const Exponential e = split_exp(clamp(x, splat(-87.0f), splat(88.0f)));
  return fma(e.power, e.excess, e.power);
}

/// For x up to 88; zero where the result would be subnormal.
JUNCO_INLINE F32 exp_or_zero(F32 x) {
  const Exponential e = split_exp(x);
  return x < -87.0f ? F32{} : fma(e.power, e.excess, e.power);
}

JUNCO_INLINE F32 exp(F32 x) {
  // Near the top, 2^n itself would overflow before the result does.
  const I32 large = x > 64.0f;
  return exp_or_zero(large ? min(x, splat(100.0f)) - 32.0f : x) * (large ? splat(7.8962960e13f) : splat(1.0f));
}

JUNCO_INLINE F32 expm1(F32 x) {
  const Exponential e = split_exp(clamp(x, splat(-87.0f), splat(88.0f)));
  return fma(e.power, e.excess, e.power - 1.0f);
}

JUNCO_INLINE F32 logistic(F32 x) { return 1.0f / (1.0f + bounded_exp(-x)); }

JUNCO_INLINE F32 silu(F32 x) { return x / (1.0f + bounded_exp(-x)); }

JUNCO_INLINE F32 tanh(F32 x) {
  const F32 e = expm1(min(splat(20.0f), 2.0f * abs(x)));
  return with_sign_of(x, e / (e + 2.0f));
}

/// erfc(|x|), within 2e-7 absolutely: formula 7.1.26 of Abramowitz and Stegun.
JUNCO_INLINE F32 erfc_of_magnitude(F32 x) {
  const F32 t = 1.0f / fma(abs(x), splat(0.3275911f), splat(1.0f));
  return t * polynomial(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f) *
         exp_or_zero(-x * x);
}

JUNCO_INLINE F32 log(F32 x) {
  // x = m * 2^e with m between the roots of a half and of two, and log(m) = 2 atanh((m - 1) / (m + 1)).
  const I32 e = ((bits<I32>(x) & INT32_MAX) - bits<int32_t>(0.70710678f)) >> 23;
  const F32 m = bits<F32>(bits<U32>(x) - (bits<U32>(e) << 23));
  const F32 s = (m - 1.0f) / (m + 1.0f);
  const F32 result =
      fma(to_float(e), splat(0.693147181f), s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 0.4f, 2.0f / 3, 2.0f));
  const F32 special = x == 0.0f ? splat(-infinity) : x < 0.0f ? splat(__builtin_nanf("")) : x;
  return (x > 0.0f) & (x < infinity) ? result : special;
}

}  // namespace
}  // namespace junco::cpu
