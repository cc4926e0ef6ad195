#pragma once

// Weights of under eight bits, and those with a scale for each block, are widened as they are read.

#include <memory>
#include <span>

#include "formats/tflite/schema.h"
#include "graph/graph.h"

namespace junco::tflite {

/// The bits of an element of a type that packs several into a byte; 0 for any other type.
int packed_bits(fb::TensorType type);

/// A byte for each of the `count` elements of a packed `type`.
std::shared_ptr<const std::byte> unpack(fb::TensorType type, std::span<const std::byte> packed, int64_t count);

/// Whether `scales` is a constant with a number for each `block_size` elements along the last axis of `weights`.
bool are_block_scales(const Value& scales, Shape weights, int64_t block_size);

/// The float32 constant that 8-bit `weights` stand for, given such scales.
Value scale_blocks(const Value& weights, const Value& scales, int64_t block_size);

}  // namespace junco::tflite
