#pragma once

// What the server tells its operator: metrics and the log.

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "serve/sockets.h"

namespace junco::serve {

enum class Protocol { zmq, http };

enum class Outcome {
  ok,
  invalid,    ///< The request was at fault.
  denied,     ///< The client is not allowed.
  busy,       ///< A queue was full.
  failed,     ///< The model was at fault.
  abandoned,  ///< The client left before its answer.
};

/// `invalid` if the error blames an argument, and otherwise `failed`.
Outcome outcome_of(const std::exception& error);

/// Any thread may use it.
class Status {
 public:
  explicit Status(std::function<void(const std::string&)> print) : print_(std::move(print)) {}

  void count_answer(Protocol protocol, Clock::time_point received, double model_seconds);
  void count(Protocol protocol, Outcome outcome);

  /// Counts a request that got no detections, and logs why.
  void report(Protocol protocol, Outcome outcome, const std::string& client, const std::string& problem);

  /// No client can fill a disk: a repeated line is printed once a minute, and any others about once a second.
  void log(const std::string& line);

  /// In Prometheus's text format.
  std::string metrics() const;

  std::atomic<int> models = 0;
  std::atomic<int> queued = 0;
  std::array<std::atomic<int>, 2> connections{};  ///< By `Protocol`.

 private:
  static constexpr std::array bucket_seconds{0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1.0, 5.0};

  struct Counters {
    std::array<uint64_t, 6> outcomes{};
    std::array<uint64_t, bucket_seconds.size()> buckets{};
    double seconds = 0;
    double model_seconds = 0;
  };

  mutable std::mutex counters_mutex_;
  std::array<Counters, 2> counters_;

  std::mutex log_mutex_;
  std::function<void(const std::string&)> print_;
  std::string last_line_;
  Clock::time_point last_printed_;
  Clock::time_point log_paid_until_;  // Each line moves it on by a second.
  uint64_t skipped_lines_ = 0;
};

}  // namespace junco::serve
