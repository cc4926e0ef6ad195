#pragma once

#include "graph/traits.h"
#include "ops/nn/matmul.h"

namespace junco {

/// The slices of input 0 along `axis` at the indices in input 1. The first `batch_axes` axes of both are batch axes.
struct Gather final : Primitive, GatherLike {
  /// Whether a negative index is an error, or counts from the end.
  enum class Outside { error, from_end };

  Gather(int64_t axis, int64_t batch_axes, Outside outside = Outside::error)
      : axis(axis), batch_axes(batch_axes), outside(outside) {}
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  /// The positions that `indices` stand for along an axis of `length`. Throws if one is outside it.
  std::span<int64_t> checked_indices(const TensorRef& indices, int64_t length, Scratch& scratch) const;

  int64_t axis;
  int64_t batch_axes;
  Outside outside;
};

/// The slices of input 0 at the coordinates along the last axis of input 1.
struct GatherNd final : Primitive, GatherLike {
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;
};

}  // namespace junco
