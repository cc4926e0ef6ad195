#pragma once

#include "base/arithmetic.h"
#include "graph/op.h"
#include "platform/thread_pool.h"

namespace junco {

/// For a reference kernel that back ends have no faster form of. Calls `body(range, scratch)` for pieces of [0, total),
/// on as many threads as help if all of them take about `cycles`.
void parallel_for(const Call& call, int64_t total, int64_t cycles, const auto& body) {
  const int64_t tasks = call.pool == nullptr ? 1 : call.pool->task_count(total, cycles);
  const auto run = [&](int64_t task, Scratch& scratch) { body(split_range(total, tasks, task), scratch); };
  tasks == 1 ? run(0, call.scratch) : call.pool->run(tasks, run);
}

}  // namespace junco
