#pragma once

// Softmax of 8-bit and of 16-bit rows, with exactly the reference's results.

#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/simd/doubles.h"

namespace junco::cpu {
namespace {

/// Copies the entry of `table` for each byte to `found`, and returns their sum.
template <typename Byte>
[[gnu::noinline]] int64_t look_up_weights(const std::byte* row, int64_t count, const uint32_t* table, uint32_t* found) {
  int64_t sum = 0;
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) sum += found[i] = table[load<Byte>(row + i)];
  return sum;
}

/// `quant.scale` is the output's scale itself, not its inverse. It can run in place.
inline void softmax_by_table(Rows input, Rows output, Extent extent, const uint32_t* weights, uint8_t flip,
                             const QuantParams& quant) {
  // The weights of a row are looked up once if they fit here, and otherwise twice.
  constexpr int64_t capacity = 2048;
  alignas(vector_bytes) uint32_t found[capacity];
  const BytePacker writer(quant);
  // With the weights in rising order, a stored byte indexes them as it is.
  uint32_t rising[256 + 128];  // The rest is never read, but `table` may point there.
  for (int i = 0; i < 256; ++i) rising[i] = weights[255 - i];
  const auto kernel = flip == 0 ? look_up_weights<uint8_t> : look_up_weights<int8_t>;
  const auto table_for = [&](const std::byte* row) {
    return rising + (255 + flip - largest_integer<1>(row, extent.columns, flip));
  };
  const auto factor_for = [&](int64_t total) { return 1.0f / (static_cast<float>(total) * quant.scale); };
  const auto write = [&](std::byte* to, const uint32_t* from, int64_t count, float factor) JUNCO_BODY {
    // The lanes past the row's end are not stored.
    fill_bytes(to, count, writer, [&](int64_t at, int64_t /*count*/) JUNCO_BODY {
      return round_bounded(to_float(load<I32>(from + at)) * factor);
    });
  };
  if (extent.columns <= capacity) {
    // Rows go through each pass together, since loading a vector of numbers that were just stored would stall.
    constexpr int64_t most_rows = 16;
    const int64_t pitch = (extent.columns + lanes - 1) / lanes * lanes;
    const int64_t rows_at_once = min(capacity / pitch, most_rows);
    for (int64_t first = 0; first < extent.rows; first += rows_at_once) {
      const int64_t count = min(extent.rows - first, rows_at_once);
      const uint32_t* tables[most_rows];
      float factors[most_rows];
      for (int64_t i = 0; i < count; ++i) tables[i] = table_for(row_of(input, first + i));
      for (int64_t i = 0; i < count; ++i)
        factors[i] = factor_for(kernel(row_of(input, first + i), extent.columns, tables[i], found + i * pitch));
      for (int64_t i = 0; i < count; ++i)
        write(row_of(output, first + i), found + i * pitch, extent.columns, factors[i]);
    }
    return;
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    const uint32_t* table = table_for(from);
    int64_t total = 0;
    for (int64_t first = 0; first < extent.columns; first += capacity)
      total += kernel(from + first, min(extent.columns - first, capacity), table, found);
    for (int64_t first = 0; first < extent.columns; first += capacity) {
      const int64_t count = min(extent.columns - first, capacity);
      kernel(from + first, count, table, found);
      write(row_of(output, row) + first, found, count, factor_for(total));
    }
  }
}

/// The reference takes its exponentials from the C library, so these results may differ from its own in the last bits.
/// That can change an integer only where a result is that close to a tie, which this reports.
inline bool softmax_for_rounding(float* row, int64_t length, float beta, float inverse_scale) {
  // In units of 2^-24, an exponential is within 4 here and 2 in the C library. That counts twice, since it is in the
  // sum as well, and the two sides have five roundings after it.
  constexpr float relative_error = 20 * 0x1p-24f;
  const F32 largest = reduce_row<Largest>(row, length);
  Doubles sums{};
  for (int64_t at = 0; at < length; at += lanes) {
    const auto left = static_cast<int32_t>(length - at);
    // The weight at this bound is too small to matter.
    const Exponential e = split_exp(max(splat(-80.0f), (load<F32>(row + at) - largest) * beta));
    store(row + at, lane_numbers < left ? fma(e.power, e.excess, e.power) : F32{});
    sums += load_as_doubles(row + at) + load_as_doubles(row + at + lanes / 2);
  }
  double total = 0;
  for (int lane = 0; lane < lanes / 2; ++lane) total += sums[lane];
  const auto factor = static_cast<float>(1 / total);
  I32 is_clear = splat(-1);
  for (int64_t at = 0; at < length; at += lanes) {
    const F32 probability = load<F32>(row + at) * factor;
    const F32 scaled = probability * inverse_scale;
    is_clear &= 0.5f - abs(scaled - ((scaled + 0x1p23f) - 0x1p23f)) > scaled * relative_error;
    store(row + at, probability);
  }
  return reduce_lanes(is_clear, Largest())[0] != 0;
}

}  // namespace
}  // namespace junco::cpu
