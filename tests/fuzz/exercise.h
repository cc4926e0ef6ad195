#pragma once

#include "junco/model.h"

namespace junco::fuzz {

/// Low enough that any input is quick.
constexpr ModelLimits tight_limits{
    .tensor_bytes = 128 << 10, .memory_bytes = 16 << 20, .load_work = 2 << 20, .inlined_nodes = 20'000};

/// Describes the model, builds an engine and runs it on awkward data. At times it also resizes or converts it.
void exercise(const Model& model);

}  // namespace junco::fuzz
