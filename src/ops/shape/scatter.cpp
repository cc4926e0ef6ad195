#include "ops/shape/scatter.h"

#include "ops/elementwise/binary_loops.h"
#include "ops/indexing.h"

namespace junco {
namespace {

/// Which slice of the output each update goes to, or -1 if it is skipped.
std::span<int64_t> slice_positions(const Scatter& op, const Call& call) {
  const auto depth = static_cast<int>(call.inputs[1].shape()[1]);
  const std::span<const int64_t> indices = read_as<int64_t>(call.inputs[1], call.scratch);
  const std::span<int64_t> positions = call.scratch.take<int64_t>(call.inputs[1].shape()[0]);
  const auto position_of = [&](std::span<const int64_t> index) {
    if (op.outside == Scatter::Outside::skip_negative && std::ranges::any_of(index, [](int64_t at) { return at < 0; }))
      return int64_t{-1};
    int64_t position = 0;
    for (int axis = 0; axis < depth; ++axis)
      position = position * op.shape[axis] + checked_index(index[axis], op.shape[axis]);
    return position;
  };
  for (size_t slice = 0; slice < positions.size(); ++slice)
    positions[slice] = position_of(indices.subspan(slice * depth, depth));
  return positions;
}

}  // namespace

std::vector<Shape> Scatter::infer(const Operands& in) const {
  require_same_dtype(in[0].type, in.result());
  require_same_dtype(in[2].type, in.result());
  require_type(!merge || is_number(in.result().dtype), in.result());
  require_integer(in[1].type);
  require(broadcast(in[0].shape, shape) == shape, "shape {} does not broadcast to {}", in[0].shape, shape);
  const Shape& indices = in[1].shape;
  require(indices.rank() == 2 && indices[1] <= shape.rank(), "indices of shape {} cannot index shape {}", indices,
          shape);
  Shape slices{indices[0]};
  for (auto axis = static_cast<int>(indices[1]); axis < shape.rank(); ++axis) slices.push_back(shape[axis]);
  require(in[2].shape == slices, "the updates must have shape {}, not {}", slices, in[2].shape);
  return {shape};
}

void Scatter::run(const Call& call) const {
  const TensorRef& base = call.inputs[0];
  const TensorRef& output = call.output();
  const int64_t count = shape.product(static_cast<int>(call.inputs[1].shape()[1]), shape.rank());
  const std::span<const int64_t> positions = slice_positions(*this, call);
  if (!merge) {
    copy_broadcast(base.bytes, base.shape(), output.bytes, shape, size_of(output.dtype()));
    return with_fixed_size(count * size_of(output.dtype()), [&](auto size) {
      for (size_t slice = 0; slice < positions.size(); ++slice) {
        if (positions[slice] >= 0)
          std::memcpy(output.bytes + positions[slice] * size, call.inputs[2].bytes + slice * size, size);
      }
    });
  }
  with_compute_type({output.dtype()}, [&, kind = *merge]<typename T>(T) {
    const T* updates = read_as<T>(call.inputs[2], call.scratch).data();
    write_as<T>(output, call.scratch, [&](std::span<T> results) {
      copy_broadcast(read_as<T>(base, call.scratch).data(), base.shape(), results.data(), shape, sizeof(T));
      for (const int64_t position : positions) {
        if (position >= 0) binary_loop(kind, &results[position * count], updates, &results[position * count], count);
        updates += count;
      }
    });
  });
}

}  // namespace junco
