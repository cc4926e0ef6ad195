#pragma once

// Test doubles for CPUs with AMX and with AVX-512's bfloat16 instructions. They need only AVX2.

#include "backends/cpu/gemm/amx_api.h"

namespace junco::cpu {

extern const MatrixKernels matrix_amx_double;
extern const GemmTable half_bf16_double;

/// What a test can set and see of the calling thread's tiles.
struct AmxDoubleState {
  bool is_allowed;
  int64_t products;
  uint8_t config[64];  ///< As `sttilecfg` stores it.
};

AmxDoubleState& amx_double_state();

}  // namespace junco::cpu
