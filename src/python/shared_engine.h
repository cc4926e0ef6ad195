#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "junco/engine.h"
#include "junco/fork.h"
#include "python/common.h"

namespace junco {

/// While this thread is inside `with_lock`, the Python objects that it has let go of.
inline thread_local std::vector<std::shared_ptr<void>>* released_objects = nullptr;

/// Inside `with_lock`, this waits until the lock has been released. Taking the GIL there would stall a `fork`, whose
/// thread has the GIL and waits for the lock.
inline void release_with_gil(std::shared_ptr<void> object) {
  if (released_objects != nullptr) return released_objects->push_back(std::move(object));
  with_gil([&] { object.reset(); });
}

/// Runs `action` while holding `mutex`. The GIL is released first, since the mutex's holder may be waiting for it.
template <typename Action>
auto with_lock(ForkSafeMutex& mutex, const Action& action) {
  struct Released {
    ~Released() { released_objects = outer; }
    std::vector<std::shared_ptr<void>> objects;
    std::vector<std::shared_ptr<void>>* outer = std::exchange(released_objects, &objects);
  } released;
  return without_gil([&] {
    const std::lock_guard lock(mutex);
    return action();
  });
}

/// An object that Python threads may share. They can reach it at the same time, because long calls release the GIL, so
/// `with` takes a lock.
template <typename T>
class Shared {
 public:
  explicit Shared(std::shared_ptr<T> object) : object_(std::move(object)) {}

  template <typename Action>
  auto with(const Action& action) {
    return with_lock(*mutex_, [&] { return action(*object_); });
  }

  /// Only for what is thread-safe by itself.
  const T& unlocked() const { return *object_; }
  const std::shared_ptr<ForkSafeMutex>& mutex() const { return mutex_; }

  /// Calls `action` with a token that `cancel` stops.
  template <typename Action>
  auto with_stop(const Action& action) {
    return with([&](T& object) {
      if (token_.stop_requested()) {
        const std::lock_guard lock(source_mutex_);
        source_ = {};
        token_ = source_.get_token();
      }
      return action(object, token_);
    });
  }

  void cancel() {
    const std::lock_guard lock(source_mutex_);
    source_.request_stop();
  }

 private:
  std::shared_ptr<T> object_;
  std::shared_ptr<ForkSafeMutex> mutex_ = std::make_shared<ForkSafeMutex>();
  ForkSafeMutex source_mutex_;
  std::stop_source source_;
  std::stop_token token_ = source_.get_token();
};

using SharedEngine = Shared<Engine>;

/// Turns a method of `T` into a function on `Shared<T>` that holds the lock and not the GIL.
template <typename T, typename Result, typename... Arguments>
auto locked(Result (T::*method)(Arguments...) const) {
  return [method](Shared<T>& self, Arguments... arguments) {
    return self.with([&](const T& object) { return (object.*method)(arguments...); });
  };
}

template <typename T>
auto locked(void (T::*method)()) {
  return [method](Shared<T>& self) { self.with([&](T& object) { (object.*method)(); }); };
}

}  // namespace junco
