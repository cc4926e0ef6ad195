#pragma once

#include <cstdint>
#include <vector>

#include "backends/step.h"

namespace junco {

/// Whether a program's inputs and outputs are in memory that its instance keeps, or in buffers that each run is given.
enum class Memory { own, borrowed };

/// A value's location: in a constant, or at `offset` from a base address.
struct MemoryLocation {
  std::shared_ptr<const std::byte> constant;
  ptrdiff_t offset = -1;
  ptrdiff_t pitch = 0;
  ptrdiff_t part_step = 0;  ///< From one part of a split batch to the next; 0 for what the parts reuse.
  int base = 0;             ///< 0 for the arena. Inputs, and then outputs, count from 1.
};

/// Which steps use the memory at one base address.
struct BaseUse {
  int first_write = INT32_MAX;
  int last_read = -1;
  int updates = 0;  ///< The base that the first write can update in place; 0 if none.
};

struct MemoryPlan {
  /// Whether an input is no longer needed when an output of the same size is written, so that they can share memory.
  bool can_overwrite(ValueId input, ValueId output) const;

  std::vector<MemoryLocation> locations;  ///< By value.
  size_t arena_bytes = 0;
  std::vector<BaseUse> bases;
  Memory memory = Memory::own;
};

/// Assigns each value of the steps an offset in one arena; values that are never live together share memory. Inputs
/// and outputs are dense and outside the arena, and state has its own part of it. Copies that aliasing makes
/// unnecessary are removed.
///
/// For a split batch, inputs and outputs are `parts` times as large as the graph says.
MemoryPlan plan_memory(const Graph& graph, Steps& steps, int64_t parts = 1, Memory memory = Memory::own);

}  // namespace junco
