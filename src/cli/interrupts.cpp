#include "cli/interrupts.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace junco::cli {
namespace {

std::atomic<int> caught = 0;

void handle_with(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_interrupts() {
  handle_with([](int signal) { caught = signal; });
}

bool is_interrupted() { return caught != 0; }

Uninterrupted::~Uninterrupted() {
  std::fflush(stdout);
  handle_with(SIG_DFL);
  if (is_interrupted()) std::raise(caught);
}

}  // namespace junco::cli
