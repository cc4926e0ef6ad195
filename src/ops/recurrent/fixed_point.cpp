#include "ops/recurrent/fixed_point.h"

#include <array>
#include <atomic>
#include <cmath>

namespace junco::fixed_point {
namespace {

constexpr int32_t one = INT16_MAX;

constexpr int32_t fraction(double value, int integer_bits = 0) {
  const double scaled = value * (1 << (15 - integer_bits));
  return static_cast<int32_t>(scaled + (scaled < 0 ? -0.5 : 0.5));
}

/// The product has the integer bits of both factors together.
int32_t multiply(int32_t a, int32_t b) { return saturate((a * b + (1 << 14)) >> 15); }

/// exp(x) for x in [-1/4, 0): four terms of the Taylor series around -1/8.
int32_t exp_near_zero(int32_t x) {
  constexpr int32_t at_center = fraction(0.8824969025845955);
  const int32_t d = x + fraction(0.125);
  const int32_t d2 = multiply(d, d);
  const auto cubic = static_cast<int32_t>(shift_right(multiply(d2, d2), 2) + multiply(d2, d));
  const auto higher = static_cast<int32_t>(shift_right(multiply(cubic, fraction(1.0 / 3)) + d2, 1));
  return saturate(at_center + multiply(at_center, d + higher));
}

/// exp(x) for negative x: the series for the last quarter, times a constant for each higher bit.
int32_t exp_of_negative(int32_t x, int integer_bits) {
  constexpr std::array factors{fraction(0.7788007830714049),   fraction(0.6065306597126334),
                               fraction(0.36787944117144233),  fraction(0.1353352832366127),
                               fraction(0.01831563888873418),  fraction(0.00033546262790251185),
                               fraction(1.1253517471925912e-7)};
  const int32_t quarter = 1 << (13 - integer_bits);
  if (x < -128 * quarter) return 0;
  const int32_t last_quarter = (x & (quarter - 1)) - quarter;
  int32_t result = exp_near_zero(saturate(int64_t{last_quarter} * (1 << integer_bits)));
  for (int bit = 0; bit < std::min(integer_bits + 2, 7); ++bit) {
    if (((last_quarter - x) & (quarter << bit)) != 0) result = multiply(result, factors[bit]);
  }
  return result;
}

/// 2 / (1 + x) for x in [0, 1], with two integer bits, by three Newton-Raphson steps.
int32_t two_over_one_plus_x(int32_t x) {
  const int32_t half_divisor = (x + one + 1) / 2;
  int32_t estimate = fraction(48.0 / 17, 2) + multiply(half_divisor, fraction(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) {
    estimate += saturate(int64_t{4} * multiply(estimate, fraction(1, 2) - multiply(half_divisor, estimate)));
  }
  return estimate;
}

/// Caches a positive function of |x|. Threads may race to fill an entry, but they write the same number. Untouched
/// pages cost nothing, whereas filling the whole table would take longer than loading a small model.
class LazyTable {
 public:
  int16_t operator()(int32_t magnitude, const auto& function) {
    int16_t value = entries_[magnitude].load(std::memory_order_relaxed);
    if (value == 0) entries_[magnitude].store(value = function(), std::memory_order_relaxed);
    return value;
  }

 private:
  std::array<std::atomic<int16_t>, (1 << 15) + 1> entries_;
};

// One array of them would take more steps to initialise than Clang allows, with libc++.
template <int IntegerBits>
constinit LazyTable tanh_table{};

}  // namespace

Multiplier::Multiplier(double factor) {
  if (!(factor > 0x1p-32)) return;
  int64_t rounded = std::llround(std::frexp(std::min(factor, 0x1p29), &exponent_) * 0x1p31);
  if (rounded == int64_t{1} << 31) {
    rounded /= 2;
    ++exponent_;
  }
  fraction_ = static_cast<int32_t>(rounded);
}

int16_t logistic(int16_t x) {
  static constinit LazyTable table{};
  if (x == 0) return fraction(0.5);
  const int32_t magnitude = std::abs(x);
  const int16_t upper =
      table(magnitude, [&] { return saturate(int64_t{2} * two_over_one_plus_x(exp_of_negative(-magnitude, 3))); });
  return static_cast<int16_t>(x > 0 ? upper : one - upper);
}

int16_t tanh(int16_t x, int integer_bits) {
  static constexpr std::array tables{&tanh_table<0>, &tanh_table<1>, &tanh_table<2>, &tanh_table<3>,
                                     &tanh_table<4>, &tanh_table<5>, &tanh_table<6>};
  if (x == 0) return 0;
  const int32_t magnitude = std::abs(x);
  const int16_t upper = (*tables[integer_bits])(magnitude, [&] {
    return saturate(int64_t{4} * (two_over_one_plus_x(exp_of_negative(-magnitude, integer_bits + 1)) - fraction(1, 2)));
  });
  return static_cast<int16_t>(x > 0 ? upper : -upper);
}

}  // namespace junco::fixed_point
