#include "platform/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "platform/cpu.h"
#include "platform/denormals.h"
#include "platform/futex.h"

namespace junco {
namespace {

// Long enough to cover the single-threaded steps of a run, and negligible next to a camera's frame time.
constexpr std::chrono::microseconds spin_time(500);

void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Spins until `ready()`, or returns false after `spin_time`. It yields at times, in case threads outnumber cores.
template <typename Ready>
bool spin_until(const Ready& ready) {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  while (true) {
    for (int spin = 0; spin < 512; ++spin) {
      if (ready()) return true;
      cpu_relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + spin_time;
    if (now > *deadline) return false;
    std::this_thread::yield();
  }
}

/// Prefetches the start of `memory` until `ready()`. It leaves half of the L2 cache to other data.
template <typename Ready>
void prefetch_until(std::span<const std::byte> memory, const Ready& ready) {
  const size_t end = std::min<size_t>(memory.size(), host_cpu().l2_bytes / 2);
  for (size_t at = 0; at < end && !ready(); at += buffer_alignment) __builtin_prefetch(memory.data() + at);
}

using Invoke = void (*)(const void* task, int64_t index, Scratch& scratch);

/// One thread's unstarted tasks. The owner takes from the front and others steal from the back. Everything needed to
/// start a task is in this one cache line, because moving a line between cores costs about 100 ns.
class alignas(buffer_alignment) TaskQueue {
 public:
  void assign(Interval tasks, const void* task, Invoke invoke, bool can_steal, std::span<const std::byte> upcoming) {
    upcoming_ = upcoming;
    task_ = task;
    invoke_ = invoke;
    can_steal_.store(can_steal, std::memory_order_relaxed);
    bounds_.store(static_cast<uint64_t>(tasks.begin) | static_cast<uint64_t>(tasks.end) << 32,
                  std::memory_order_release);
  }

  /// Like the task, it is safe to read only while one that was taken from this queue is unfinished.
  std::span<const std::byte> upcoming() const { return upcoming_; }

  bool empty() const { return is_empty(bounds_.load(std::memory_order_relaxed)); }

  /// Whether this round has more tasks than threads, so that there may be work to steal.
  bool can_steal() const { return can_steal_.load(std::memory_order_relaxed); }

  std::optional<int64_t> take(bool front) {
    for (uint64_t bounds = bounds_.load(std::memory_order_relaxed); !is_empty(bounds);) {
      const uint64_t rest = front ? bounds + 1 : bounds - (uint64_t{1} << 32);
      if (bounds_.compare_exchange_weak(bounds, rest, std::memory_order_acquire)) {
        return front ? static_cast<uint32_t>(bounds) : rest >> 32;
      }
    }
    return std::nullopt;
  }

  /// Runs a task from `take`. The queue is not reassigned while a task is unfinished, so a worker that is late for one
  /// round safely joins the next.
  void run(int64_t index, Scratch& scratch) const { invoke_(task_, index, scratch); }

 private:
  static bool is_empty(uint64_t bounds) { return static_cast<uint32_t>(bounds) >= bounds >> 32; }

  std::atomic<uint64_t> bounds_{0};
  std::atomic<bool> can_steal_{false};
  const void* task_ = nullptr;
  Invoke invoke_ = nullptr;
  std::span<const std::byte> upcoming_;
};

}  // namespace

class ThreadPool::Workers {
 public:
  Workers(int threads, const CpuSet& cpus) : queues_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        threads_.emplace_back([this, thread, cpus] {
          if (!cpus.empty()) run_only_on(cpus);
          worker_loop(thread);
        });
      }
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorCategory::runtime, "cannot start {} threads: {}; ask for fewer", threads, error.what());
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  bool belongs_to_this_process() const { return process_ == process_id(); }

  void run(int64_t count, const void* task, Invoke invoke, Scratch* scratch, std::span<const std::byte> upcoming) {
    // A needless write would take this cache line away from the workers.
    if (scratch_ != scratch) scratch_ = scratch;
    const int64_t threads = std::min<int64_t>(std::ssize(queues_), count);
    const size_t part = upcoming.size() / queues_.size();
    for (int64_t thread = threads - 1; thread >= 0; --thread) {
      queues_[thread].assign(split_range(count, threads, thread), task, invoke, count > threads,
                             upcoming.subspan(thread * part, part));
    }
    // No fence is needed: a worker that is just falling asleep misses this round, and its tasks are stolen.
    if (has_sleepers_.load(std::memory_order_relaxed)) wake();
    expected_ += count - drain(0, 0);
    const auto is_done = [&] { return finished_.load(std::memory_order_acquire) == expected_; };
    for (int64_t thread = 1; thread < threads && !is_done(); ++thread) expected_ -= drain(thread, 0);
    prefetch_until(upcoming.first(part), is_done);
    while (!spin_until(is_done)) {
    }
    if (failed_.test()) {
      failed_.clear();
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  void wake() {
    has_sleepers_ = false;
    wake_count_.fetch_add(1);
    wake_waiters(wake_count_);
  }

  void stop() {
    stopping_ = true;
    wake();
    for (std::thread& thread : threads_) thread.join();
  }

  void worker_loop(size_t thread) {
    const FlushDenormals flush;
    const auto should_wake = [&] { return !queues_[thread].empty() || stopping_; };
    while (!stopping_) {
      if (!spin_until(should_wake)) {
        const uint32_t wake_count = wake_count_;
        has_sleepers_ = true;
        if (!should_wake()) wait_for_change(wake_count_, wake_count);
      }
      int64_t count = drain(thread, thread);
      const std::span<const std::byte> upcoming = count > 0 ? queues_[thread].upcoming() : std::span<const std::byte>();
      for (size_t offset = 1; offset < queues_.size() && queues_[thread].can_steal(); ++offset) {
        count += drain((thread + offset) % queues_.size(), thread);
      }
      if (count > 0) finished_.fetch_add(count, std::memory_order_release);
      prefetch_until(upcoming, should_wake);
    }
  }

  /// Runs tasks of `owner`'s queue until it is empty, and returns how many.
  int64_t drain(size_t owner, size_t thread) {
    int64_t count = 0;
    for (; const std::optional<int64_t> index = queues_[owner].take(owner == thread); ++count) {
      try {
        const Scratch::Frame frame(scratch_[thread]);
        queues_[owner].run(*index, scratch_[thread]);
      } catch (...) {
        if (!failed_.test_and_set()) failure_ = std::current_exception();
      }
    }
    return count;
  }

  // These rarely change.
  std::vector<TaskQueue> queues_;
  std::vector<std::thread> threads_;
  Scratch* scratch_ = nullptr;
  std::exception_ptr failure_;
  int process_ = process_id();
  std::atomic<uint32_t> wake_count_{0};
  std::atomic<bool> has_sleepers_{false};
  std::atomic<bool> stopping_{false};
  std::atomic_flag failed_;

  // Running totals of the tasks that workers have finished, and of those that they have taken.
  alignas(buffer_alignment) std::atomic<int64_t> finished_{0};
  alignas(buffer_alignment) int64_t expected_ = 0;
};

ThreadPool::Lease::Lease(ThreadPool& pool, SharedScratch& shared) : pool_(pool) {
  if (pool.lease_mutex_.is_abandoned()) pool.reset_after_fork();
  lock_ = std::unique_lock(pool.lease_mutex_);
  if (!pool.big_cpus_.empty() && !is_running_on(pool.big_cpus_)) {
    callers_mask_ = allowed_cpus();
    CpuSet both;
    std::ranges::set_intersection(callers_mask_, pool.big_cpus_, std::back_inserter(both));
    if (!both.empty()) run_only_on(both);
  }
  if (shared.is_lent.test_and_set(std::memory_order_acquire)) return;
  if (std::ssize(shared.by_thread) < pool.threads_) shared.by_thread.resize(pool.threads_);
  borrowed_ = &shared;
  pool.scratch_ = shared.by_thread.data();
}

ThreadPool::Lease::~Lease() {
  if (!callers_mask_.empty()) run_only_on(callers_mask_);
  if (borrowed_ == nullptr) return;
  pool_.scratch_ = pool_.own_scratch_.data();
  borrowed_->is_lent.clear(std::memory_order_release);
}

ThreadPool::ThreadPool(int threads) : own_scratch_(threads), scratch_(own_scratch_.data()), threads_(threads) {
  // The system itself moves a single busy thread to a big core.
  if (threads > 1) start_workers(host_topology(), allowed_cpus());
}

ThreadPool::ThreadPool(int threads, const Topology& topology, const CpuSet& allowed)
    : own_scratch_(threads), scratch_(own_scratch_.data()), threads_(threads) {
  start_workers(topology, allowed);
}

void ThreadPool::start_workers(const Topology& topology, const CpuSet& allowed) {
  if (const CpuSet big = topology.big_cpus(allowed); big != allowed) {
    is_uneven_ = threads_ > topology.big_core_count(allowed);
    if (!is_uneven_) big_cpus_ = big;
  }
  workers_ = std::make_unique<Workers>(threads_, big_cpus_);
}

ThreadPool::~ThreadPool() {
  // The child of a fork has none of the workers, and joining them would hang.
  if (workers_ && !workers_->belongs_to_this_process()) std::ignore = workers_.release();
}

void ThreadPool::reset_after_fork() {
  // The workers and the scratch memory were in use at the fork, so even destroying them is unsafe.
  std::ignore = workers_.release();
  std::ignore = new std::vector(std::exchange(own_scratch_, std::vector<Scratch>(1)));
  scratch_ = own_scratch_.data();
}

void ThreadPool::run_parallel(int64_t count, const void* task, Invoke invoke) {
  workers_->run(count, task, invoke, scratch_, upcoming_);
}

}  // namespace junco
