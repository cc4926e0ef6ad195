#include "backends/cpu/gemm/bf16_packing.h"

#include <cstring>

#include "backends/cpu/gemm/gemm.h"

namespace junco::cpu {
namespace {

int64_t bf16_panel_bytes(const Gemm& gemm, int64_t nr) {
  return int64_t{sizeof(Bf16Panel)} + nr * gemm.segments() * gemm.depth() * 4;
}

void pack_bf16(const Gemm& gemm, const WeightMatrix& weights, const Panel& panel, std::byte* packed, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const CopyKernel transpose_words = gemm.isa().vector->transpose(4);
  const int64_t nr = panel.tile.nr;
  const int64_t count = panel.columns.size();
  const int64_t k = gemm.segments() * gemm.run();
  const Rows matrix = weights.rows();
  const Rows columns =
      weights.k_major ? Rows{scratch.take<std::byte>(count * k * 4).data(), k * 4} : from(matrix, panel.columns.begin);
  if (weights.k_major) transpose_words(from(matrix, 0, panel.columns.begin * 4), columns, {k, count});

  const bool odd_runs = gemm.run() % 2 != 0;
  const int64_t pairs = gemm.segments() * gemm.depth();
  const Rows rounded{scratch.take<std::byte>(nr * pairs * 4).data(), pairs * 4};
  if (count < nr || odd_runs) std::memset(rounded.data, 0, nr * rounded.pitch);
  for (int64_t segment = 0; segment < gemm.segments(); ++segment) {
    gemm.kernel().stage(from(columns, 0, segment * gemm.run() * 4), from(rounded, 0, segment * gemm.depth() * 4),
                        {count, gemm.run()}, 0);
  }

  // The padding is cleared too, because packed weights are compared as bytes.
  std::byte* const start = packed + panel.offset;
  std::memset(start, 0, sizeof(Bf16Panel));
  reinterpret_cast<Bf16Panel*>(start)->odd_runs = odd_runs;
  transpose_words(rounded, {start + sizeof(Bf16Panel), nr * 4}, {nr, pairs});
}

}  // namespace

const Packer bf16_packer{bf16_panel_bytes, pack_bf16};

}  // namespace junco::cpu
