#pragma once

namespace junco {

struct CpuInfo {
  const char* name = "";

  // Each feature includes those that it builds on.
  bool avx2 = false;    ///< With FMA.
  bool avx512 = false;  ///< F, BW, DQ and VL, with BMI2.
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_vbmi = false;
  bool avx512_bf16 = false;
  bool amx = false;  ///< For int8 and bfloat16, in a version of Linux that supports it. See `request_amx`.
  bool has_fast_bf16_vectors =
      false;  ///< AMD's `vdpbf16ps` does twice the work of FMA in the same time; Intel's does not.
  bool double_pumps_avx512 = false;         ///< Zen 4 runs a 512-bit instruction as two halves.
  bool has_one_integer_multiplier = false;  ///< For vectors, as in Zen to Zen 2. Later cores have two.
  bool prefers_one_stream = false;          ///< Zen 4 reads memory fastest from first to last.
  bool neon_dot = false;
  bool neon_i8mm = false;
  bool neon_float16 = false;         ///< Arithmetic, not just conversion.
  bool splits_vector_loads = false;  ///< The Cortex-A55 overlaps 64-bit loads with arithmetic, but not 128-bit ones.

  // One core's share of each data cache, or a common size where the real one is unknown.
  int l1_bytes = 32 << 10;
  int l2_bytes = 512 << 10;
};

/// Detected at the first call.
const CpuInfo& host_cpu();

/// Asks Linux to let the process use AMX, and remembers the answer. The permission covers all threads and forked
/// children. It makes signal frames 8 KiB larger, so Linux refuses it while a thread has a small `sigaltstack`, and
/// rejects such a stack afterwards. For that reason it is not requested until a kernel needs it.
bool request_amx();

}  // namespace junco
