#include "runtime/step_prefetcher.h"

namespace junco {

StepPrefetcher::StepPrefetcher(const Graph& graph, const Steps& steps, const MemoryPlan& plan) {
  constexpr size_t max_constant_bytes = 4096;  // Enough for the scales of a norm.
  const auto mark = [&] {
    starts_.push_back({static_cast<uint32_t>(lines_.size()), static_cast<uint32_t>(values_.size())});
  };
  for (const auto& step : steps) {
    mark();
    CacheLines lines;
    step->list_parameters(lines);
    for (const std::vector<ValueId>* ids : {&step->inputs, &step->outputs}) {
      lines.add_elements(*ids);
      values_.insert(values_.end(), ids->begin(), ids->end());
    }
    for (const ValueId id : step->inputs) {
      const std::byte* constant = plan.locations[id].constant.get();
      if (constant != nullptr && graph[id].byte_size() <= max_constant_bytes)
        lines.add_bytes(constant, graph[id].byte_size());
    }
    lines_.insert(lines_.end(), lines.addresses().begin(), lines.addresses().end());
  }
  mark();
}

std::span<const uintptr_t> StepPrefetcher::lines_of(size_t position) const {
  return {lines_.data() + starts_[position].line, lines_.data() + starts_[position + 1].line};
}

void StepPrefetcher::prefetch_step(size_t position, std::span<const View> views) const {
  const std::span<const uintptr_t> lines = lines_of(position);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  for (const uintptr_t line : lines) __builtin_prefetch(reinterpret_cast<const void*>(line));
  for (uint32_t at = starts_[position].value; at < starts_[position + 1].value; ++at)
    __builtin_prefetch(&views[values_[at]]);
  // The lists themselves are cold too.
  for (int line = 0; line < 8; ++line) __builtin_prefetch(std::to_address(lines.end()) + 8 * line);
  __builtin_prefetch(values_.data() + starts_[position + 1].value + 16);
  __builtin_prefetch(starts_.data() + position + 8);
  asm volatile("");  // g++ drops calls of a function that only prefetches.
}

}  // namespace junco
