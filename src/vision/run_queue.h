#pragma once

#include <functional>
#include <memory>

namespace junco::vision {

/// Runs jobs in order on a thread that exists only while there are some.
class RunQueue {
 public:
  RunQueue();

  /// False once the queue is closed.
  bool push(std::function<void()> job);

  /// Returns when the jobs that are left have run. A job may call it, and may then destroy the queue.
  void close();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace junco::vision
