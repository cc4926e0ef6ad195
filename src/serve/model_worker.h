#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "serve/module.h"
#include "serve/status.h"

namespace junco::serve {

/// A model, with a thread and a bounded queue of its own, so that a slow model holds up only its own clients. Its
/// destructor finishes the jobs that are queued.
class ModelWorker {
 public:
  /// It gets no model if loading failed, and must not throw.
  using Job = std::function<void(ServedModel* model, const std::string& problem)>;

  /// Calls `load` on its own thread, before any job.
  ModelWorker(std::function<std::unique_ptr<ServedModel>()> load, size_t max_queue, Status& status);
  ModelWorker(std::unique_ptr<ServedModel> model, size_t max_queue, Status& status);

  /// Returns false if the queue is full.
  [[nodiscard]] bool enqueue(Job job);

  bool is_loading() const { return is_loading_; }

  /// Null unless it has been loaded.
  const ServedModel* model() const { return is_loading_ ? nullptr : model_.get(); }

 private:
  void work(const std::stop_token& stop, std::function<std::unique_ptr<ServedModel>()> load);

  size_t max_queue_;
  Status& status_;
  std::unique_ptr<ServedModel> model_;
  std::atomic<bool> is_loading_ = true;
  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::deque<Job> jobs_;
  std::jthread thread_;
};

/// What both protocols work with.
struct Service {
  const Options& options;
  const Host& host;
  Status& status;
  std::shared_ptr<ModelWorker> given = {};  ///< The model from the command line, if there is one.
};

}  // namespace junco::serve
