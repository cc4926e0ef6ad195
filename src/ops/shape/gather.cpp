#include "ops/shape/gather.h"

#include "ops/elements.h"
#include "ops/indexing.h"

namespace junco {
namespace {

int batch_dims(const Gather& op, const Shape& indices) {
  return static_cast<int>(op.batch_axes < 0 ? op.batch_axes + indices.rank() : op.batch_axes);
}

}  // namespace

std::vector<Shape> Gather::infer(const Operands& in) const {
  require_same_dtype(in[0].type, in.result());
  require_integer(in[1].type);
  const Shape& indices = in[1].shape;
  Shape shape = in[0].shape;
  const int along = resolve_axis(axis, shape.rank());
  const int batch_rank = batch_dims(*this, indices);
  require(batch_rank >= 0 && batch_rank <= std::min(along, indices.rank()) &&
              std::equal(shape.begin(), shape.begin() + batch_rank, indices.begin()),
          "shapes {} and {} do not share {} batch axes before axis {}", shape, indices, batch_axes, along);
  shape.erase(along);
  for (int position = indices.rank() - 1; position >= batch_rank; --position) shape.insert(along, indices[position]);
  return {shape};
}

std::span<int64_t> Gather::checked_indices(const TensorRef& indices, int64_t length, Scratch& scratch) const {
  const std::span<int64_t> positions = read_stored<int64_t>(indices, scratch);
  for (int64_t& index : positions)
    index = checked_index(outside == Outside::from_end && index < 0 ? index + length : index, length);
  return positions;
}

void Gather::run(const Call& call) const {
  const Shape& shape = call.inputs[0].shape();
  const int along = resolve_axis(axis, shape.rank());
  const int batch_rank = batch_dims(*this, call.inputs[1].shape());
  const int64_t length = shape[along];
  const std::span<int64_t> indices = checked_indices(call.inputs[1], length, call.scratch);
  const size_t per_batch = indices.size() / shape.product(0, batch_rank);
  const int64_t rows_per_batch = shape.product(batch_rank, along);
  with_fixed_size(shape.product(along + 1, shape.rank()) * size_of(call.output().dtype()), [&](auto size) {
    const std::byte* row = call.inputs[0].bytes;
    std::byte* output = call.output().bytes;
    for (size_t first = 0; first < indices.size(); first += per_batch) {
      for (int64_t left = rows_per_batch; left > 0; --left, row += length * size) {
        for (const int64_t index : indices.subspan(first, per_batch)) {
          std::memcpy(std::exchange(output, output + size), row + index * size, size);
        }
      }
    }
  });
}

std::vector<Shape> GatherNd::infer(const Operands& in) const {
  require_same_dtype(in[0].type, in.result());
  require_integer(in[1].type);
  const Shape& source = in[0].shape;
  Shape shape = in[1].shape;
  const int64_t depth = shape.back();
  require(shape.rank() > 0 && depth <= source.rank(), "indices of shape {} cannot index shape {}", shape, source);
  shape.erase(shape.rank() - 1);
  for (auto axis = static_cast<int>(depth); axis < source.rank(); ++axis) shape.push_back(source[axis]);
  return {shape};
}

void GatherNd::run(const Call& call) const {
  const Shape& shape = call.inputs[0].shape();
  const auto depth = static_cast<int>(call.inputs[1].shape().back());
  const int64_t* index = read_as<int64_t>(call.inputs[1], call.scratch).data();
  with_fixed_size(shape.product(depth, shape.rank()) * size_of(call.output().dtype()), [&](auto size) {
    const std::byte* end = call.output().bytes + call.output().value->byte_size();
    for (std::byte* output = call.output().bytes; output < end; output += size) {
      int64_t position = 0;
      for (int axis = 0; axis < depth; ++axis) position = position * shape[axis] + checked_index(*index++, shape[axis]);
      std::memcpy(output, call.inputs[0].bytes + position * size, size);
    }
  });
}

}  // namespace junco
