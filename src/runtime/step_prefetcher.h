#pragma once

#include <span>
#include <vector>

#include "runtime/memory_plan.h"

namespace junco {

/// Prefetches the parameters of the steps that are about to run.
///
/// A large model's weights push everything else out of the caches. Each step would then begin with a chain of cache
/// misses, on its own members and on the arrays that those point to, while the memory bus stands idle.
class StepPrefetcher {
 public:
  /// Below this size of weights and arena, the parameters stay in the L2 cache, and prefetching them only takes time.
  static constexpr size_t min_model_bytes = size_t{1} << 20;

  /// One that does nothing.
  StepPrefetcher() = default;
  StepPrefetcher(const Graph& graph, const Steps& steps, const MemoryPlan& plan);

  /// Call it before the step at `position` runs.
  void prefetch(size_t position, std::span<const View> views) const {
    if (position + lead + 1 < starts_.size()) prefetch_step(position + lead, views);
  }

  /// What it prefetches for the step at `position`, besides the views.
  std::span<const uintptr_t> lines_of(size_t position) const;

 private:
  /// Some steps take less time than a cache miss.
  static constexpr size_t lead = 2;

  struct Start {
    uint32_t line, value;
  };

  void prefetch_step(size_t position, std::span<const View> views) const;

  std::vector<uintptr_t> lines_;
  std::vector<ValueId> values_;
  std::vector<Start> starts_;  // Of each step's entries in those two, and then their ends.
};

}  // namespace junco
