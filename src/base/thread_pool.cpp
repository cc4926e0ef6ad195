#include "base/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/denormals.h"
#include "base/fail.h"

namespace junco {
namespace {

// Long enough to bridge the single-threaded steps of a run, short enough to be nothing beside a camera's frame time.
constexpr std::chrono::microseconds spin_time(500);

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Spins until `ready()` or for `spin_time`, and says which. Now and then it lets another thread have the core, in
/// case there are more threads than cores.
template <typename Ready>
bool spin_until(const Ready& ready) {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  while (true) {
    for (int spin = 0; spin < 512; ++spin) {
      if (ready()) return true;
      pause_briefly();
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + spin_time;
    if (now > *deadline) return false;
    std::this_thread::yield();
  }
}

/// The tasks that a thread has yet to start. Its owner takes from the front and others from the back.
class alignas(buffer_alignment) TaskQueue {
 public:
  void assign(Range tasks) {
    bounds_.store(static_cast<uint64_t>(tasks.begin) | static_cast<uint64_t>(tasks.end) << 32,
                  std::memory_order_release);
  }

  std::optional<int64_t> take(bool front) {
    uint64_t bounds = bounds_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<uint32_t>(bounds);
      const auto end = static_cast<uint32_t>(bounds >> 32);
      if (begin >= end) return std::nullopt;
      const uint64_t rest = front ? bounds + 1 : bounds - (uint64_t{1} << 32);
      if (bounds_.compare_exchange_weak(bounds, rest, std::memory_order_acquire)) return front ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> bounds_{0};
};

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : queues_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorCategory::runtime, "cannot start {} threads: {}", threads, error.what());
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  bool belongs_to_this_process() const { return process_ == getpid(); }

  void run(int64_t count, const void* task, Invoke invoke, Scratch& scratch) {
    task_ = task;
    invoke_ = invoke;
    unfinished_.store(count, std::memory_order_relaxed);
    const auto threads = static_cast<int64_t>(queues_.size());
    for (int64_t thread = 0; thread < threads; ++thread) queues_[thread].assign(piece_of(count, threads, thread));
    announce();
    work(0, scratch);
    while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    }
    if (failed_.test()) {
      failed_.clear();
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  void announce() {
    round_.fetch_add(1);
    round_.notify_all();
  }

  void stop() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  void serve(int thread) {
    const FlushDenormals flush;
    Scratch scratch;
    for (uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return round_.load(std::memory_order_acquire) != seen; })) round_.wait(seen);
      seen = round_.load();
      work(thread, scratch);
    }
  }

  // `task_` is read only once a task is taken, and a round cannot end while one is unfinished, so a worker that is
  // late for one round safely joins the next.
  void work(size_t thread, Scratch& scratch) {
    int64_t finished = 0;
    for (size_t offset = 0; offset < queues_.size(); ++offset) {
      TaskQueue& queue = queues_[(thread + offset) % queues_.size()];
      while (const std::optional<int64_t> index = queue.take(offset == 0)) {
        try {
          const Scratch::Frame frame(scratch);
          invoke_(task_, *index, scratch);
        } catch (...) {
          if (!failed_.test_and_set()) failure_ = std::current_exception();
        }
        ++finished;
      }
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  alignas(buffer_alignment) std::atomic<uint32_t> round_{0};
  std::atomic<bool> stopping_{false};
  std::atomic_flag failed_;
  pid_t process_ = getpid();
  const void* task_ = nullptr;
  Invoke invoke_ = nullptr;
  std::exception_ptr failure_;
  std::vector<TaskQueue> queues_;
  alignas(buffer_alignment) std::atomic<int64_t> unfinished_{0};
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads), workers_(threads > 1 ? std::make_unique<Workers>(threads) : nullptr) {}

ThreadPool::~ThreadPool() {
  // The child of a fork has none of the workers, and joining them would hang.
  if (workers_ && !workers_->belongs_to_this_process()) std::ignore = workers_.release();
}

void ThreadPool::run_shared(int64_t count, const void* task, Invoke invoke) {
  workers_->run(count, task, invoke, scratch_);
}

}  // namespace junco
