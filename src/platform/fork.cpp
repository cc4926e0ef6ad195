#include "junco/fork.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <chrono>
#include <thread>

#include "base/fail.h"
#include "platform/futex.h"

namespace junco {
namespace {

constexpr std::chrono::seconds max_fork_delay(2);
constexpr uint64_t contended = 1;

std::atomic<int> delaying_threads{0};
std::atomic<int> forking_threads{0};
std::atomic<uint64_t> next_thread_id{2};

// Of the threads that got an id before the last fork, only the one that called `fork` exists in this process.
uint64_t first_id_since_fork = 0;
uint64_t surviving_id = 0;

struct ThreadState {
  void delay_forks() {
    if (delays++ > 0) return;
    // Let a waiting fork go first, or a thread that is always busy would starve it.
    while (true) {
      ++delaying_threads;
      const int forks = forking_threads;
      if (forks == 0) return;
      --delaying_threads;
      wait_for_change(forking_threads, forks);
    }
  }

  void allow_forks() {
    if (--delays == 0) --delaying_threads;
  }

  // The system's thread ids are unsuitable: a child process reuses those of its parent's threads.
  uint64_t holder() { return id != 0 ? id : id = next_thread_id.fetch_add(2); }

  uint64_t id = 0;
  int delays = 0;
};

constinit thread_local ThreadState calling_thread;

bool is_lost_in_fork(uint64_t holder) {
  holder &= ~contended;
  return holder != 0 && holder < first_id_since_fork && holder != surviving_id;
}

#ifndef _WIN32
void before_fork() {
  // A task's stage may fork. Suspend its own delay, or it would wait for itself or for another stage that forks.
  if (calling_thread.delays > 0) --delaying_threads;
  ++forking_threads;
  const auto deadline = std::chrono::steady_clock::now() + max_fork_delay;
  while (delaying_threads > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void after_fork_in_parent() {
  if (calling_thread.delays > 0) ++delaying_threads;
  --forking_threads;
  wake_waiters(forking_threads);
}

void after_fork_in_child() {
  delaying_threads = calling_thread.delays > 0 ? 1 : 0;
  forking_threads = 0;
  surviving_id = calling_thread.holder();
  first_id_since_fork = next_thread_id;
}

[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
#endif

}  // namespace

ForkDelay::ForkDelay() { calling_thread.delay_forks(); }

ForkDelay::~ForkDelay() { calling_thread.allow_forks(); }

void ForkSafeMutex::lock() {
  ThreadState& thread = calling_thread;
  while (true) {
    thread.delay_forks();
    uint64_t found = 0;
    if (holder_.compare_exchange_strong(found, thread.holder())) return;
    if (is_lost_in_fork(found) && holder_.compare_exchange_strong(found, thread.holder())) return;
    // The holder may be the thread that is forking, so do not delay the fork while waiting for it.
    thread.allow_forks();
    if (found != 0 && holder_.compare_exchange_strong(found, found | contended))
      wait_for_change(holder_, found | contended);
  }
}

void ForkSafeMutex::unlock() {
  if ((holder_.exchange(0) & contended) != 0) wake_waiters(holder_);
  calling_thread.allow_forks();
}

bool ForkSafeMutex::is_held_by_caller() const { return (holder_ & ~contended) == calling_thread.holder(); }

bool ForkSafeMutex::is_abandoned() const { return is_lost_in_fork(holder_); }

void StateMutex::lock() {
  if (is_abandoned()) {
    fail(ErrorCategory::invalid_state,
         "this process was forked in the middle of another thread's run or build, which took over {} s and left its "
         "state half written; load the model and build a new engine here, or fork before that work starts",
         max_fork_delay.count());
  }
  ForkSafeMutex::lock();
}

}  // namespace junco
