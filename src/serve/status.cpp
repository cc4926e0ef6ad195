#include "serve/status.h"

#include <algorithm>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr std::array protocol_names{"zmq", "http"};
constexpr std::array outcome_names{"ok", "invalid", "denied", "busy", "failed", "abandoned"};

constexpr std::chrono::seconds log_burst(50);
constexpr size_t longest_log_line = 1000;

}  // namespace

Outcome outcome_of(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr && own->category() == ErrorCategory::invalid_argument ? Outcome::invalid : Outcome::failed;
}

void Status::count_answer(Protocol protocol, Clock::time_point received, double model_seconds) {
  const double seconds = std::chrono::duration<double>(Clock::now() - received).count();
  const std::lock_guard lock(counters_mutex_);
  Counters& counters = counters_[static_cast<size_t>(protocol)];
  ++counters.outcomes[static_cast<size_t>(Outcome::ok)];
  counters.seconds += seconds;
  counters.model_seconds += model_seconds;
  for (size_t at = 0; at < bucket_seconds.size(); ++at) counters.buckets[at] += seconds <= bucket_seconds[at] ? 1 : 0;
}

void Status::count(Protocol protocol, Outcome outcome) {
  const std::lock_guard lock(counters_mutex_);
  ++counters_[static_cast<size_t>(protocol)].outcomes[static_cast<size_t>(outcome)];
}

void Status::report(Protocol protocol, Outcome outcome, const std::string& client, const std::string& problem) {
  count(protocol, outcome);
  log(text("{} client {}: {}", protocol_names[static_cast<size_t>(protocol)], client, problem));
}

void Status::log(const std::string& line) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(log_mutex_);
  if ((line == last_line_ && now < last_printed_ + std::chrono::minutes(1)) || log_paid_until_ > now + log_burst) {
    ++skipped_lines_;
    return;
  }
  log_paid_until_ = std::max(log_paid_until_, now) + std::chrono::seconds(1);
  last_line_ = line;
  last_printed_ = now;
  if (skipped_lines_ > 0) print_(text("lines left out of this log: {}", std::exchange(skipped_lines_, 0)));
  print_(line.substr(0, longest_log_line));
}

std::string Status::metrics() const {
  std::string page;
  const auto declare = [&](const char* name, const char* type, const char* help) {
    page += text("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  };
  const auto gauge = [&](const char* name, const char* help, auto value) {
    declare(name, "gauge", help);
    page += text("{} {}\n", name, value);
  };
  const auto add = [&](const char* name, size_t protocol, const std::string& label, auto value) {
    page += text("{}{{protocol=\"{}\"{}}} {}\n", name, protocol_names[protocol], label, value);
  };
  gauge("process_resident_memory_bytes", "The physical memory in use.", resident_bytes());
  gauge("junco_models", "Models that are loaded.", models.load());
  gauge("junco_queued_requests", "Requests that wait for a model.", queued.load());
  declare("junco_connections", "gauge", "Open connections.");
  for (const size_t protocol : {0, 1}) add("junco_connections", protocol, "", connections[protocol].load());

  const std::lock_guard lock(counters_mutex_);
  declare("junco_requests_total", "counter", "Requests, by how they ended.");
  for (const size_t protocol : {0, 1}) {
    for (size_t at = 0; at < outcome_names.size(); ++at)
      add("junco_requests_total", protocol, text(",outcome=\"{}\"", outcome_names[at]),
          counters_[protocol].outcomes[at]);
  }
  declare("junco_model_seconds_total", "counter", "The time spent on inference and on decoding its outputs.");
  for (const size_t protocol : {0, 1})
    add("junco_model_seconds_total", protocol, "", counters_[protocol].model_seconds);
  declare("junco_request_seconds", "histogram", "The time from a whole request to its detections.");
  for (const size_t protocol : {0, 1}) {
    const Counters& counters = counters_[protocol];
    const uint64_t answered = counters.outcomes[static_cast<size_t>(Outcome::ok)];
    for (size_t at = 0; at < bucket_seconds.size(); ++at)
      add("junco_request_seconds_bucket", protocol, text(",le=\"{}\"", bucket_seconds[at]), counters.buckets[at]);
    add("junco_request_seconds_bucket", protocol, ",le=\"+Inf\"", answered);
    add("junco_request_seconds_sum", protocol, "", counters.seconds);
    add("junco_request_seconds_count", protocol, "", answered);
  }
  return page;
}

}  // namespace junco::serve
