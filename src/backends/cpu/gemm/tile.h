#pragma once

// What comes before and after a microkernel's loop along K, for each kind of GEMM. A tile starts at `row`, and only
// its first `count` rows exist.

#include <type_traits>

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/microkernel.h"

namespace junco::cpu {
namespace {

template <GemmKind Kind>
using SumOf = std::conditional_t<Kind == GemmKind::f32 || Kind == GemmKind::qd8_f32_blocks, F32,
                                 std::conditional_t<Kind == GemmKind::f16, F16, I32>>;

/// Calls `body(sum, row, vector)` for the whole tile.
template <typename Sum, int MR, int Vectors, typename Body>
JUNCO_INLINE void for_each_sum(Sum (&sums)[MR][Vectors], const Body& body) {
  JUNCO_UNROLL
  for (int i = 0; i < MR * Vectors; ++i) body(sums[i / Vectors][i % Vectors], i / Vectors, i % Vectors);
}

JUNCO_INLINE const DynamicQuantParams& dynamic_of(const GemmArgs& args, int64_t row) {
  return args.dynamic[row * args.dynamic_step];
}

/// What the main tiles of a panel share, besides the arguments.
template <GemmKind Kind, int Vectors>
struct PanelSetup {
  JUNCO_INLINE void prepare(const GemmArgs& /*args*/) {}
};

#if defined(JUNCO_HAS_SMALL_SUMS)
template <int Vectors>
struct PanelSetup<GemmKind::q8, Vectors> {
  // Out of line, it stays in memory. g++ would otherwise move it between registers and the stack at every tile.
  [[gnu::noinline]] void prepare(const GemmArgs& args) {
    requantizer = SmallSumRequantizer(args.quant);
    U32 is_large{};
    for (int v = 0; v < Vectors; ++v) is_large |= load<U32>(args.column_sums + v * lanes);
    has_small_sums = vmaxvq_u32(is_large) == 0;
    for (int v = 0; v < Vectors; ++v)
      bias[v] =
          wrapping_add(load<I32>(static_cast<const I32*>(args.bias) + v), splat(has_small_sums * small_sum_offset));
    asm volatile("" : : "r"(this) : "memory");
  }

  SmallSumRequantizer requantizer;
  I32 bias[Vectors];
  bool has_small_sums;
};
#endif

/// Starts the sums from the bias, or from the corrections for the zero points.
template <GemmKind Kind, int MR, int Vectors>
JUNCO_INLINE void start_tile(SumOf<Kind> (&sums)[MR][Vectors], const GemmArgs& args, int64_t row, int64_t count,
                             [[maybe_unused]] const PanelSetup<Kind, Vectors>* setup = nullptr) {
  using Sum = SumOf<Kind>;
  const auto index = [&](int m) JUNCO_BODY { return row + min<int64_t>(m, count - 1); };
  for_each_sum(sums, [&](Sum& sum, int m, int v) JUNCO_BODY {
    if constexpr (Kind == GemmKind::qd8_f32) {
      sum =
          bits<I32>(load<U32>(args.column_sums + v * lanes) * bits<U32>(splat(-dynamic_of(args, index(m)).zero_point)));
    } else if constexpr (Kind == GemmKind::qd8_f32_blocks) {
      sum = load<F32>(args.column_sums + v * lanes) * to_float(splat(-dynamic_of(args, index(m)).zero_point));
    } else {
      sum = load<Sum>(static_cast<const Sum*>(args.bias) + v);
    }
#if defined(JUNCO_HAS_SMALL_SUMS)
    if constexpr (Kind == GemmKind::q8) sum = setup != nullptr ? setup->bias[v] : sum;
#endif
  });
  if constexpr (Kind == GemmKind::q8 || Kind == GemmKind::qd8_f32) {
    if (args.row_offsets == nullptr) return;
    for_each_sum(sums, [&](I32& sum, int m, int /*v*/)
                           JUNCO_BODY { sum = wrapping_add(sum, splat(args.row_offsets[index(m)])); });
  }
}

/// Converts the sums to the output's type, applies the epilogue, and stores them.
template <GemmKind Kind, int MR, int Vectors>
JUNCO_INLINE void finish_tile(SumOf<Kind> (&sums)[MR][Vectors], const GemmArgs& args, int64_t row, int64_t count,
                              [[maybe_unused]] const PanelSetup<Kind, Vectors>* setup = nullptr) {
  const Extent extent{count, args.extent.columns};
  if constexpr (Kind == GemmKind::f32 || Kind == GemmKind::f16) {
    store_floats(sums, args.epilogue, args.output, row, 0, extent);
  } else if constexpr (Kind == GemmKind::s16_s32) {
    for_each_sum(sums, [&](I32& sum, int m, int v) JUNCO_BODY {
      if (m < count) store(row_of<I32>(args.output, row + m) + v, sum);
    });
  } else if constexpr (Kind == GemmKind::q8) {
#if defined(JUNCO_HAS_SMALL_SUMS)
    if (setup != nullptr && setup->has_small_sums)
      return requantize_and_store(sums, args.scales, setup->requantizer, args.output, row, 0, extent);
#endif
    requantize_and_store(sums, args.scales, args.quant, args.output, row, 0, extent);
  } else {
    F32 reals[MR][Vectors];
    for_each_sum(reals, [&](F32& real, int m, int v) JUNCO_BODY {
      const F32 scale = load<F32>(args.scales + v * lanes) * dynamic_of(args, row + min<int64_t>(m, count - 1)).scale;
      real = fma(__builtin_convertvector(sums[m][v], F32), scale, load<F32>(static_cast<const F32*>(args.bias) + v));
    });
    store_floats(reals, args.epilogue, args.output, row, 0, extent);
  }
}

/// The same, a row at a time and out of line. Epilogues are most of a kernel's code, so rare tiles share this one.
template <GemmKind Kind, int Vectors>
[[gnu::noinline]] void finish_rows(SumOf<Kind> (*sums)[Vectors], const GemmArgs& args, int64_t row, int64_t count) {
  for (int64_t m = 0; m < count; ++m) {
    SumOf<Kind> one[1][Vectors];
    for_each_sum(one, [&](SumOf<Kind>& sum, int /*m*/, int v) JUNCO_BODY { sum = sums[m][v]; });
    finish_tile<Kind>(one, args, row + m, 1);
  }
}

}  // namespace
}  // namespace junco::cpu
