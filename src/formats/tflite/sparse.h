#pragma once

#include <memory>
#include <span>

#include "formats/tflite/schema.h"
#include "graph/graph.h"

namespace junco::tflite {

Sparsity describe(const fb::SparsityParameters& sparsity);

/// The dense elements of a sparse tensor whose stored ones are `stored`.
std::shared_ptr<const std::byte> densify(const Sparsity& sparsity, const Value& value,
                                         std::span<const std::byte> stored);

}  // namespace junco::tflite
