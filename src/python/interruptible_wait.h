#pragma once

#include <atomic>

#include "python/common.h"

namespace junco {

/// Lets Python's signal handlers run while a reader waits without the GIL. The reader polls `has_handler_raised`.
class InterruptibleWait {
 public:
  bool has_handler_raised() {
    // FFmpeg may call this from its own threads, and too often to take the GIL each time.
    if (std::this_thread::get_id() != waiting_thread_) return false;
    const auto now = std::chrono::steady_clock::now();
    if (!raised_ && now - last_check_ > std::chrono::milliseconds(50)) {
      last_check_ = now;
      with_gil([&] {
        if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
      });
    }
    return raised_ != nullptr;
  }

  template <typename Action>
  std::invoke_result_t<Action> wait_for(const Action& action) {
    waiting_thread_ = std::this_thread::get_id();
    last_check_ = std::chrono::steady_clock::now();
    std::invoke_result_t<Action> result;
    std::exception_ptr failure;
    try {
      result = without_gil(action);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    waiting_thread_ = std::thread::id();
    if (raised_ || failure) std::rethrow_exception(raised_ ? std::exchange(raised_, nullptr) : failure);
    return result;
  }

 private:
  std::atomic<std::thread::id> waiting_thread_;
  std::chrono::steady_clock::time_point last_check_;
  std::exception_ptr raised_;
};

}  // namespace junco
