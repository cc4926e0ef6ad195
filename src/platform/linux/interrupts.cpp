#include "platform/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <initializer_list>

namespace junco {
namespace {

std::atomic<int> caught = 0;

void install_handler(int signal, void (*handler)(int), int flags) {
  struct sigaction action {};
  if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;
  action = {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

void set_interrupt_handler(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) install_handler(signal, handler, SA_RESTART);
}

/// Installed without SA_RESTART, so it also breaks a write that is blocked on a full pipe.
void on_alarm(int /*signal*/) {
  set_interrupt_handler(SIG_DFL);
  alarm(1);
}

// A shell that hangs up and `timeout` both send their signal twice, so a repeat within a second is ignored.
void on_interrupt(int signal) {
  int none = 0;
  if (!caught.compare_exchange_strong(none, signal)) return;
  install_handler(SIGALRM, on_alarm, 0);
  alarm(1);
}

}  // namespace

void catch_interrupts() { set_interrupt_handler(on_interrupt); }

void ignore_write_signals() {
  static_assert(broken_pipe_signal == SIGPIPE);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

int interrupt_signal() { return caught; }

DeferInterrupts::~DeferInterrupts() {
  std::fflush(stdout);
  set_interrupt_handler(SIG_DFL);
  if (caught != 0) std::raise(caught);
}

}  // namespace junco
