// Times each GEMM microkernel that this CPU supports, and prints its share of the core's peak for its instruction.
//
//   junco_bench_microkernels [TEXT]    times only the kernels whose name contains TEXT
//
// The operands stay in the L1 or L2 cache, so this measures the kernels and their epilogues, and not memory.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <string>
#include <string_view>

#include "support/gemm_problem.h"

namespace junco::cpu {
namespace {

/// A loop of one instruction on registers only, with enough independent sums to hide its latency.
struct PeakLoop {
  std::string_view isa;
  int operand_bits;
  const char* instruction;
  int macs;  ///< For each instruction.
  void (*run)();
  bool is_for_narrow_weights = false;
};

constexpr int peak_sums = 12;
constexpr int peak_iterations = 20000;

// In `code`, \i is the number of a sum's register, 13 is a temporary, and 14 and 15 are the operands. The registers
// start as zeros, since subnormal floats would be slow.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pieces of assembly.
#define JUNCO_FOR_SUMS(code) ".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" code "\n.endr\n"
#define JUNCO_FOR_ALL(code) ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,13,14,15\n" code "\n.endr\n"
#define JUNCO_REGISTERS(r) \
  r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9", r "10", r "11", r "13", r "14", r "15"
#define JUNCO_LOOP(assembly, r)                                    \
  [] {                                                             \
    int64_t left = peak_iterations;                                \
    asm volatile(assembly : "+r"(left)::"cc", JUNCO_REGISTERS(r)); \
  }

#if defined(__x86_64__)
#define JUNCO_SSE(code) \
  JUNCO_LOOP(JUNCO_FOR_ALL("pxor %%xmm\\i, %%xmm\\i") "1:" JUNCO_FOR_SUMS(code) "dec %0; jnz 1b", "xmm")
#define JUNCO_AVX(code) JUNCO_LOOP("vzeroall\n1:" JUNCO_FOR_SUMS(code) "dec %0; jnz 1b; vzeroupper", "xmm")
#define JUNCO_DOT(name, r) JUNCO_AVX(name " %%" r "14, %%" r "15, %%" r "\\i")
#define JUNCO_MADD(r) JUNCO_AVX("vpmaddwd %%" r "14, %%" r "15, %%" r "13; vpaddd %%" r "13, %%" r "\\i, %%" r "\\i")
#define JUNCO_MADDUBS(r, then) \
  JUNCO_AVX("vpmaddubsw %%" r "14, %%" r "15, %%" r "13;" then " %%" r "13, %%" r "\\i, %%" r "\\i")
#define JUNCO_WIDEN(r) "vpmaddwd %%" r "14, %%" r "13, %%" r "13; vpaddd"

constexpr PeakLoop peak_loops[] = {
    {"portable", 32, "mulps + addps", 4,
     JUNCO_SSE("movaps %%xmm14, %%xmm13; mulps %%xmm15, %%xmm13; addps %%xmm13, %%xmm\\i")},
    {"portable", 16, "pmaddwd + paddd", 8,
     JUNCO_SSE("movdqa %%xmm14, %%xmm13; pmaddwd %%xmm15, %%xmm13; paddd %%xmm13, %%xmm\\i")},
    {"avx2", 32, "vfmadd231ps", 8, JUNCO_DOT("vfmadd231ps", "ymm")},
    {"avx2", 16, "vpmaddwd + vpaddd", 16, JUNCO_MADD("ymm")},
    {"avx2", 8, "vpmaddubsw + vpaddw", 32, JUNCO_MADDUBS("ymm", "vpaddw"), true},
    {"avx2", 8, "vpmaddubsw + vpmaddwd + vpaddd", 32, JUNCO_MADDUBS("ymm", JUNCO_WIDEN("ymm"))},
    {"avxvnni", 16, "vpdpwssd", 16, JUNCO_DOT("%{vex%} vpdpwssd", "ymm")},
    {"avxvnni", 8, "vpdpbusd", 32, JUNCO_DOT("%{vex%} vpdpbusd", "ymm")},
    {"avx512", 32, "vfmadd231ps", 16, JUNCO_DOT("vfmadd231ps", "zmm")},
    {"avx512", 16, "vpmaddwd + vpaddd", 32, JUNCO_MADD("zmm")},
    {"avx512", 8, "vpmaddubsw + vpaddw", 64, JUNCO_MADDUBS("zmm", "vpaddw"), true},
    {"avx512", 8, "vpmaddubsw + vpmaddwd + vpaddd", 64, JUNCO_MADDUBS("zmm", JUNCO_WIDEN("zmm"))},
    {"avx512vnni256", 16, "vpdpwssd", 16, JUNCO_DOT("vpdpwssd", "ymm")},
    {"avx512vnni256", 8, "vpdpbusd", 32, JUNCO_DOT("vpdpbusd", "ymm")},
    {"avx512vnni", 16, "vpdpwssd", 32, JUNCO_DOT("vpdpwssd", "zmm")},
    {"avx512vnni", 8, "vpdpbusd", 64, JUNCO_DOT("vpdpbusd", "zmm")},
};
#else
#define JUNCO_NEON(code)                                                                                \
  JUNCO_LOOP(".arch armv8.2-a+dotprod+i8mm\n" JUNCO_FOR_ALL("movi v\\i\\().4s, 0") "1:" JUNCO_FOR_SUMS( \
                 code) "subs %0, %0, 1; b.ne 1b",                                                       \
             "v")

constexpr PeakLoop peak_loops[] = {
    {"neon", 32, "fmla", 4, JUNCO_NEON("fmla v\\i\\().4s, v14.4s, v15.s[0]")},
    {"neon", 16, "smlal", 4, JUNCO_NEON("smlal v\\i\\().4s, v14.4h, v15.h[0]")},
    {"neondot", 8, "sdot", 16, JUNCO_NEON("sdot v\\i\\().4s, v14.16b, v15.4b[0]")},
    {"neoni8mm", 8, "smmla", 32, JUNCO_NEON("smmla v\\i\\().4s, v14.16b, v15.16b")},
};
#endif
// NOLINTEND(bugprone-macro-parentheses)

/// The best of many short timings, which other processes disturb least.
template <typename Work>
double gmacs_per_second(double macs, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::milliseconds(50); Clock::now() < end;) {
    const auto start = Clock::now();
    work();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return macs / best.count();
}

void time_microkernel(const Isa& isa, const GemmMicrokernel& row, const GemmTile& tile, const std::string& name) {
  constexpr int64_t k = 192;  // With a power of two, the rows would compete for a few sets of the cache.
  constexpr int repeats = 4;
  // Expanding a panel is shared by the rows, and centring the rows by the panels.
  const int64_t m = tile.mr == 1 ? 1 : (row.expand != nullptr ? 12 : 2) * tile.mr;
  const int64_t n = (tile.nr == row.tiles[row.tile_count - 1].nr ? 16 : 1) * tile.nr;
  const int input_shift = caps(row) ? -80 : 0;  // As after a ReLU.
  GemmProblem problem(isa, row,
                      {.m = m, .n = n, .run = k, .block = min_block, .limit = 48, .input_shift = input_shift});
  const double rate = gmacs_per_second(static_cast<double>(repeats * m * n * k), [&] {
    for (int i = 0; i < repeats; ++i) problem.multiply();
  });
  std::printf("%-32s %8.1f", name.c_str(), rate);
  for (const PeakLoop& loop : peak_loops) {
    if (loop.isa != row.isa || loop.operand_bits != row.operand.bits) continue;
    if (loop.is_for_narrow_weights && row.stored.bits == 0) continue;
    const double peak = gmacs_per_second(static_cast<double>(peak_iterations) * peak_sums * loop.macs, loop.run);
    std::printf(" %8.1f %5.0f%%  %s", peak, 100 * rate / peak, loop.instruction);
    break;
  }
  std::printf("\n");
}

}  // namespace
}  // namespace junco::cpu

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  using namespace junco::cpu;
  const std::string_view wanted = count > 1 ? arguments[1] : "";
  std::printf("%-32s %8s %8s %6s  %s\n", "microkernel", "GMAC/s", "peak", "share", "instruction");
  std::set<std::string> seen;  // Several instruction sets share their float kernels.
  for (const Isa* isa : supported_isas()) {
    for_each_microkernel(*isa, [&](const GemmMicrokernel& row, const GemmTile& tile, const std::string& name) {
      if (name.find(wanted) != std::string::npos && seen.insert(name).second) time_microkernel(*isa, row, tile, name);
    });
  }
}
