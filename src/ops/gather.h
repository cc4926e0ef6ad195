#pragma once

#include "graph/op.h"

namespace junco {

/// The slices of input 0 along `axis` that the indices in input 1 name. The first `batch_axes` of both go together.
struct Gather final : Primitive {
  Gather(int64_t axis, int64_t batch_axes) : axis(axis), batch_axes(batch_axes) {}
  std::string name() const override { return "Gather"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  int64_t axis;
  int64_t batch_axes;
};

/// The slices of input 0 at the positions that lie along the last axis of input 1.
struct GatherNd final : Primitive {
  std::string name() const override { return "GatherNd"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;
};

}  // namespace junco
