#pragma once

// Conversions between floats and the other element types, with the same results as the reference's.

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/simd/halfwords.h"

namespace junco::cpu {
namespace {

template <Storage From>
void widen_to_floats(Rows input, Rows output, Extent extent, const QuantParams& shared) {
  const QuantParams quant = shared;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = row_of(input, row);
    auto* to = row_of<float>(output, row);
    const auto read = [&](int64_t at, int64_t count) JUNCO_BODY {
      if (From == Storage::int32) return to_float(load_some<I32>(from + 4 * at, count));
      const Halfwords stored = load_halfwords(from + 2 * at, count);
      if (From == Storage::int16) return to_float(sign_extend(stored) - quant.zero_point) * quant.scale;
      return From == Storage::float16 ? float16_to_floats(stored) : bfloat16_to_floats(stored);
    };
    fill_row<F32>(to, extent.columns, read);
  }
}

/// Truncates and saturates. NaN gives the maximum.
JUNCO_INLINE I32 truncate_to_int32(F32 x) {
  const I32 fits = x < 0x1p31f;
  return fits ? __builtin_convertvector(fits ? max(x, splat(-0x1p31f)) : F32{}, I32) : splat(INT32_MAX);
}

template <Storage To>
void narrow_from_floats(Rows input, Rows output, Extent extent, const QuantParams& shared) {
  const QuantParams quant = shared;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = row_of<float>(input, row);
    std::byte* to = row_of(output, row);
#if defined(JUNCO_NEON)
    if constexpr (To == Storage::float16) {
      fill_row<I16>(to, extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
        const F32 high = count > lanes ? load_some<F32>(from + at + lanes, count - lanes) : F32{};
        return bits<I16>(vcvt_high_f16_f32(vcvt_f16_f32(load_some<F32>(from + at, count)), high));
      });
      continue;
    }
#endif
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const F32 x = load_some<F32>(from + at, count);
      switch (To) {
        case Storage::int32: return store_some(to + 4 * at, truncate_to_int32(x), count);
        case Storage::float16: return store_halfwords(to + 2 * at, floats_to_float16(x), count);
        case Storage::bfloat16: return store_halfwords(to + 2 * at, floats_to_bfloat16(x), count);
        default: return store_halfwords(to + 2 * at, round_to_int16(x * quant.scale, quant.zero_point), count);
      }
    });
  }
}

template <BinaryKind Kind>
void binary_float16(const Operand& a, const Operand& b, Rows output, Extent extent, const QuantParams& /*quant*/) {
  const bool left_per_row = a.per_row;
  const bool right_per_row = b.per_row;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const int16_t* left = row_of<int16_t>(a.rows, row);
    const int16_t* right = row_of<int16_t>(b.rows, row);
    auto* to = row_of<int16_t>(output, row);
    // At most one operand is broadcast along the row.
    const int16_t number = left_per_row ? *left : *right;
    const Halfwords same = number - Halfwords{};
    for_each_chunk<lanes>(extent.columns, [&](int64_t at, int64_t count) JUNCO_BODY {
      const F32 x = float16_to_floats(left_per_row ? same : load_halfwords(left + at, count));
      const F32 y = float16_to_floats(right_per_row ? same : load_halfwords(right + at, count));
      store_halfwords(to + at, floats_to_float16(combine<Kind>(x, y)), count);
    });
  }
}

/// Where a conversion is one instruction, storing the widened floats would double the time of the commonest ops.
inline BinaryKernel float16_kernel([[maybe_unused]] BinaryKind kind) {
#if JUNCO_LANES > 4 || (defined(__aarch64__) && !defined(JUNCO_PORTABLE))
  if (kind == BinaryKind::add) return binary_float16<BinaryKind::add>;
  if (kind == BinaryKind::subtract) return binary_float16<BinaryKind::subtract>;
  if (kind == BinaryKind::multiply) return binary_float16<BinaryKind::multiply>;
#endif
  return nullptr;
}

template <Storage Type>
constexpr FloatConversions conversions_of{widen_to_floats<Type>, narrow_from_floats<Type>};

inline FloatConversions float_conversions(Storage storage) {
  switch (storage) {
    case Storage::byte: return {dequantize, quantize};
    case Storage::int16: return conversions_of<Storage::int16>;
    case Storage::int32: return conversions_of<Storage::int32>;
    case Storage::float16: return conversions_of<Storage::float16>;
    default: return conversions_of<Storage::bfloat16>;
  }
}

}  // namespace
}  // namespace junco::cpu
