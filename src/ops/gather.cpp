#include "ops/gather.h"

#include <cstring>

#include "base/fail.h"
#include "ops/elements.h"
#include "ops/indexing.h"

namespace junco {
namespace {

void check_types(const Operands& in) {
  require_same_dtype(in[0].type, in.result());
  require_type(is_integer(in[1].dtype()), in[1].type);
}

int64_t checked(int64_t index, int64_t size) {
  if (index < 0 || index >= size) fail(ErrorCategory::runtime, "index {} is outside an axis of size {}", index, size);
  return index;
}

int shared_axes(const Gather& op, const Shape& indices) {
  return static_cast<int>(op.batch_axes < 0 ? op.batch_axes + indices.rank() : op.batch_axes);
}

}  // namespace

std::vector<Shape> Gather::infer(const Operands& in) const {
  check_types(in);
  const Shape& indices = in[1].shape;
  Shape shape = in[0].shape;
  const int along = resolve_axis(axis, shape.rank());
  const int shared = shared_axes(*this, indices);
  require(shared >= 0 && shared <= std::min(along, indices.rank()) &&
              std::equal(shape.begin(), shape.begin() + shared, indices.begin()),
          "shapes {} and {} do not share {} batch axes before axis {}", shape, indices, batch_axes, along);
  shape.erase(along);
  for (int position = indices.rank() - 1; position >= shared; --position) shape.insert(along, indices[position]);
  return {shape};
}

void Gather::run(const Call& call) const {
  const Shape& shape = call.inputs[0].shape();
  const int along = resolve_axis(axis, shape.rank());
  const int shared = shared_axes(*this, call.inputs[1].shape());
  const std::span<int64_t> indices = read_stored<int64_t>(call.inputs[1], call.scratch);
  const size_t per_batch = indices.size() / shape.product(0, shared);
  const size_t size = shape.product(along + 1, shape.rank()) * size_of(call.output().dtype());
  std::byte* output = call.output().bytes;
  for (int64_t outer = 0; outer < shape.product(0, along); ++outer) {
    for (const int64_t index : indices.subspan(outer / shape.product(shared, along) * per_batch, per_batch)) {
      std::memcpy(output, call.inputs[0].bytes + (outer * shape[along] + checked(index, shape[along])) * size, size);
      output += size;
    }
  }
}

std::vector<Shape> GatherNd::infer(const Operands& in) const {
  check_types(in);
  const Shape& source = in[0].shape;
  Shape shape = in[1].shape;
  const int64_t depth = shape.back();
  require(shape.rank() > 0 && depth <= source.rank(), "indices of shape {} do not fit shape {}", shape, source);
  shape.erase(shape.rank() - 1);
  for (auto axis = static_cast<int>(depth); axis < source.rank(); ++axis) shape.push_back(source[axis]);
  return {shape};
}

void GatherNd::run(const Call& call) const {
  const Shape& shape = call.inputs[0].shape();
  const auto depth = static_cast<int>(call.inputs[1].shape().back());
  const std::span<int64_t> indices = read_stored<int64_t>(call.inputs[1], call.scratch);
  const size_t size = shape.product(depth, shape.rank()) * size_of(call.output().dtype());
  for (size_t slice = 0; slice < call.output().value->byte_size() / size; ++slice) {
    int64_t position = 0;
    for (int axis = 0; axis < depth; ++axis) {
      position = position * shape[axis] + checked(indices[slice * depth + axis], shape[axis]);
    }
    std::memcpy(call.output().bytes + slice * size, call.inputs[0].bytes + position * size, size);
  }
}

}  // namespace junco
