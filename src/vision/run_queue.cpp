#include "vision/run_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/fail.h"

namespace junco::vision {

struct RunQueue::Shared {
  void drain(std::unique_lock<std::mutex>& lock) {
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      try {
        job();
      } catch (...) {  // NOLINT(bugprone-empty-catch): only a user's callback can throw, and there is nobody to tell.
      }
      job = nullptr;
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable idle;
  std::deque<std::function<void()>> jobs;
  std::thread::id worker;
  bool closed = false;
};

RunQueue::RunQueue() : shared_(std::make_shared<Shared>()) {}

bool RunQueue::push(std::function<void()> job) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->closed) return false;
  if (shared_->worker == std::thread::id()) {
    try {
      std::thread thread([shared = shared_] {
        std::unique_lock own(shared->mutex);
        shared->drain(own);
        shared->worker = {};
        shared->idle.notify_all();
      });
      shared_->worker = thread.get_id();
      thread.detach();
    } catch (const std::system_error& error) {
      fail(ErrorCategory::runtime, "cannot start a thread: {}", error.what());
    }
  }
  shared_->jobs.push_back(std::move(job));
  return true;
}

void RunQueue::close() {
  const std::shared_ptr<Shared> shared = shared_;
  std::unique_lock lock(shared->mutex);
  shared->closed = true;
  if (shared->worker == std::this_thread::get_id()) return shared->drain(lock);
  shared->idle.wait(lock, [&] { return shared->worker == std::thread::id(); });
}

}  // namespace junco::vision
