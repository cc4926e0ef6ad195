#pragma once

#include "ops/fused.h"
#include "ops/strided_view.h"

namespace junco {

/// Scaled dot-product attention in float32: for each query, `softmax(beta * masked(capped(scale * K q))) V`.
///
/// The inputs are the queries, the keys and the values, and optionally a float32 mask and its `MaskSpans`. Each view
/// has an item for every query of every head. Queries that share their keys and values, as the heads of a group do in
/// grouped-query attention, have the same matrix as their item.
///
/// An optimised kernel may skip masked positions. It then assumes that their keys and values are finite. With an
/// additive mask, it also assumes that their scores are less than half the size of the mask's number, so that their
/// weights are zero. That can matter only for a mask as weak as -10,000, and a kernel skips nothing for a query whose
/// unmasked scores come anywhere near that size.
struct Attention final : Fused {
  int64_t macs(const Operands& in, const Shape& output) const override;

  StridedView queries;  ///< One row of adjacent columns.
  StridedView keys;     ///< A row for each position. Either the rows or the columns are adjacent.
  StridedView values;   ///< Likewise.
  StridedView mask;     ///< One column, which is a whole row as `MaskSpans` counts them.
  StridedView results;  ///< One row of adjacent columns, in the output.

  float scale = 1;
  float cap = 0;  ///< Unless it is zero, `capped(x)` is `cap * tanh(x)`.
  float beta = 1;
  bool mask_replaces = false;  ///< Whether the mask's numbers other than zero replace scores, or are added to them.
};

/// What attention needs to know of one row of its mask.
struct MaskSpan {
  int32_t begin;          ///< The positions before this are masked,
  int32_t end;            ///< and so are those from this on. A row that is masked throughout spans all its positions.
  int32_t zeros_end;      ///< The mask is zero from `begin` up to here.
  float highest_outside;  ///< The mask's largest number outside the span.
};

MaskSpan span_of_mask(const float* row, int32_t length);

/// A `MaskSpan`, stored as four int32, for each run of `length` elements of a float32 mask. It is an op of its own so
/// that all the layers that share a mask scan it once.
struct MaskSpans final : Primitive {
  explicit MaskSpans(int64_t length) : length(length) {}
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  int64_t length;
};

}  // namespace junco
