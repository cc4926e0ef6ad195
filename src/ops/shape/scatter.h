#pragma once

#include "graph/editor.h"
#include "ops/elements.h"
#include "ops/kinds.h"
#include "ops/shape/broadcast.h"
#include "ops/shape/reshape.h"

namespace junco {

/// Broadcasts input 0 to `shape`, and applies each slice of input 2 at the coordinates in that row of input 1.
struct Scatter final : Primitive {
  /// Whether an update with a negative index is an error or is skipped. An index past the end is always an error.
  enum class Outside { error, skip_negative };

  Scatter(const Shape& shape, std::optional<BinaryKind> merge, Outside outside = Outside::error)
      : shape(shape), merge(merge), outside(outside) {}

  std::vector<Shape> infer(const Operands& in) const override;
  void run(const Call& call) const override;

  Shape shape;
  std::optional<BinaryKind> merge;  ///< The reduction. Without one, an update overwrites.
  Outside outside;
};

/// Merges the first axes of `id`, which must equal `leading`, into one.
inline ValueId flatten_leading_axes(Editor& editor, ValueId id, const Shape& leading) {
  Shape shape = editor[id].shape;
  require(shape.rank() >= leading.rank() && std::equal(leading.begin(), leading.end(), shape.begin()),
          "the updates' shape {} must start with the indices' shape {}", shape, leading);
  for (int axis = 0; axis < leading.rank(); ++axis) shape.erase(0);
  shape.insert(0, leading.elements());
  return reshaped(editor, id, shape);
}

/// Adds the updates in input 1 to zeros of the shape in input 2, at the coordinates along the last axis of input 0.
struct ScatterNd final : Composite {
  void expand(const Operands& in, Editor& editor) const override {
    const Shape shape(in.integers(2, "shape"));
    Shape leading = in[0].shape;
    require(leading.rank() > 0, "the indices cannot be a scalar");
    leading.erase(leading.rank() - 1);
    editor.emit_to(in.output_id(), Scatter(shape, BinaryKind::add),
                   {editor.add_value(zeros_of(in.result(), {})), flatten_leading_axes(editor, in.id(0), leading),
                    flatten_leading_axes(editor, in.id(1), leading)});
  }
};

/// A dense tensor from indices (input 0), a shape (1), values (2) and a scalar default value (3).
struct SparseToDense final : Composite {
  void expand(const Operands& in, Editor& editor) const override {
    const Shape shape(in.integers(1, "shape"));
    const int64_t count = in[0].shape.rank() == 0 ? 1 : in[0].shape[0];
    const ValueId values = editor.emit(Broadcast(in[2].shape, {count}), {in.id(2)});
    editor.emit_to(in.output_id(), Scatter(shape, std::nullopt),
                   {reshaped(editor, in.id(3), {}), reshaped(editor, in.id(0), {count, shape.rank()}), values});
  }
};

}  // namespace junco
