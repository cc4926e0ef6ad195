#pragma once

#include <algorithm>
#include <cstdint>

namespace junco {

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

/// The half-open interval [begin, end).
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

/// Splits [0, total) into `pieces` near-equal intervals at multiples of `grain`, and returns number `index`.
constexpr Interval split_range(int64_t total, int64_t pieces, int64_t index, int64_t grain = 1) {
  if (pieces == 1) return {0, total};
  const int64_t grains = divide_up(total, grain);
  const auto cut = [&](int64_t at) {
    const int64_t position = grains * at / pieces * grain;
    return position < total ? position : total;
  };
  return {cut(index), cut(index + 1)};
}

/// Splits `range` at multiples of `size`, and calls `body(group, piece)` with each piece relative to its group.
template <typename Body>
void for_each_group(Interval range, int64_t size, const Body& body) {
  for (int64_t group = range.begin < size ? 0 : range.begin / size; group * size < range.end; ++group) {
    const int64_t first = group * size;
    body(group, Interval{std::max(range.begin, first) - first, std::min(range.end - first, size)});
  }
}

}  // namespace junco
