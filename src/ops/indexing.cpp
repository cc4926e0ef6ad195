#include "ops/indexing.h"

#include "base/fail.h"

namespace junco {

Strides dense_strides(const Shape& shape) {
  Strides strides{};
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.product(axis + 1, shape.rank());
  return strides;
}

Strides broadcast_strides(const Shape& from, const Shape& to) {
  const Strides dense = dense_strides(from);
  Strides strides{};
  for (int axis = 0; axis < from.rank(); ++axis) {
    strides[axis + to.rank() - from.rank()] = from[axis] == 1 ? 0 : dense[axis];
  }
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[axis + result.rank() - shorter.rank()];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1, "shapes {} and {} do not broadcast", a, b);
    if (size == 1) size = shorter[axis];
  }
  return result;
}

int resolve_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace junco
