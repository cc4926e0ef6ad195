#include "cli/reporter.h"

#include "platform/file.h"
#include "platform/interrupts.h"

namespace junco::cli {
namespace {

/// The exit status that shells report for a process killed by a signal.
constexpr int status_for(int signal) { return 128 + signal; }

}  // namespace

void Reporter::start() {
  catch_interrupts();
  ignore_write_signals();
}

bool Reporter::must_stop() const { return interrupt_signal() != 0 || stdout_error_ != 0; }

void Reporter::report(const std::string& message) {
  progress.hide();
  print_error(message);
}

void Reporter::print(const std::function<void()>& action) {
  if (stdout_error_ != 0) return;
  try {
    progress.hide();
    action();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) stdout_error_ = errno != 0 ? errno : EIO;
  } catch (const std::system_error& error) {
    stdout_error_ = error.code().value();
  }
  // `exit_status` reports the write error, so `main` must not see it again.
  if (stdout_error_ != 0) discard_stdout();
}

int Reporter::exit_status(bool ended_live) {
  const int signal = interrupt_signal();
  if (signal != 0 && (!ended_live || stdout_error_ != 0)) return status_for(signal);
  if (stdout_error_ == EPIPE) return status_for(broken_pipe_signal);
  if (stdout_error_ != 0) report("cannot write to standard output: " + std::generic_category().message(stdout_error_));
  return has_failed_ || stdout_error_ != 0 ? 1 : 0;
}

}  // namespace junco::cli
