#include "ops/shape/update_slice.h"

#include "ops/elements.h"

namespace junco {

void UpdateSlice::check_fit(const Shape& whole, const Value& update, const Value* start) const {
  require_rank(update, whole.rank(), "update");
  for (int axis = 0; axis < whole.rank(); ++axis) {
    require(strided_span(update.shape[axis], step[axis]) <= whole[axis], "an update of shape {} does not fit shape {}",
            update.shape, whole);
  }
  if (start == nullptr) return;
  require_integer(start->type);
  require(start->shape.elements() == whole.rank(), "the start must have {} numbers, but has shape {}", whole.rank(),
          start->shape);
}

std::vector<Shape> UpdateSlice::infer(const Operands& in) const {
  require_same_dtype(in[0].type, in.result());
  require_same_dtype(in[1].type, in.result());
  check_fit(in[0].shape, in[1], in.has(2) ? &in[2] : nullptr);
  return {in[0].shape};
}

int64_t UpdateSlice::locate(const Shape& whole, const Shape& region, const TensorRef& start, Strides& strides,
                            Scratch& scratch) const {
  Strides indices{};
  if (start) std::ranges::copy(read_as<int64_t>(start, scratch), indices.begin());
  int64_t first = 0;
  for (int axis = 0; axis < region.rank() && region.elements() > 0; ++axis) {
    first +=
        std::clamp<int64_t>(indices[axis], 0, whole[axis] - strided_span(region[axis], step[axis])) * strides[axis];
    if (region[axis] > 1) strides[axis] *= step[axis];
  }
  return first;
}

void UpdateSlice::run(const Call& call) const {
  const TensorRef& output = call.output();
  if (output.bytes != call.inputs[0].bytes) std::memcpy(output.bytes, call.inputs[0].bytes, output.value->byte_size());
  const Shape& region = call.inputs[1].shape();
  Strides strides = dense_strides(output.shape());
  const int64_t first = locate(output.shape(), region, call.input(2), strides, call.scratch);
  const size_t size = size_of(output.dtype());
  copy_strided(call.inputs[1].bytes, dense_strides(region), output.bytes + first * size, strides, region, size);
}

}  // namespace junco
