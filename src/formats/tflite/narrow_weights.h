#pragma once

// Weights of 2 or 4 bits, and block-quantised weights, stay as the file stores them. A `Decompress` node writes the
// tensor that the file's ops read.

#include <optional>
#include <vector>

#include "formats/tflite/schema.h"
#include "ops/nn/decompress.h"

namespace junco::tflite {

/// A `Decompress` node that is not in a graph yet.
struct CompressedTensor {
  Decompress op;
  std::vector<Value> inputs;

  Node add_to(Graph& graph, ValueId output) const;

  /// The constant of type `type` that the node would compute.
  Value expanded(const ElementType& type) const;
};

/// Nothing unless the type's elements are smaller than a byte.
std::optional<StoredType> packed_type(fb::TensorType type);

/// The length of the blocks along the last axis of `weights`; 0 if they do not divide it, or span other axes.
int64_t block_size_of(const fb::BlockwiseQuantization& blocks, const Shape& weights);

/// Whether `parameters` is a constant with a number for each `block_size` elements along the last axis of `weights`.
bool is_per_block(const Value& parameters, Shape weights, int64_t block_size);

/// Integer zero points as int32. Throws unless each fits in a byte.
Value checked_zero_points(const Value& stored);

/// Gives each `Decompress` among the first `count` nodes the origin of its first reader. One without a reader is
/// replaced by its result.
void attribute_to_readers(Graph& graph, size_t count);

}  // namespace junco::tflite
