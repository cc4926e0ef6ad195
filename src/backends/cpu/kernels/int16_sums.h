#pragma once

// What products of int16 activations need beside the `s16_s32` GEMM. See steps/int16_gemm.h.

#include "backends/cpu/simd/doubles.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

inline void unpack_weights(const std::byte* packed, int16_t* weights, int64_t count, WeightPart part) {
  constexpr int64_t step = vector_bytes / 2;
  if (part == WeightPart::int8) {
    for (int64_t at = 0; at < count; at += step) store(weights + at, sign_extend_bytes(packed + at));
    return;
  }
  for (int64_t at = 0; at < count; at += step) {
    const I16 whole = load<I16>(packed + 2 * at);
    store(weights + at, part == WeightPart::high_byte ? whole >> 8 : whole & 0xff);
  }
}

/// `Pixels` windows share each load of a weight.
template <int Pixels>
JUNCO_INLINE void sum_int16_tile(const PoolArgs& args, Rows weights, int64_t first) {
  for_each_chunk<lanes>(args.extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
    I32 sums[Pixels] = {};
    for (int64_t row = 0; row < args.window.rows; ++row) {
      const std::byte* input = args.input + first * args.window_step + row * args.row_step + 2 * at;
      const std::byte* weight = row_of(weights, row) + 4 * at;
      for (int64_t tap = 0; tap < args.window.columns; ++tap, input += args.pixel_step, weight += args.output.pitch) {
        JUNCO_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel)
          sums[pixel] += sign_extend(load_halfwords(input + pixel * args.window_step, count)) * load<I32>(weight);
      }
    }
    JUNCO_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) store(row_of<int32_t>(args.output, first + pixel) + at, sums[pixel]);
  });
}

inline void sum_int16_windows(const PoolArgs& shared, Rows weights) {
  const PoolArgs args = shared;
  int64_t pixel = 0;
  for (; pixel + 4 <= args.extent.rows; pixel += 4) sum_int16_tile<4>(args, weights, pixel);
  for (; pixel < args.extent.rows; ++pixel) sum_int16_tile<1>(args, weights, pixel);
}

inline void add_sums(const WideSumArgs& shared) {
  const WideSumArgs args = shared;
  for (int64_t row = 0; row < args.extent.rows; ++row) {
    for (int64_t at = 0; at < args.extent.columns; at += lanes) {
      // A vector holds half as many doubles.
      const auto total = [&](int64_t first) JUNCO_BODY {
        const Doubles sums = load_as_doubles(row_of<int32_t>(args.sums, row) + first);
        return sums * args.factor + load<Doubles>(row_of<double>(args.earlier, row) + first);
      };
      const Doubles low = total(at);
      const Doubles high = total(at + lanes / 2);
      if (args.scales == nullptr) {
        store(row_of<double>(args.output, row) + at, low);
        store(row_of<double>(args.output, row) + at + lanes / 2, high);
      } else {
        const F32 scaled = doubles_to_floats(low, high) * load<F32>(args.scales + at);
        store_halfwords(row_of<int16_t>(args.output, row) + at, round_to_int16(scaled, 0), args.extent.columns - at);
      }
    }
  }
}

}  // namespace
}  // namespace junco::cpu
