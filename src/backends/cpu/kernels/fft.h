#pragma once

#include "backends/cpu/simd/simd.h"

namespace junco::cpu {
namespace {

struct Complex {
  F32 re, im;
};

class Twiddle {
 public:
  JUNCO_INLINE explicit Twiddle(const float* factor) : re_(splat(factor[0])), im_(splat(factor[1])) {}

  JUNCO_INLINE Complex rotate(Complex z) const { return {fma(z.re, re_, -(z.im * im_)), fma(z.re, im_, z.im * re_)}; }

  JUNCO_INLINE void butterfly(Complex& even, Complex& odd) const {
    const Complex turned = rotate(odd);
    odd = {even.re - turned.re, even.im - turned.im};
    even = {even.re + turned.re, even.im + turned.im};
  }

 private:
  F32 re_, im_;
};

/// Each lane is a separate transform, so nothing is shuffled. Pairs of reals go through a complex FFT of half the size,
/// whose even and odd parts are then separated.
inline void real_fft(float* numbers, int64_t size, const float* twiddles, bool magnitudes) {
  auto* z = reinterpret_cast<Complex*>(numbers);
  const int64_t count = size / 2;
  int64_t half = 1;
  // Two stages at a time take half as many loads and stores.
  for (; 2 * half < count; half *= 4) {
    for (int64_t k = 0; k < half; ++k) {
      const Twiddle first(twiddles + k * (size / half));
      const Twiddle second[] = {Twiddle(twiddles + k * (size / half / 2)),
                                Twiddle(twiddles + (k + half) * (size / half / 2))};
      for (Complex* at = z + k; at < z + count; at += 4 * half) {
        Complex four[] = {at[0], at[half], at[2 * half], at[3 * half]};
        first.butterfly(four[0], four[1]);
        first.butterfly(four[2], four[3]);
        second[0].butterfly(four[0], four[2]);
        second[1].butterfly(four[1], four[3]);
        JUNCO_UNROLL
        for (int i = 0; i < 4; ++i) at[i * half] = four[i];
      }
    }
  }
  if (half < count) {
    for (int64_t k = 0; k < half; ++k) Twiddle(twiddles + 4 * k).butterfly(z[k], z[k + half]);
  }
  z[count] = z[0];
  for (int64_t k = 0; 2 * k <= count; ++k) {
    const Complex a = z[k];
    const Complex b = z[count - k];
    const Complex even{0.5f * (a.re + b.re), 0.5f * (a.im - b.im)};
    const Complex odd = Twiddle(twiddles + 2 * k).rotate({0.5f * (a.im + b.im), 0.5f * (b.re - a.re)});
    z[count - k] = {even.re - odd.re, odd.im - even.im};
    z[k] = {even.re + odd.re, even.im + odd.im};
  }
  for (int64_t k = 0; magnitudes && k <= count; ++k)
    store(numbers + k * lanes, sqrt(fma(z[k].re, z[k].re, z[k].im * z[k].im)));
}

}  // namespace
}  // namespace junco::cpu
