#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "base/scratch.h"
#include "junco/fork.h"
#include "platform/cores.h"

namespace junco {

/// Handing work to another core and waiting for it takes about this long.
constexpr int64_t min_task_cycles = 3000;

/// Runs numbered tasks on the calling thread and on `threads - 1` workers, which spin briefly and then sleep.
///
/// Each thread starts on its own range of consecutive tasks, so from layer to layer it tends to get the rows that are
/// in its cache, and then steals work from the others. The caller waits for tasks, never for workers: a worker that is
/// asleep, descheduled, or gone after a `fork` delays nothing.
///
/// On a CPU with big and little cores, the threads keep to the big ones if there are enough for all.
class ThreadPool {
 public:
  /// Held during one inference. The pool borrows `shared`, or uses its own scratch memory if another pool has that. A
  /// `fork` waits for the lease; if it times out, the child's next lease resets the pool to one thread.
  class Lease {
   public:
    Lease(ThreadPool& pool, SharedScratch& shared);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

   private:
    ThreadPool& pool_;
    std::unique_lock<ForkSafeMutex> lock_;
    SharedScratch* borrowed_ = nullptr;
    CpuSet callers_mask_;  // To restore, if the caller was moved off a little core.
  };

  explicit ThreadPool(int threads);
  ThreadPool(int threads, const Topology& topology, const CpuSet& allowed);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// How many tasks to cut a step into, at least. With some threads on little cores there are several for each, so that
  /// the others take over most of those threads' shares.
  int least_tasks() const { return is_uneven_ ? 4 * threads_ : threads_; }

  /// How many tasks to split `units` of work into, if they take about `cycles` in all.
  int64_t task_count(int64_t units, int64_t cycles) const {
    // Above this size, each thread gets several tasks, so that a fast one can steal work from a slow one.
    constexpr int64_t large_task_cycles = 100000;
    if (threads_ == 1) return 1;
    const int64_t most =
        std::max<int64_t>(threads_ * std::min<int64_t>(cycles / (threads_ * large_task_cycles), 4), least_tasks());
    return std::clamp<int64_t>(std::min(cycles / min_task_cycles, units), 1, most);
  }

  /// The calling thread's scratch memory.
  Scratch& scratch() { return *scratch_; }

  /// Names memory that later tasks will divide among the threads, in equal parts and in order. A thread that has no
  /// task left prefetches the start of its part. The memory need not stay alive.
  void prefetch_when_idle(std::span<const std::byte> upcoming) { upcoming_ = upcoming; }

  /// Calls `task(index, scratch)` for each index below `count`. Rethrows the first exception that a task throws.
  template <typename Task>
  void run(int64_t count, const Task& task) {
    if (count <= 1 || !workers_) {
      for (int64_t index = 0; index < count; ++index) {
        const Scratch::Frame frame(*scratch_);
        task(index, *scratch_);
      }
      return;
    }
    run_parallel(count, &task, [](const void* erased, int64_t index, Scratch& scratch) {
      (*static_cast<const Task*>(erased))(index, scratch);
    });
  }

 private:
  class Workers;

  void start_workers(const Topology& topology, const CpuSet& allowed);
  void reset_after_fork();
  void run_parallel(int64_t count, const void* task, void (*invoke)(const void*, int64_t, Scratch&));

  std::vector<Scratch> own_scratch_;
  Scratch* scratch_;  // One for each thread.
  int threads_;
  std::span<const std::byte> upcoming_;
  CpuSet big_cpus_;  // Empty unless the threads keep to them.
  bool is_uneven_ = false;
  std::unique_ptr<Workers> workers_;
  ForkSafeMutex lease_mutex_;
};

}  // namespace junco
