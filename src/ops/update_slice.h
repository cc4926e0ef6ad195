#pragma once

#include "graph/op.h"
#include "ops/indexing.h"

namespace junco {

/// Input 0 with input 1 written over it, `step` apart along each axis. The box starts at the positions in the optional
/// input 2, or as near to them as it fits. The output may be input 0's own memory.
struct UpdateSlice final : Primitive {
  UpdateSlice() { step.fill(1); }
  std::string name() const override { return "UpdateSlice"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  Strides step{};
};

/// `id` with its elements `steps` apart along each axis, and the scalar `filler` between them.
ValueId dilated(Editor& editor, ValueId id, const std::vector<int64_t>& steps, ValueId filler);

/// Input 0, `dilated` by the steps in input 1 with the scalar in input 2.
struct Dilate final : Composite {
  std::string name() const override { return "Dilate"; }
  void expand(const Operands& in, Editor& editor) const override;
};

/// Matrices with the rows of input 0 as their diagonals. The rest is from the matrices in input 1, or else zero.
struct SetDiagonal final : Composite {
  std::string name() const override { return "SetDiagonal"; }
  void expand(const Operands& in, Editor& editor) const override;
};

}  // namespace junco
