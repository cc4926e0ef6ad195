#include "serve/model_worker.h"

namespace junco::serve {

ModelWorker::ModelWorker(std::function<std::unique_ptr<ServedModel>()> load, size_t max_queue, Status& status)
    : max_queue_(max_queue),
      status_(status),
      thread_([this, load = std::move(load)](const std::stop_token& stop) mutable { work(stop, std::move(load)); }) {}

ModelWorker::ModelWorker(std::unique_ptr<ServedModel> model, size_t max_queue, Status& status)
    : max_queue_(max_queue),
      status_(status),
      model_(std::move(model)),
      is_loading_(false),
      thread_([this](const std::stop_token& stop) { work(stop, nullptr); }) {}

bool ModelWorker::enqueue(Job job) {
  {
    const std::lock_guard lock(mutex_);
    if (jobs_.size() >= max_queue_) return false;
    jobs_.push_back(std::move(job));
    ++status_.queued;
  }
  has_jobs_.notify_one();
  return true;
}

void ModelWorker::work(const std::stop_token& stop, std::function<std::unique_ptr<ServedModel>()> load) {
  std::string problem;
  try {
    if (load) model_ = load();
    ++status_.models;
  } catch (const std::exception& error) {
    problem = error.what();
  }
  is_loading_ = false;
  load = nullptr;  // It may hold the model's file.
  for (std::unique_lock lock(mutex_); has_jobs_.wait(lock, stop, [&] { return !jobs_.empty(); }); lock.lock()) {
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    --status_.queued;
    lock.unlock();
    job(model_.get(), problem);
  }
  if (model_) --status_.models;
}

}  // namespace junco::serve
