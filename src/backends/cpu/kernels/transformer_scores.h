#pragma once

// What the two attention kernels share.

#include "backends/cpu/kernels/transformer_api.h"
#include "backends/cpu/simd/math.h"

namespace junco::cpu {
namespace {

constexpr int floats_per_line = 16;

using FourFloats = float __attribute__((vector_size(16)));

JUNCO_INLINE StridedMatrix rows_between(StridedMatrix matrix, int64_t begin, int64_t end) {
  matrix.data += begin * matrix.row_stride;
  matrix.rows = end - begin;
  return matrix;
}

JUNCO_INLINE StridedMatrix transposed(const StridedMatrix& matrix) {
  return {matrix.data, matrix.columns, matrix.rows, matrix.column_stride, matrix.row_stride};
}

[[gnu::noinline]] inline void apply_soft_cap(F32* scores, int64_t vectors, float cap) {
  for (int64_t i = 0; i < vectors; ++i) scores[i] = cap * tanh(scores[i]);
}

JUNCO_INLINE F32 masked(F32 scores, F32 mask, bool replaces) {
  return replaces ? (mask == 0.0f ? scores : mask) : scores + mask;
}

}  // namespace
}  // namespace junco::cpu
