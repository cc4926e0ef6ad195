#include "vision/task_runner.h"

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "base/cancellation.h"
#include "base/fail.h"

namespace junco::vision {
namespace {

using Clock = std::chrono::steady_clock;

// docs/async.md documents these three.
constexpr size_t max_queued_bytes = size_t{64} << 20;
constexpr size_t min_job_bytes = size_t{64} << 10;
constexpr int jobs_that_always_fit = 4;

constexpr std::chrono::milliseconds poll_interval(50);

// All runners share one mutex, because deadlock avoidance follows a chain of queues that wait for each other.
ForkSafeMutex runners_mutex;
using RunnersLock = std::unique_lock<ForkSafeMutex>;

template <typename Function>
struct ScopeExit {
  ~ScopeExit() { function(); }

  Function function;
};

template <typename Function>
ScopeExit(Function) -> ScopeExit<Function>;

template <typename Action>
auto unlocked(RunnersLock& lock, const Action& action) {
  lock.unlock();
  const ScopeExit relock{[&] { lock.lock(); }};
  return action();
}

[[noreturn]] void fail_as_closed() { fail(ErrorCategory::invalid_state, "the task is closed"); }

}  // namespace

/// The state that the child of a `fork` must not inherit. Every thread that waits on it holds a reference, so the child
/// never destroys a condition variable whose waiters have vanished.
struct TaskRunner::Queue {
  struct Entry {
    Job job;
    size_t bytes = 0;  // What it adds to `queued_bytes`.
    std::optional<StopCallback> on_stop = {};
  };

  bool is_inherited() const { return process != process_id(); }

  void notify() {
    if (!is_inherited()) changed.notify_all();
  }

  template <typename Predicate>
  void wait(RunnersLock& lock, const Poll& poll, const Predicate& is_ready) {
    if (!poll) return changed.wait(lock, is_ready);
    while (!is_ready()) {
      const Milliseconds stalled = has_worker && !is_inferring ? Clock::now() - last_progress : Milliseconds();
      if (unlocked(lock, [&] { return poll(stalled); })) return;
      changed.wait_for(lock, poll_interval, is_ready);
    }
  }

  /// Whether the caller is this queue's worker, or a thread which that worker is waiting for.
  bool depends_on_caller() const { return this == served || (waits_for != nullptr && waits_for->depends_on_caller()); }

  /// Frees an entry's room. Destroy the image without the lock, as its owner may run any code.
  Image take_image(Entry& entry) {
    if (entry.bytes > 0) --queued_images;
    queued_bytes -= std::exchange(entry.bytes, 0);
    notify();
    return std::exchange(entry.job.image, {});
  }

  void drain(RunnersLock& lock) {
    while (!entries.empty() && !is_inherited()) {
      std::unique_ptr<Entry> entry = std::move(entries.front());
      entries.pop_front();
      Image image = take_image(*entry);
      last_progress = Clock::now();
      unlocked(lock, [&] {
        try {
          entry->job.run(std::move(image));
        } catch (...) {  // NOLINT(bugprone-empty-catch): only a user's callback can throw, and there is nobody to tell.
        }
        entry = nullptr;
      });
    }
  }

  /// The worker's loop. `has_worker` is already set.
  void work(RunnersLock& lock) {
    served = this;
    drain(lock);
    served = nullptr;
    has_worker = false;
    notify();
  }

  static inline thread_local Queue* served = nullptr;  // The queue whose worker this thread is.

  std::deque<std::unique_ptr<Entry>> entries;
  int queued_images = 0;
  size_t queued_bytes = 0;
  std::list<std::thread::id> waiting;  // For a turn. A thread is here twice if its poll runs the task too.
  std::condition_variable_any changed;
  const Queue* waits_for = nullptr;  // The queue in which the worker is waiting for room.
  bool has_worker = false;
  bool is_running = false;
  bool is_inferring = false;  // However slow the engine is, it is not waiting for anyone.
  Clock::time_point last_progress;
  int process = process_id();
  std::shared_ptr<Queue> inherited;  // Keeps the parent's jobs from being destroyed in a child.
};

/// The exclusive right to run a task's stages. It is no mutex, so that the wait can be interrupted, and so that threads
/// get it in the order in which they asked: one that runs the task in a loop would otherwise starve the rest.
class TaskRunner::Turn {
 public:
  Turn(TaskRunner& runner, const Poll& poll) : runner_(runner) {
    RunnersLock lock(runners_mutex);
    const std::shared_ptr<Queue> queue = runner.current_queue();
    const std::thread::id caller = std::this_thread::get_id();
    const auto place = queue->waiting.insert(queue->waiting.end(), caller);
    const ScopeExit leave{[&] {
      queue->waiting.erase(place);
      if (!queue->is_running) queue->notify();
    }};
    const auto is_next = [&] { return !queue->is_running && queue->waiting.front() == caller; };
    while (!is_next()) queue->wait(lock, poll, is_next);
    queue->is_running = true;
    outer_ = std::exchange(innermost, this);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    const RunnersLock lock(runners_mutex);
    const std::shared_ptr<Queue> queue = runner_.current_queue();
    queue->is_running = queue->is_inferring = false;
    queue->notify();
    innermost = outer_;
  }

  static bool is_held_by_caller(const TaskRunner& runner) {
    const Turn* turn = innermost;
    while (turn != nullptr && &turn->runner_ != &runner) turn = turn->outer_;
    return turn != nullptr;
  }

 private:
  static inline thread_local const Turn* innermost = nullptr;  // A stage may run another task.

  TaskRunner& runner_;
  const Turn* outer_ = nullptr;
};

TaskRunner::TaskRunner() : queue_(std::make_shared<Queue>()) {}

std::shared_ptr<TaskRunner::Queue> TaskRunner::current_queue() {
  if (queue_->is_inherited()) {
    std::shared_ptr<Queue> inherited = std::exchange(queue_, std::make_shared<Queue>());
    queue_->inherited = std::move(inherited);
    queue_->is_running = Turn::is_held_by_caller(*this);  // A stage may fork.
  }
  return queue_;
}

void TaskRunner::run(const Stages& stages, const StopToken& stop, const Poll& poll) {
  if (Turn::is_held_by_caller(*this))
    fail(ErrorCategory::invalid_state, "a stage cannot run its own task; queue the run with `run_async`");
  const Turn turn(*this, poll);
  const auto stage_lock = stages.mutex != nullptr ? std::unique_lock(*stages.mutex) : std::unique_lock<ForkSafeMutex>();
  StopSource stop_or_close;
  const StopToken token = stop_or_close.get_token();
  const StopCallback on_stop(stop, [&] { stop_or_close.request_stop(); });
  {
    const RunnersLock lock(runners_mutex);
    current_run_ = stop_or_close;
    if (is_closed_) stop_or_close.request_stop();
  }
  throw_if_stopped(token);
  if (!has_set_up_) stages.set_up();
  has_set_up_ = true;

  Timing timing{.start = Clock::now()};
  auto lap = [this, last = timing.start](bool starts_inference) mutable {
    const RunnersLock lock(runners_mutex);
    const Clock::time_point now = Clock::now();
    queue_->is_inferring = starts_inference;
    queue_->last_progress = now;
    return now - std::exchange(last, now);
  };
  stages.prepare();
  timing.prepare = lap(true);
  timing.steps = stages.infer(token);
  timing.infer = lap(false);
  throw_if_stopped(token);
  stages.decode();
  timing.decode = lap(false);
  const RunnersLock lock(runners_mutex);
  timing_ = std::move(timing);
}

void TaskRunner::enqueue(Job job, Worker worker, const Poll& poll) {
  size_t bytes = job.other_bytes;
  for (const Plane& plane : job.image.planes) bytes += plane.bytes.size();
  bytes = std::max(bytes, min_job_bytes);
  // Declared before the lock, so that a refused job is destroyed without it.
  auto entry = std::make_unique<Queue::Entry>();
  entry->job = std::move(job);
  RunnersLock lock(runners_mutex);
  const std::shared_ptr<Queue> queue = current_queue();
  unlocked(lock, [&] {
    entry->on_stop.emplace(entry->job.stop, [owner = queue.get(), stopped = entry.get()] {
      Image freed;
      const RunnersLock inner(runners_mutex);
      freed = owner->take_image(*stopped);
    });
  });
  if (!Turn::is_held_by_caller(*this) && !queue->depends_on_caller()) {
    const auto wait_for = [](const Queue* full) {
      if (Queue::served != nullptr) Queue::served->waits_for = full;
    };
    wait_for(queue.get());
    const ScopeExit reset{[&] { wait_for(nullptr); }};
    queue->wait(lock, poll, [&] {
      return is_closed_ || queue->queued_images < jobs_that_always_fit ||
             queue->queued_bytes + bytes <= max_queued_bytes;
    });
  }
  if (is_closed_) fail_as_closed();
  if (worker == Worker::own_thread && !queue->has_worker) {
    try {
      std::thread([queue] {
        RunnersLock inner(runners_mutex);
        queue->work(inner);
      }).detach();
    } catch (const std::system_error& error) {
      fail(ErrorCategory::runtime, "cannot start a thread: {}", error.what());
    }
    queue->has_worker = true;
  }
  queue->entries.push_back(std::move(entry));
  queue->queued_bytes += queue->entries.back()->bytes = bytes;
  ++queue->queued_images;
}

void TaskRunner::serve() {
  RunnersLock lock(runners_mutex);
  const std::shared_ptr<Queue> queue = current_queue();
  if (!std::exchange(queue->has_worker, true)) queue->work(lock);
}

bool TaskRunner::close(const Poll& poll) {
  {
    const RunnersLock lock(runners_mutex);
    current_run_.request_stop();
    is_closed_ = true;
    current_queue()->notify();
  }
  if (Turn::is_held_by_caller(*this)) return false;
  const Turn after_last_run(*this, poll);
  return true;
}

void TaskRunner::join() {
  RunnersLock lock(runners_mutex);
  const std::shared_ptr<Queue> queue = current_queue();
  if (Queue::served == queue.get()) return queue->drain(lock);
  queue->wait(lock, {}, [&] { return !queue->has_worker; });
}

void TaskRunner::check_open() const {
  if (is_closed_ && !Turn::is_held_by_caller(*this)) fail_as_closed();
}

Timing TaskRunner::last_timing() const {
  const RunnersLock lock(runners_mutex);
  return timing_;
}

std::vector<StepProfile> infer(Engine& engine, bool profile, const StopToken& stop) {
  if (profile) return engine.profile(stop);
  engine.run_cancellable(stop);
  return {};
}

}  // namespace junco::vision
