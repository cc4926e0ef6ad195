#pragma once

#include <chrono>
#include <cstdint>

namespace junco::cli {

/// A bar on standard error, if that is a terminal and the work lasts.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  /// Counts one more picture. `fraction` is of all the work.
  void advance(double fraction);

  /// Makes room for other output.
  void hide();

 private:
  using Clock = std::chrono::steady_clock;

  bool is_terminal_;
  bool is_shown_ = false;
  int64_t count_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace junco::cli
