#include "cli/cores.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace junco::cli {
namespace {

// A layer of an edge model is too short to keep more busy, and idle threads spin.
constexpr int64_t most_default_threads = 4;

/// The whole cores that the control group in `folder` may use. Without a quota its files say "max" or -1.
int64_t cores_of(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INT64_MAX;
}

/// The least of the process's groups and of those above them. In a container only the topmost may exist.
int64_t cores_by_quota() {
  int64_t least = INT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path folder = std::filesystem::path("/sys/fs/cgroup") / controllers;
    least = std::min(least, cores_of(folder));
    for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
      least = std::min(least, cores_of(folder /= name));
    }
  }
  return least;
}

}  // namespace

int default_threads() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : INT64_MAX;
  return static_cast<int>(std::clamp<int64_t>(std::min(cores, cores_by_quota()), 1, most_default_threads));
}

}  // namespace junco::cli
