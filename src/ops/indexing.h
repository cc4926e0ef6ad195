#pragma once

#include <array>
#include <cstdint>

#include "junco/shape.h"

namespace junco {

/// How far apart, in elements, neighbours along each axis are.
using Strides = std::array<int64_t, Shape::max_rank>;

Strides dense_strides(const Shape& shape);

/// Strides that read a dense tensor of shape `from` as if it were repeated to shape `to`.
Strides broadcast_strides(const Shape& from, const Shape& to);

/// NumPy's broadcasting rule. Throws if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);

/// `axis`, counted from the end if negative. Throws if a tensor of `rank` has no such axis.
int resolve_axis(int64_t axis, int rank);

/// Calls `visit(offsets)` for each position in `shape`, in row-major order, with its offset under each of `strides`.
template <size_t N, typename Visit>
void walk(const Shape& shape, const std::array<Strides, N>& strides, const Visit& visit) {
  Strides position{};
  std::array<int64_t, N> offsets{};
  for (int64_t left = shape.elements(); left > 0; --left) {
    visit(offsets);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const bool wraps = ++position[axis] == shape[axis];
      for (size_t n = 0; n < N; ++n) offsets[n] += strides[n][axis] * (wraps ? 1 - shape[axis] : 1);
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

}  // namespace junco
