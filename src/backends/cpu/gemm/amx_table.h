#pragma once

// The microkernels that are built on amx.h's loop, and their rows.

#include "backends/cpu/gemm/amx.h"
#include "backends/cpu/gemm/amx_api.h"
#include "backends/cpu/gemm/bf16.h"

namespace junco::cpu {
namespace {

template <GemmKind Kind, int Vectors>
void amx_epilogue(const GemmArgs& given, const AmxBlock& block, const I32* products, int begin, int end) {
  const GemmArgs args = given;  // A copy need not be read again after each store.
  for (int index = begin; index < end; ++index) {
    const I32* const row = products + block.sum_rows[index] * Vectors;
    SumOf<Kind> sums[1][Vectors];
    start_tile<Kind>(sums, args, block.first_row + index, 1);
    for_each_sum(sums, [&](SumOf<Kind>& sum, int /*m*/, int v) JUNCO_BODY {
      if constexpr (Kind == GemmKind::f32) {
        sum += bits<F32>(row[v]);
      } else {
        sum = wrapping_add(sum, row[v]);
      }
    });
    finish_tile<Kind>(sums, args, block.first_row + index, 1);
  }
}

/// Runs an 8-bit GEMM if AMX is allowed, and if it is estimated to take fewer cycles than VNNI.
template <typename Amx>
bool try_amx(const GemmArgs& args, int vectors, AmxEpilogue epilogue) {
  // Configuring the tiles, and waiting for the last sums to be stored.
  constexpr int64_t fixed_cycles = 500;
  const int64_t groups = args.windows.segment_count * args.windows.depth;
  const int64_t vnni_cycles = args.extent.rows * vectors * groups / 2;
  if (args.extent.rows < 4 || vnni_cycles <= fixed_cycles) return false;
  const AmxShape shape(args);
  const int64_t strips = (args.extent.rows - 1) / min(shape.rows, args.windows.width) + 1;
  // A product takes 16 cycles if its loads keep up. The sums then go through memory.
  const int64_t amx_cycles = fixed_cycles + strips * vectors * (groups / shape.depth * 20 + 40);
  if (amx_cycles >= vnni_cycles || !Amx::is_allowed()) return false;
  AmxGemm<Amx, false>(args, shape, vectors, epilogue).run(args.weights);
  return true;
}

/// The VNNI kernels, whose addresses are known only at run time.
template <GemmKind Kind>
GemmTile vnni_tiles[4];

template <typename Amx, GemmKind Kind, int Vectors>
void amx_or_vnni(const GemmArgs& args) {
  if (!try_amx<Amx>(args, Vectors, amx_epilogue<Kind, Vectors>)) vnni_tiles<Kind>[Vectors - 1].run(args);
}

/// The first row of a kind takes plain bytes. Rows for narrower weights expand them and then run the same kernels, so
/// they use AMX too.
template <typename Amx, GemmKind Kind>
void use_amx(GemmMicrokernel* rows, const GemmMicrokernel* end) {
  constexpr void (*kernels[])(const GemmArgs&) = {amx_or_vnni<Amx, Kind, 1>, amx_or_vnni<Amx, Kind, 2>,
                                                  amx_or_vnni<Amx, Kind, 3>, amx_or_vnni<Amx, Kind, 4>};
  while (rows->kind != Kind) ++rows;
  for (int index = 0; index < rows->tile_count; ++index) vnni_tiles<Kind>[index] = rows->tiles[index];
  for (GemmMicrokernel* row = rows; row != end; ++row) {
    if (row->tiles[0].run != vnni_tiles<Kind>[0].run) continue;
    for (int index = 0; index < row->tile_count; ++index) {
      row->tiles[index] = {amx_rows, row->tiles[index].nr, kernels[index]};
    }
    row->isa = JUNCO_ISA_NAME;
    row->cost /= 4;  // The peak is eight times VNNI's, but loads and epilogues are no faster.
    row->row_block = 2 * amx_rows;
  }
}

template <typename Amx>
const DotKernels& extend_with_amx(const DotKernels& vnni) {
  static const DotKernels extended = [&] {
    // The table lasts as long as the process, like the constant ones.
    auto* const rows = new GemmMicrokernel[vnni.gemm.size];
    GemmMicrokernel* end = rows;
    for (size_t index = 0; index < vnni.gemm.size; ++index) {
      // AMX's loop takes no spills.
      if (vnni.gemm.rows[index].packer != &weight_spill_packer) *end++ = vnni.gemm.rows[index];
    }
    use_amx<Amx, GemmKind::q8>(rows, end);
    use_amx<Amx, GemmKind::qd8_f32>(rows, end);
    DotKernels kernels = vnni;
    kernels.gemm = {rows, static_cast<size_t>(end - rows)};
    return kernels;
  }();
  return extended;
}

/// This uses AMX even for one row. On Intel's cores `vdpbf16ps` is no faster than FMA, and it rounds differently, so
/// results would depend on how the rows were divided among threads.
template <typename Amx, int Vectors>
void amx_bf16_gemm(const GemmArgs& args) {
  const auto* panel = reinterpret_cast<const Bf16Panel*>(args.weights);
  AmxGemm<Amx, true>(args, AmxShape(args), Vectors, amx_epilogue<GemmKind::f32, Vectors>, panel->odd_runs)
      .run(args.weights + sizeof *panel);
}

template <typename Amx, typename Bf16>
constexpr GemmMicrokernel amx_bf16_row = bf16_row<Bf16>(0.25, 2 * amx_rows,
                                                        {{amx_rows, lanes, amx_bf16_gemm<Amx, 1>},
                                                         {amx_rows, 2 * lanes, amx_bf16_gemm<Amx, 2>},
                                                         {amx_rows, 3 * lanes, amx_bf16_gemm<Amx, 3>},
                                                         {amx_rows, 4 * lanes, amx_bf16_gemm<Amx, 4>}});

template <typename Amx, typename Bf16>
constexpr MatrixKernels matrix_kernels{extend_with_amx<Amx>, {&amx_bf16_row<Amx, Bf16>, 1}};

}  // namespace
}  // namespace junco::cpu
