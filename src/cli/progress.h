#pragma once

#include <cstdint>

#include "cli/commands.h"
#include "platform/file.h"

namespace junco::cli {

/// A progress bar on stderr, shown if that is a terminal and there is more than one picture.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  /// Counts one more picture. `fraction` is the share of all the work that is done.
  void advance(double fraction);

  /// For work that is not counted in pictures. It shows the time that is left.
  void show(double fraction);

  /// Erases the bar, to make room for other output.
  void hide();

 private:
  void draw_bar(double fraction, const std::string& remark);
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  bool is_terminal_ = stderr_is_terminal();
  bool is_shown_ = false;
  int64_t count_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace junco::cli
