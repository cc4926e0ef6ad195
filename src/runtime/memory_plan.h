#pragma once

#include <vector>

#include "backends/step.h"

namespace junco {

/// Whose memory a program's inputs and outputs lie in: its arena's, or whatever each run is given.
enum class Memory { own, borrowed };

/// Where a value lies: in a constant, or at `offset` from a base.
struct Place {
  std::shared_ptr<const std::byte> constant;
  ptrdiff_t offset = -1;
  ptrdiff_t pitch = 0;
  ptrdiff_t part_step = 0;  ///< From one part of a split batch to the next; 0 for what the parts reuse.
  int base = 0;             ///< 0 for the arena. Borrowed inputs, and then outputs, count from 1.
};

struct MemoryPlan {
  std::vector<Place> places;  ///< By value.
  size_t arena_bytes = 0;
  int borrowed = 0;  ///< How many bases there are besides the arena.
};

/// Lays every value of the steps out in one arena, where those that are never alive together share memory. Inputs,
/// outputs and state are dense and have memory of their own. Steps that the layout makes needless are removed.
///
/// Inputs and outputs get room for `parts` times what the graph says.
MemoryPlan plan_memory(const Graph& graph, Steps& steps, int64_t parts = 1, Memory memory = Memory::own);

}  // namespace junco
