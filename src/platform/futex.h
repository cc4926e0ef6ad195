#pragma once

// `atomic::wait` and `notify_all`, by the system's own means. On Windows libc++ polls instead, up to 8 ms apart.

#include <atomic>
#include <cstddef>

namespace junco {

#ifdef _WIN32
void wait_on_address(void* address, void* old, size_t size);
void wake_by_address(void* address);

template <typename T>
void wait_for_change(std::atomic<T>& value, T old) {
  while (value == old) wait_on_address(&value, &old, sizeof old);
}

template <typename T>
void wake_waiters(std::atomic<T>& value) {
  wake_by_address(&value);
}
#else
template <typename T>
void wait_for_change(std::atomic<T>& value, T old) {
  value.wait(old);
}

template <typename T>
void wake_waiters(std::atomic<T>& value) {
  value.notify_all();
}
#endif

}  // namespace junco
