// The microkernels that use Intel's AMX. JUNCO_TABLE names the result.

#include "backends/cpu/gemm/amx_table.h"
#include "backends/cpu/gemm/bf16_instructions.h"
#include "platform/cpu.h"

namespace junco::cpu {
namespace {

/// These are in assembly because g++ 12's intrinsics do not tell the compiler all of the memory that they touch.
struct AmxInstructions {
  static bool is_allowed() { return request_amx(); }

  JUNCO_INLINE static void load_config(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  JUNCO_INLINE static void store_config(TileConfig& config) { asm volatile("sttilecfg %0" : "=m"(config)); }
  JUNCO_INLINE static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  JUNCO_INLINE static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  JUNCO_INLINE static void load(const void* address, ptrdiff_t pitch) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(address), "r"(pitch), "i"(Tile) : "memory");
  }

  template <int Tile>
  JUNCO_INLINE static void store(void* address, ptrdiff_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(address), "r"(pitch), "i"(Tile) : "memory");
  }

  /// Unless they are bfloat16, operands are unsigned bytes and weights are signed bytes.
  template <bool Bfloat, int Sums, int Operands, int Weights>
  JUNCO_INLINE static void multiply() {
    if constexpr (Bfloat) {  // NOLINT(bugprone-branch-clone): the check does not compare assembly.
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Operands), "i"(Weights));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Operands), "i"(Weights));
    }
  }
};

}  // namespace

extern const MatrixKernels JUNCO_TABLE;
constinit const MatrixKernels JUNCO_TABLE = matrix_kernels<AmxInstructions, Avx512Bf16>;

}  // namespace junco::cpu
