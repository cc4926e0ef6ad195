#pragma once

#include <atomic>

#include "junco/task.h"

namespace junco::vision {

/// Schedules the runs of one task, for both `TaskBase` and Python's `VisionTask`: it runs and times the stages, lets
/// one run proceed at a time, bounds the queue of asynchronous runs, and handles cancellation, closing and `fork`.
///
/// No lock of the runner is held while a stage, a job or a `Poll` is called or destroyed, so those may take the GIL.
class TaskRunner {
 public:
  struct Stages {
    std::function<void()> set_up;  ///< Called before the first run, and again only if it threw.
    std::function<void()> prepare;
    std::function<std::vector<StepProfile>(const StopToken&)> infer;
    std::function<void()> decode;

    /// Held across all stages, so that a `fork` waits for the run. Null for stages that need the GIL, because the
    /// thread that forks holds it.
    ForkSafeMutex* mutex = nullptr;
  };

  struct Job {
    std::function<void(Image)> run;
    StopToken stop;  ///< Frees `image` and its room in the queue at once; `run` then gets an empty image.
    Image image = {};
    size_t other_bytes = 0;  ///< Of the pixels that `run` itself holds.
  };

  /// Who runs queued jobs: a thread that exists only while there are some, or whichever thread calls `serve`.
  enum class Worker { own_thread, external };

  /// Called regularly during a wait, and may throw to end it. It gets the time for which the current job has been
  /// outside the engine, and returns true to queue a job without waiting for room.
  using Poll = std::function<bool(Milliseconds stalled)>;

  TaskRunner();

  /// Waits for any other run to end, then runs the stages on the calling thread.
  void run(const Stages& stages, const StopToken& stop, const Poll& poll = {});

  /// Waits for room, unless the queue cannot advance until the caller returns. Throws if the runner is closed.
  void enqueue(Job job, Worker worker, const Poll& poll = {});

  /// Runs the queued jobs in order, unless another thread is already doing so.
  void serve();

  /// Cancels all runs, refuses new ones, and waits for the current one. Returns false if the caller is a stage of that
  /// run, which cannot wait for itself.
  bool close(const Poll& poll = {});

  /// Returns once all queued jobs have ended. A job may call it, and may then destroy the runner.
  void join();

  bool is_closed() const { return is_closed_; }

  /// Throws if the runner is closed, except in a stage: a run that is being cancelled still uses its task.
  void check_open() const;

  Timing last_timing() const;

 private:
  struct Queue;
  class Turn;

  /// The queue of this process. The global lock must be held.
  std::shared_ptr<Queue> current_queue();

  std::shared_ptr<Queue> queue_;
  std::atomic<bool> is_closed_ = false;
  bool has_set_up_ = false;
  StopSource current_run_;
  Timing timing_;
};

/// The inference stage. It returns the time of each step if `profile` is set.
std::vector<StepProfile> infer(Engine& engine, bool profile, const StopToken& stop);

}  // namespace junco::vision
