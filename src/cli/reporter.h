#pragma once

#include <atomic>
#include <cstdio>

#include "cli/output.h"
#include "cli/progress.h"

namespace junco::cli {

/// A long job's printing: results, errors that do not end it, the progress bar, and the exit status that follows.
class Reporter {
 public:
  /// From now on an interrupt, or a failure to print, only makes `must_stop` true.
  static void start();

  /// Any thread may ask.
  bool must_stop() const;

  void report(const std::string& message);

  /// Runs `action`. If it throws, reports the error and returns false.
  template <typename Action>
  bool attempt(const Action& action) try {
    action();
    return true;
  } catch (const std::exception& error) {
    report(error.what());
    has_failed_ = true;
    return false;
  }

  /// Runs an action that prints results, and flushes them.
  void print(const std::function<void()>& action);

  /// An interrupt is the normal way to end a live source; any other work is left unfinished.
  int exit_status(bool ended_live);

  Progress progress;

 private:
  bool has_failed_ = false;
  std::atomic<int> stdout_error_ = 0;
};

}  // namespace junco::cli
