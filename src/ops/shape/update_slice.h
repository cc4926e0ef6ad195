#pragma once

#include "graph/op.h"
#include "ops/indexing.h"

namespace junco {

/// The positions that `count` elements span when they are `step` apart.
constexpr int64_t strided_span(int64_t count, int64_t step) { return count == 0 ? 0 : (count - 1) * step + 1; }

/// DynamicUpdateSlice: input 0 with input 1 written over it, `step` apart along each axis. The update starts at the
/// indices in the optional input 2, clamped so that it fits. The output may alias input 0.
struct UpdateSlice final : Primitive {
  UpdateSlice() { step.fill(1); }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  /// Throws unless `update`, and `start` if there is one, suit a tensor of shape `whole`.
  void check_fit(const Shape& whole, const Value& update, const Value* start) const;

  /// Takes the `strides` of the whole tensor, and turns them into those of the updated region. Returns that region's
  /// offset, in the strides' unit. `start` may be absent.
  int64_t locate(const Shape& whole, const Shape& region, const TensorRef& start, Strides& strides,
                 Scratch& scratch) const;

  Strides step{};
};

}  // namespace junco
