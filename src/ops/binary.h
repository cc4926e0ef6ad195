#pragma once

#include "graph/op.h"
#include "ops/kinds.h"

namespace junco {

/// A function of each pair of elements, with NumPy's broadcasting.
struct Binary final : Primitive {
  explicit Binary(BinaryKind kind) : kind(kind) {}
  std::string name() const override;
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  BinaryKind kind;
};

/// `condition ? a : b` for each element, with broadcasting.
struct Select final : Primitive {
  /// With `by_first_axis`, a condition of rank 1 chooses whole slices along the first axis.
  explicit Select(bool by_first_axis = false) : by_first_axis(by_first_axis) {}
  std::string name() const override { return "Select"; }
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  bool by_first_axis;
};

}  // namespace junco
