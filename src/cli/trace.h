#pragma once

#include "cli/prefetcher.h"
#include "junco/task.h"

namespace junco::cli {

/// The times of each run's stages and engine steps, in the trace format of Chrome and Perfetto.
class Trace {
 public:
  void add(const Prefetcher::Item& item, const Timing& timing);
  void save(const std::filesystem::path& path) const;

 private:
  Clock::time_point start_ = Clock::now();
  std::string events_;
};

}  // namespace junco::cli
