#pragma once

// The arguments and the table of the kernels for transformers' fused ops. The rules of api.h hold here too, except that
// strides count floats.

#include "backends/cpu/kernels/api.h"

namespace junco::cpu {

struct StridedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  ptrdiff_t row_stride = 0;
  ptrdiff_t column_stride = 0;
};

/// A row of numbers for each query.
struct QueryRows {
  float* data = nullptr;
  ptrdiff_t pitch = 0;
};

/// The most queries that any instruction set's attention kernel takes at once.
constexpr int64_t max_attention_tile = 48;

/// Attention for up to `TransformerKernels::attention_tile` queries that share their keys and values. The arrays have
/// that many entries, and repeat the last query's to fill them. ops/nn/attention.h explains the attributes.
struct AttentionArgs {
  int64_t count = 0;
  float* const* queries = nullptr;
  float* const* masks = nullptr;  ///< Null if there is no mask.
  float* const* results = nullptr;
  float* highest_scores = nullptr;  ///< Receives each query's highest score, after the mask.
  QueryRows scores = {};            ///< Optionally, what `score_few_queries` wrote for the same positions.

  StridedMatrix keys;  ///< A row for each position. One of its strides is one.
  StridedMatrix values;
  int64_t begin = 0, end = 0;              ///< The positions to attend to; there is at least one.
  int64_t zeros_begin = 0, zeros_end = 0;  ///< Positions at which every query's mask is zero.

  float scale = 1;
  float cap = 0;
  float beta = 1;
  bool mask_replaces = false;
};

/// An input of rotary embedding: the address of each row's first half, and the distance to its second.
struct RowHalves {
  float* const* rows = nullptr;
  ptrdiff_t to_high = 0;
};

struct TransformerKernels {
  int64_t attention_tile;
  int64_t (*attention_workspace)(const AttentionArgs&);  ///< In floats.
  void (*attention)(const AttentionArgs&, float* workspace);

  /// The first half of attention, for `VectorKernels::lanes` queries at most, so that threads can share it. It writes
  /// `scores` in whole vectors, with position `begin` first.
  void (*score_few_queries)(const AttentionArgs&, float* workspace);

  UnaryKernel rms_norm;  ///< Alpha is epsilon.
  void (*rotary_embedding)(RowHalves x, RowHalves cosines, RowHalves sines, Rows output, Extent);
};

}  // namespace junco::cpu
