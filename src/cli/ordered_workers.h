#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

namespace junco::cli {

/// Turns items into results on several threads, and hands the results on in the items' order.
template <typename Item, typename Result>
class OrderedWorkers {
 public:
  using Work = std::function<Result(Item)>;

  /// One thread at a time calls `source`, until it returns nothing. Each thread first calls `hire` with its number,
  /// and ends if that gives it no work. None of these functions may throw.
  OrderedWorkers(int count, std::function<std::optional<Item>()> source, const std::function<Work(int)>& hire)
      : source_(std::move(source)), most_waiting_(size_t{2} * count), working_(count) {
    for (int number = 0; number < count; ++number) threads_.emplace_back([this, hire, number] { serve(hire(number)); });
  }

  ~OrderedWorkers() {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
    }
    changed_.notify_all();
  }

  std::optional<Result> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return results_.contains(handed_on_) || working_ == 0; });
    auto entry = results_.extract(handed_on_++);
    changed_.notify_all();
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

 private:
  void serve(const Work& work) {
    while (work) {
      std::unique_lock taking(source_mutex_);
      std::optional<Item> item = source_();
      if (!item) break;
      const size_t position = taken_++;
      taking.unlock();
      Result result = work(*std::move(item));
      std::unique_lock lock(mutex_);
      results_.emplace(position, std::move(result));
      changed_.notify_all();
      changed_.wait(lock, [&] { return position < handed_on_ + most_waiting_ || is_ending_; });
      if (is_ending_) break;
    }
    const std::lock_guard lock(mutex_);
    --working_;
    changed_.notify_all();
  }

  std::function<std::optional<Item>()> source_;
  std::mutex source_mutex_;
  size_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<size_t, Result> results_;
  size_t handed_on_ = 0;
  size_t most_waiting_;
  int working_;
  bool is_ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace junco::cli
