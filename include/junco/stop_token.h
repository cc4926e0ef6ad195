#pragma once

// With GNU's standard library, `StopSource`, `StopToken` and `StopCallback` are `std::stop_source` and its kin. Apple's
// and Android's libc++ lacks those, so there they are the classes below. That holds for every version of libc++, so
// that a program and the library agree even if different compilers built them.

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <version>

#ifdef __cpp_lib_jthread
#include <stop_token>
#endif

namespace junco {
namespace portable {

struct StopState {
  bool request_stop() {
    if (is_stopped.exchange(true)) return false;
    const std::lock_guard lock(mutex);
    while (!callbacks.empty()) {
      const std::function<void()>& callback = *callbacks.back();
      callbacks.pop_back();
      callback();
    }
    return true;
  }

  std::atomic<bool> is_stopped = false;
  std::recursive_mutex mutex;  // Held while callbacks run, so that no other thread destroys one meanwhile.
  std::list<const std::function<void()>*> callbacks;
};

class StopToken {
 public:
  StopToken() = default;

#ifdef __cpp_lib_jthread
  StopToken(const std::stop_token& standard) {
    struct Forwarded : StopState {
      explicit Forwarded(const std::stop_token& from) : forward(from, [this] { request_stop(); }) {}
      std::stop_callback<std::function<void()>> forward;
    };
    if (standard.stop_possible()) state_ = std::make_shared<Forwarded>(standard);
  }
#endif

  bool stop_requested() const noexcept { return state_ && state_->is_stopped; }

 private:
  friend class StopSource;
  friend class StopCallback;

  explicit StopToken(std::shared_ptr<StopState> state) : state_(std::move(state)) {}

  std::shared_ptr<StopState> state_;
};

/// Copies share their state.
class StopSource {
 public:
  StopToken get_token() const noexcept { return StopToken(state_); }
  bool stop_requested() const noexcept { return state_ && state_->is_stopped; }

  /// Returns whether this was the first request. Any thread may call it.
  bool request_stop() noexcept {
    const std::shared_ptr<StopState> state = state_;  // A callback may destroy this source.
    return state && state->request_stop();
  }

 private:
  std::shared_ptr<StopState> state_ = std::make_shared<StopState>();
};

/// While it exists, a request to stop calls `callback`. So does the constructor, if the request came first.
class StopCallback {
 public:
  StopCallback(const StopToken& token, std::function<void()> callback)
      : state_(token.state_), callback_(std::move(callback)) {
    if (!state_) return;
    if (const std::lock_guard lock(state_->mutex); !state_->is_stopped) {
      state_->callbacks.push_back(&callback_);
      return;
    }
    callback_();
  }
  StopCallback(const StopCallback&) = delete;
  StopCallback& operator=(const StopCallback&) = delete;

  ~StopCallback() {
    if (!state_) return;
    const std::lock_guard lock(state_->mutex);
    state_->callbacks.remove(&callback_);
  }

 private:
  std::shared_ptr<StopState> state_;
  std::function<void()> callback_;
};

}  // namespace portable

#ifdef __GLIBCXX__
using StopSource = std::stop_source;
using StopToken = std::stop_token;
using StopCallback = std::stop_callback<std::function<void()>>;
#else
using portable::StopCallback;
using portable::StopSource;
using portable::StopToken;
#endif

}  // namespace junco
