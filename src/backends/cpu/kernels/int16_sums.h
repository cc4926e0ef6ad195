#pragma once

// What products of int16 activations need around the `s16_s32` GEMM. See steps/int16_gemm.h.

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
