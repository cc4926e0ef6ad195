// Chooses a layer's instruction set and microkernel.

#include <optional>

#include "backends/cpu/gemm/gemm.h"

namespace junco::cpu {
namespace {

double cost_here(const GemmMicrokernel& row) {
  if (host_cpu().splits_vector_loads && row.in_order_cost > 0) return row.in_order_cost;
  return host_cpu().has_one_integer_multiplier && row.one_multiplier_cost > 0 ? row.one_multiplier_cost : row.cost;
}

/// The cheapest row for `types` among those that `accepts`, or null.
template <typename Accepts>
const GemmMicrokernel* cheapest_row(const Isa& isa, const GemmTypes& types, const Accepts& accepts) {
  const GemmMicrokernel* best = nullptr;
  const auto cost_per_mac = [](const GemmMicrokernel& row) { return cost_here(row) / (row.kr * row.tiles[0].nr); };
  const GemmKind kind = types.kind();
  const GemmElement stored = types.compression.stored;
  const bool has_zero_point = types.weights.is_byte() && quant_of(types.weights).zero_point != 128;
  for (const GemmTable& table : {isa.vector->gemm, isa.dot->gemm}) {
    for (const GemmMicrokernel& row : std::span(table.rows, table.size)) {
      if (row.kind != kind || row.stored.bits != stored.bits || row.stored.encoding != stored.encoding) continue;
      if (!accepts(row) || (has_zero_point && !takes_weight_zero_point(row))) continue;
      if (best == nullptr || cost_per_mac(row) < cost_per_mac(*best)) best = &row;
    }
  }
  return best;
}

/// The depth of AMX's tiles must divide a run of bfloat16 pairs, and shallow tiles are no faster than FMA.
bool suits_amx_tiles(int64_t run) {
  const int64_t pairs = divide_up(run, 2);
  for (int64_t depth = 4; depth <= 16; ++depth) {
    if (pairs % depth == 0) return true;
  }
  return false;
}

bool spills_weights(const GemmMicrokernel& row) { return row.packer == &weight_spill_packer; }

bool spills_ninth_bits(const GemmMicrokernel& row) { return spills_weights(row) && !row.saturates_pairs; }

bool pairs_bytes(const GemmMicrokernel& row) { return row.packer == &byte_pair_packer; }

bool pairs_floats(const GemmMicrokernel& row) { return row.packer == &float_pair_packer; }

/// Whether the tiles of float_pairs.h are faster than those of `plain`. Times are in multiplies of a whole vector.
bool gains_from_float_pairs(const GemmShape& shape, const Isa& plain) {
  // Tiles of one vector wait for their loads.
  const auto time_of = [](int64_t vectors) { return vectors == 1 ? 1.2 : static_cast<double>(vectors); };
  const int64_t halves = divide_up(shape.columns, 8);
  const double paired =
      time_of(halves) * static_cast<double>(shape.segments * divide_up(shape.run, 2)) + static_cast<double>(halves + 1);
  return paired < 0.97 * time_of(divide_up(shape.columns, plain.vector->lanes)) *
                      static_cast<double>(shape.segments * shape.run);
}

/// A GEMM on a kernel that takes spills, if `isa` has one and the layer is likely to spill little.
std::optional<Gemm> plan_with_spills(const Isa& isa, const GemmTypes& types, const GemmShape& shape,
                                     const WeightMatrix& weights) {
  const bool one_row = shape.rows == 1;
  const auto gemm_if = [&](bool suits, bool (*accepts)(const GemmMicrokernel&)) -> std::optional<Gemm> {
    const GemmMicrokernel* row = suits ? cheapest_row(isa, types, accepts) : nullptr;
    if (row == nullptr) return std::nullopt;
    return Gemm(isa, *row, types, shape.columns, shape.segments, shape.run, one_row, weights.bias != nullptr);
  };
  if (cheapest_row(isa, types, spills_ninth_bits) != nullptr) {
    const bool has_zero_point = quant_of(types.weights).zero_point != 128;
    std::optional<Gemm> gemm = gemm_if(has_zero_point && !one_row && !weights.k_major, spills_ninth_bits);
    if (!gemm) return std::nullopt;
    // The further steps replace the sum of each window, which takes about as long as 4 + steps / 16 + panels of them.
    const auto steps = static_cast<double>(gemm->segments() * gemm->depth());
    const auto panels = static_cast<double>(gemm->panel_count());
    return gemm->reserve_spills(weights, (4 + steps / 16 + panels) / (steps * panels)) ? gemm : std::nullopt;
  }
  // Centring and capping take a pass over the activations, which enough columns must share.
  const bool is_wide = shape.columns >= 128 && shape.run >= 96 && shape.segments == 1;
  if (shape.is_matmul && is_wide && shape.run * shape.columns >= int64_t{32} * 1024) return gemm_if(true, centers);

  // A zero point near the least value follows a ReLU or the like. One near the greatest suits neither kind.
  const int zero_point = types.is_dynamic() ? 255 : quant_of(types.input).zero_point;
  const bool may_cap = zero_point <= 32 && shape.columns >= 64 && shape.run >= 64 && !one_row;
  // With a greater share of further steps than this, it is no faster than capping, or than `pmaddwd`.
  const double share = may_cap ? 0.1 : host_cpu().has_one_integer_multiplier ? 0.15 : 0.3;
  std::optional<Gemm> spilling = gemm_if(!weights.k_major && !one_row, spills_weights);
  if (spilling && spilling->reserve_spills(weights, share)) return spilling;
  return may_cap ? gemm_if(true, caps) : gemm_if(is_wide && std::abs(zero_point - 128) < 64, centers);
}

}  // namespace

const Isa& isa_for_columns(const Isa& widest, int64_t columns) {
  if (widest.narrower == nullptr) return widest;
  // The time of a wide instruction over a narrow one's. On Zen 4 it is under 2 since narrow kernels need more loads.
  // Below AVX2 there is no FMA, so there the narrow instruction is the slower one.
  const double cost = widest.vector->lanes < 16 ? 0.5 : host_cpu().double_pumps_avx512 ? 1.85 : 1.2;
  const auto vectors = [&](const Isa& isa) { return static_cast<double>(divide_up(columns, isa.vector->lanes)); };
  return vectors(widest) * cost <= vectors(*widest.narrower) ? widest : *widest.narrower;
}

const GemmMicrokernel* choose_microkernel(const Isa& isa, const GemmTypes& types, bool one_row) {
  return cheapest_row(
      isa, types, [&](const GemmMicrokernel& row) { return (one_row || row.tiles[0].mr > 1) && row.suits_any_layer; });
}

Gemm plan_gemm(const Isa& widest, const GemmTypes& types, const GemmShape& shape, const WeightMatrix* weights) {
  const bool one_row = shape.rows == 1;
  const int64_t depth = shape.segments * shape.run;
  const auto gemm_of = [&](const Isa& isa, const GemmMicrokernel& row, const GemmTypes& with) {
    Gemm gemm(isa, row, with, shape.columns, shape.segments, shape.run, one_row,
              weights == nullptr || weights->bias != nullptr);
    // Weights that stay in the L3 cache from one run to the next are read faster side by side.
    if (host_cpu().prefers_one_stream && shape.model_weights > (1 << 25)) gemm.read_in_one_stream();
    return gemm;
  };
  const Isa& isa = isa_for_columns(widest, shape.columns);
  const bool is_plain = types.compression.stored.bits == 0;
  // In a smaller layer, rounding the activations and starting AMX take longer than the products save.
  const bool gains_from_half =
      depth >= 16 && shape.columns >= 16 && shape.rows >= divide_up(32768, depth * shape.columns);
  if (widest.half != nullptr && types.weights.is_float() && is_plain && gains_from_half &&
      (widest.feature != &CpuInfo::amx || suits_amx_tiles(shape.run)))
    return gemm_of(widest, widest.half->rows[0], types);

  if (const GemmMicrokernel* row = cheapest_row(isa, types, pairs_bytes);
      row != nullptr && weights != nullptr && !overflows_byte_pairs(types, shape, *weights))
    return gemm_of(isa, *row, types);

  // Where a wide instruction takes twice as long, narrow ones fill their lanes at no cost.
  if (const GemmMicrokernel* row = cheapest_row(widest, types, pairs_floats);
      row != nullptr && weights != nullptr && !one_row && !shape.is_matmul && !host_cpu().double_pumps_avx512 &&
      gains_from_float_pairs(shape, isa))
    return gemm_of(widest, *row, types);

  // A small model's weights stay in the cache even as 16 bits, and one row then has no time for any preparation.
  const bool is_large = depth * shape.columns >= (shape.model_weights > (1 << 21) ? 32 : 256) * int64_t{1024};
  if (types.weights.is_byte() && is_plain && weights != nullptr && (is_large || !one_row)) {
    GemmTypes as_bytes = types;
    as_bytes.compression.stored = {GemmElement::signed_integer, 8};
    const GemmMicrokernel* bytes = choose_microkernel(isa, as_bytes);
    if (bytes != nullptr && types.weights.dtype == DType::int8 && shape.is_matmul && is_large && !weights->k_major)
      return gemm_of(isa, *bytes, as_bytes);
    if (std::optional<Gemm> gemm = plan_with_spills(isa, types, shape, *weights)) return *std::move(gemm);
  }
  return gemm_of(isa, *choose_microkernel(isa, types, one_row), types);
}

}  // namespace junco::cpu
