#pragma once

#include "graph/op.h"

namespace junco {

/// The orthonormal Walsh-Hadamard transform of each block of `size` elements, a power of two, along the last axis.
struct Hadamard final : Primitive {
  explicit Hadamard(int64_t size) : size(size) {}
  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  int64_t size;
};

}  // namespace junco
