#pragma once

#include <cstdint>

namespace junco::cpu {
namespace {  // Kernels and packers each need a copy for their own instruction set.

/// Two signed numbers that one `pmaddubsw` cannot take without saturating. See maddubs.h.
struct UnsafePair {
  int first = 0;
  int second = 0;

  bool is_empty() const { return first == 0 && second == 0; }

  /// Removes as much as one step can hold, and returns it as two bytes. The positive ones add up to at most 127, and
  /// the negative ones to at least -128.
  uint16_t take() {
    const auto clamp = [](int value, int low, int high) { return value < low ? low : value > high ? high : value; };
    const int a = clamp(first, -128, 127);
    const int b = clamp(second, a < 0 ? -128 - a : -128, a > 0 ? 127 - a : 127);
    first -= a;
    second -= b;
    return static_cast<uint16_t>((a & 0xff) | (b & 0xff) << 8);
  }
};

}  // namespace
}  // namespace junco::cpu
