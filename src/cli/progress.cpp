#include "cli/progress.h"

#include <fmt/format.h>

#include <utility>

namespace junco::cli {

void Progress::advance(double fraction) {
  if (++count_ == 1 && fraction >= 1) return;
  if (is_terminal_)
    draw_bar(fraction, fmt::format("{} done, {:.1f} a second", count_, static_cast<double>(count_) / seconds()));
}

void Progress::show(double fraction) {
  if (is_terminal_ && fraction > 0)
    draw_bar(fraction, fmt::format("{:.0f} s left\x1b[K", seconds() * (1 - fraction) / fraction));
}

void Progress::draw_bar(double fraction, const std::string& remark) {
  constexpr int width = 30;
  const std::string bar(static_cast<size_t>(fraction * width), '#');
  const std::string line = fmt::format("\r[{:{}}] {:3.0f}%  {}", bar, width, 100 * fraction, remark);
  // `fmt::print` would throw once the terminal is gone.
  std::fputs(line.c_str(), stderr);
  is_shown_ = true;
}

void Progress::hide() {
  if (std::exchange(is_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace junco::cli
