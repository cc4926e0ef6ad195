#include "platform/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>
#include <string>

namespace junco {
namespace {

/// The first word of a file, or `T`'s zero.
template <typename T>
T read_value(const std::filesystem::path& path) {
  T value{};
  std::ifstream(path) >> value;
  return value;
}

/// Reads a list such as "0-3,6".
CpuSet read_cpu_list(const std::filesystem::path& path) {
  CpuSet cpus;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (int cpu = first; cpu <= std::min(last, CPU_SETSIZE - 1); ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

/// The whole cores that the cgroup in `folder` may use. Without a quota its files say "max" or -1.
int64_t cgroup_quota(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INT64_MAX;
}

}  // namespace

Topology::Topology(const std::filesystem::path& devices) : folder_(devices / "system/cpu") {
  // Intel's efficiency cores have a clock rate too near the others' to go by, but Linux lists them.
  const CpuSet efficient = read_cpu_list(devices / "cpu_atom/cpus");
  for (const int number : read_cpu_list(folder_ / "online")) {
    const std::filesystem::path cpu = folder_ / ("cpu" + std::to_string(number));
    double speed = std::ranges::count(efficient, number) > 0 ? 1 : 2;
    if (efficient.empty()) speed = read_value<double>(cpu / "cpu_capacity");
    if (speed == 0) speed = read_value<double>(cpu / "cpufreq/cpuinfo_max_freq");
    const CpuSet siblings = read_cpu_list(cpu / "topology/thread_siblings_list");
    cpus_.resize(number + 1);
    cpus_[number] = {speed, siblings.empty() ? number : siblings.front()};
  }
}

int Topology::cache_bytes(int level) const {
  const auto fastest = std::ranges::max_element(cpus_, {}, &Cpu::speed) - cpus_.begin();
  for (int index = 0;; ++index) {
    const auto cache = folder_ / ("cpu" + std::to_string(fastest)) / ("cache/index" + std::to_string(index));
    const auto found = read_value<int>(cache / "level");
    if (found == 0) return 0;
    if (found != level || read_value<std::string>(cache / "type") == "Instruction") continue;
    std::set<int> sharers{at(static_cast<int>(fastest)).first_sibling};
    for (const int cpu : read_cpu_list(cache / "shared_cpu_list")) sharers.insert(at(cpu).first_sibling);
    return read_value<int>(cache / "size") * 1024 / static_cast<int>(sharers.size());  // As in "512K".
  }
}

const Topology& host_topology() {
  static const Topology topology("/sys/devices");
  return topology;
}

CpuSet allowed_cpus() {
  cpu_set_t mask;
  const bool is_known = sched_getaffinity(0, sizeof mask, &mask) == 0;
  CpuSet cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!is_known || CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

void run_only_on(const CpuSet& cpus) {
  cpu_set_t mask{};
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

bool is_running_on(const CpuSet& cpus) { return std::ranges::binary_search(cpus, sched_getcpu()); }

// cpuinfo counts the machine's cores, and knows neither affinity masks nor quotas.
int usable_cores() {
  int64_t cores = host_topology().big_core_count(allowed_cpus());
  // The quotas of the process's cgroups and of their ancestors all apply. In a container only the root may exist.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path folder = std::filesystem::path("/sys/fs/cgroup") / controllers;
    cores = std::min(cores, cgroup_quota(folder));
    for (const auto& name : std::filesystem::path(path).relative_path()) {
      cores = std::min(cores, cgroup_quota(folder /= name));
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace junco
