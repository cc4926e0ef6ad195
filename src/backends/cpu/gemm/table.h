#pragma once

// The table of GEMM microkernels, compiled once for each instruction set. `Gemm` chooses from it, and
// tests/backends/cpu/microkernel_test.cpp and bench/microkernels.cpp run every row. To add a microkernel, write its
// instruction in simd/mac.h (or a whole kernel, if kernel.h's template does not suit it) and add a row here.

#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/gemm/kernel.h"
#include "backends/cpu/gemm/maddubs.h"
#include "backends/cpu/kernels/staging.h"

#if defined(JUNCO_FLOAT_KERNELS) && JUNCO_LANES == 16
#include "backends/cpu/gemm/float_pairs.h"
#endif

namespace junco::cpu {
namespace {

/// A core with `CpuInfo::prefers_one_stream` runs these kernels. Of them, only those for 8 and 4 bits gain from it.
#if defined(JUNCO_HAS_VNNI) && JUNCO_LANES == 16 && !defined(JUNCO_FLOAT_KERNELS)
constexpr bool has_one_stream_gemvs = true;
#else
constexpr bool has_one_stream_gemvs = false;
#endif

/// The row for kernel.h's template. `Mac` gives the types and KR, and the number of registers gives the tiles.
template <GemmKind Kind, typename Mac, int Vectors = max_tile_vectors<Mac>>
constexpr GemmMicrokernel microkernel(const char* prefix, const Packer& packer, double cost) {
  GemmMicrokernel row{prefix,           JUNCO_ISA_NAME, Kind,    Mac::operand, Mac::weight,
                      Mac::accumulator, Mac::kr,        &packer, cost};
  if constexpr (Vectors > 1) row = microkernel<Kind, Mac, Vectors - 1>(prefix, packer, cost);
  row.tiles[row.tile_count++] = {tile_mr<Mac>(Vectors), Vectors * lanes_of<typename Mac::Sum>,
                                 gemm<Mac, Kind, Vectors>};
  if constexpr (Kind != GemmKind::f32 && Kind != GemmKind::f16 && Kind != GemmKind::s16_s32)
    row.stage = stage<Mac::size>;
  if constexpr (Mac::size == 1 && DotMac::size == 1) row.sum_windows = sum_windows<DotMac>;
  if constexpr (PairsBytes<Mac>) row.sum_windows = sum_windows<Mac>;
  row.suits_any_layer = !HasSpills<Mac> && !PairsBytes<Mac>;
  if constexpr (IsInOrder<Mac>) {
    row.cost = 1.1 * cost;
    row.in_order_cost = 0.8 * cost;
  }
  return row;
}

/// The same with a GEMV for large matrices, if the weights are no wider than they are stored.
template <GemmKind Kind, typename Mac>
constexpr GemmMicrokernel with_gemv(const char* prefix, const Packer& packer, double cost) {
  GemmMicrokernel row = microkernel<Kind, Mac>(prefix, packer, cost);
  if constexpr (Mac::size != 2 && !PairsRows<Mac>)
    row.gemv = {gemv<Mac, Kind, max_tile_vectors<Mac>>, gemv_prefetch_distance};
#if defined(JUNCO_SKIPS_ZEROS)
  if constexpr (SkipsZeros<Mac>) row.find_nonzeros = find_nonzeros<tile_mr<Mac>(max_tile_vectors<Mac>)>;
#endif
  if constexpr (has_one_stream_gemvs) row.one_stream_gemv = {gemv<Mac, Kind, max_tile_vectors<Mac>, 1>, 0, 1};
  return row;
}

#if defined(JUNCO_FLOAT16_KERNELS)

constexpr GemmMicrokernel gemm_table[] = {
    microkernel<GemmKind::f16, Float16Mac>("f16", copy_packer, 1),
    microkernel<GemmKind::f16, InOrder<Float16Mac>>("f16_in_order", copy_packer, 1),
};

#elif defined(JUNCO_FLOAT_KERNELS)

/// The float32 tiles, for weights that are stored as `Encoding` in `Bits` bits.
template <GemmElement::Encoding Encoding, int Bits>
constexpr GemmMicrokernel weight_only(const char* prefix) {
  GemmMicrokernel row = microkernel<GemmKind::f32, FloatMac>(prefix, compressed_packer, 1);
  row.stored = {Encoding, Bits};
  if constexpr (Bits == 16) {
    row.expand = expand_halves<Encoding>;
    row.gemv = {gemv<FloatMac, GemmKind::f32, max_tile_vectors<FloatMac>, gemv_streams, HalfWeights<Encoding>>,
                gemv_prefetch_distance};
  } else {
    row.expand = dequantize_panel;
    row.reorder = reorder_fields<Bits>;
    row.gemv = {weight_only_gemv<max_tile_vectors<FloatMac>>, gemv_prefetch_distance};
  }
  return row;
}

constexpr GemmMicrokernel gemm_table[] = {
    with_gemv<GemmKind::f32, FloatMac>("f32", copy_packer, 1),
    weight_only<GemmElement::ieee_float, 16>("f32_f16w"),
    weight_only<GemmElement::bfloat, 16>("f32_bf16w"),
    weight_only<GemmElement::signed_integer, 8>("f32_q8w"),
    weight_only<GemmElement::signed_integer, 4>("f32_q4w"),
    weight_only<GemmElement::signed_integer, 2>("f32_q2w"),
#if defined(JUNCO_NEON)
    with_gemv<GemmKind::f32, InOrder<FloatMac>>("f32_in_order", copy_packer, 1),
#elif JUNCO_LANES == 16
    float_pairs_row(),
#endif
};

#else

/// The integer tiles, for weights of `Bits` bits that have no zero point.
template <GemmKind Kind, int Bits>
constexpr GemmMicrokernel compressed(const char* prefix) {
#if defined(JUNCO_HAS_MADDUBS)
  using Mac = NarrowMac;
  using OneRowMac = NarrowMac;
#elif defined(JUNCO_HAS_BYTE_PAIRS)
  using Mac = BytePairMac;
  using OneRowMac = BytePairMac;
#else
  using Mac = GemmMac;
  using OneRowMac = DotMac;
#endif
  GemmMicrokernel row = microkernel<Kind, Mac>(prefix, compressed_packer, 1);
  row.sum_windows = nullptr;
  row.suits_any_layer = true;  // Narrow weights overflow no pair.
  row.stored = {GemmElement::signed_integer, Bits};
  row.expand = expand_integers<Mac, Bits>;
  row.reorder = reorder_fields<Bits>;
  row.gemv = {compressed_gemv<OneRowMac, Mac::kr, Kind, Bits, max_tile_vectors<Mac>>, gemv_prefetch_distance};
  if constexpr (has_one_stream_gemvs && Bits == 4)
    row.one_stream_gemv = {compressed_gemv<OneRowMac, Mac::kr, Kind, Bits, max_tile_vectors<Mac>, 1>, 0, 1};
  return row;
}

#if defined(JUNCO_HAS_MADDUBS)
/// A step of `pmaddubsw` covers twice as much of K as one of `pmaddwd`. It takes three instructions to that one's two,
/// and two of them multiply. With split sums it takes four, and one multiplies.
template <GemmKind Kind, typename Mac>
constexpr GemmMicrokernel maddubs(const char* prefix) {
  constexpr bool spills_weights = std::is_base_of_v<WeightSpillMac, Mac>;
  GemmMicrokernel row = microkernel<Kind, Mac>(prefix, spills_weights ? weight_spill_packer : q8_packer, 1.5);
  row.saturates_pairs = true;
  if constexpr (SplitSums<Mac>) row.cost = 2;
  row.one_multiplier_cost = SplitSums<Mac> ? 1.6 : 2;
  if constexpr (std::is_base_of_v<CappedMac, Mac>) row.center = cap_operands;
  if constexpr (std::is_base_of_v<CenteredMac, Mac>) {
    row.center = center_operands;
    row.gemv = {gemv<CenteredMac, Kind, max_tile_vectors<Mac>>, gemv_prefetch_distance};
  }
  return row;
}
#elif defined(JUNCO_HAS_VNNI)
/// The usual tiles, for weights whose zero point leaves a few of them nine bits wide.
constexpr GemmMicrokernel ninth_bit_spills() {
  GemmMicrokernel row = microkernel<GemmKind::q8, GemmMac>("q8_spill", weight_spill_packer, 1);
  row.suits_any_layer = false;
  return row;
}
#endif

constexpr GemmMicrokernel gemm_table[] = {
    with_gemv<GemmKind::q8, GemmMac>("q8", q8_packer, 1),
    with_gemv<GemmKind::qd8_f32, GemmMac>("qd8_f32", q8_packer, 1),
#if defined(__ARM_FEATURE_DOTPROD) && !defined(__ARM_FEATURE_MATMUL_INT8)
    with_gemv<GemmKind::q8, InOrder<DotMac>>("q8_in_order", q8_packer, 1),
    with_gemv<GemmKind::qd8_f32, InOrder<DotMac>>("qd8_f32_in_order", q8_packer, 1),
#endif
#if !defined(__ARM_FEATURE_DOTPROD)  // There, int16 layers use the baseline's row.
    microkernel<GemmKind::s16_s32, Int16Mac>("s16_s32", copy_packer, 1),
#endif
#if defined(JUNCO_HAS_GEMV)  // One row is bound by reading the weights, and these read half as many bytes.
    microkernel<GemmKind::q8, GemvMac>("q8", q8_packer, 0.5),
    microkernel<GemmKind::qd8_f32, GemvMac>("qd8_f32", q8_packer, 0.5),
#endif
#if defined(JUNCO_HAS_MADDUBS)
    maddubs<GemmKind::q8, WeightSpillMac>("q8_spill"),
    maddubs<GemmKind::qd8_f32, WeightSpillMac>("qd8_f32_spill"),
    maddubs<GemmKind::q8, CenteredMac>("q8_centered"),
    maddubs<GemmKind::qd8_f32, CenteredMac>("qd8_f32_centered"),
    maddubs<GemmKind::q8, CappedMac>("q8_capped"),
#if JUNCO_LANES == 8  // Every core with AVX-512 has two multipliers for these.
    maddubs<GemmKind::q8, SplitMac<WeightSpillMac>>("q8_spill_split"),
    maddubs<GemmKind::qd8_f32, SplitMac<WeightSpillMac>>("qd8_f32_spill_split"),
    maddubs<GemmKind::q8, SplitMac<CenteredMac>>("q8_centered_split"),
    maddubs<GemmKind::qd8_f32, SplitMac<CenteredMac>>("qd8_f32_centered_split"),
    maddubs<GemmKind::q8, SplitMac<CappedMac>>("q8_capped_split"),
#endif
#elif defined(JUNCO_HAS_VNNI)
    ninth_bit_spills(),
#elif defined(JUNCO_HAS_BYTE_PAIRS)             // A step takes twice as long as `smlal`'s, for four times as much of K.
    with_gemv<GemmKind::q8, BytePairMac>("q8_pairs", byte_pair_packer, 2),
    with_gemv<GemmKind::qd8_f32, BytePairMac>("qd8_f32_pairs", byte_pair_packer, 2),
#elif JUNCO_LANES == 4 && !defined(JUNCO_NEON)  // These keep large matrices as bytes, not as 16 bits.
    compressed<GemmKind::q8, 8>("q8_qc8w"),
    compressed<GemmKind::qd8_f32, 8>("qd8_f32_qc8w"),
#endif
    compressed<GemmKind::q8, 4>("q8_qc4w"),
    compressed<GemmKind::q8, 2>("q8_qc2w"),
    compressed<GemmKind::qd8_f32, 4>("qd8_f32_qc4w"),
    compressed<GemmKind::qd8_f32, 2>("qd8_f32_qc2w"),
    compressed<GemmKind::qd8_f32_blocks, 4>("qd8_f32_qb4w"),
    compressed<GemmKind::qd8_f32_blocks, 2>("qd8_f32_qb2w"),
};

#endif

}  // namespace
}  // namespace junco::cpu
