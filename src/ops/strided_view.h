#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/indexing.h"

namespace junco {

/// A list of matrices that lie in a dense tensor. With one, a fused op reads an operand from where it was before it was
/// reshaped, transposed, sliced or repeated. Offsets and strides count elements, and are never negative.
struct StridedView {
  struct Axis {
    int64_t size = 1;
    int64_t stride = 0;

    friend bool operator==(const Axis&, const Axis&) = default;
  };

  /// A tensor of `shape` as a list of its rows, each a matrix of one row.
  static StridedView of_rows(const Shape& shape);

  /// The same elements in another tensor, if strides can describe them. This view is of a tensor of `shape`, whose
  /// element at position p is the other's element `first + dot(p, strides)`.
  std::optional<StridedView> through(const Shape& shape, const Strides& strides, int64_t first = 0) const;

  int64_t item_count() const;

  /// The length of the runs of neighbouring items that are one and the same matrix.
  int64_t repeats() const { return !items.empty() && items[0].stride == 0 ? items[0].size : 1; }

  /// Fills `addresses` with those of consecutive items, from item `first` on, in a tensor that starts at `data`.
  void locate(float* data, int64_t first, std::span<float*> addresses) const;

  friend bool operator==(const StridedView&, const StridedView&) = default;

  int64_t offset = 0;
  std::vector<Axis> items;  ///< The axes along which the matrices are numbered, innermost first.
  Axis rows;
  Axis columns;
};

}  // namespace junco
