#pragma once

#include "backends/cpu/kernels/transformer_decode.h"
#include "backends/cpu/kernels/transformer_prefill.h"
#include "backends/cpu/kernels/transformer_rows.h"

namespace junco::cpu {
namespace {

/// With the queries in the lanes, a single vector of them would leave the multipliers waiting for loads.
inline bool has_few_queries(const AttentionArgs& args) { return args.count <= lanes; }

inline int64_t attention_workspace(const AttentionArgs& args) {
  return has_few_queries(args) ? FewQueriesLayout(args).size : query_tile_workspace(args);
}

inline void attention(const AttentionArgs& args, float* workspace) {
  has_few_queries(args) ? attend_few_queries(args, workspace) : attend_query_tile(args, workspace);
}

static_assert(query_tile <= max_attention_tile);

constexpr TransformerKernels transformer_kernels{
    .attention_tile = query_tile,
    .attention_workspace = attention_workspace,
    .attention = attention,
    .score_few_queries = score_few_queries,
    .rms_norm = rms_norm,
    .rotary_embedding = rotary_embedding,
};

}  // namespace
}  // namespace junco::cpu
