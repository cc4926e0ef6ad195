#pragma once

// Ctrl-C, and SIGTERM alike. Whatever the first one does, a second ends the process at once.

namespace junco::cli {

/// From now on an interrupt only makes `is_interrupted` true.
void catch_interrupts();
bool is_interrupted();

/// Holds an interrupt back until it is destroyed, so that no temporary file or half a line is left behind.
class Uninterrupted {
 public:
  Uninterrupted() { catch_interrupts(); }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace junco::cli
