// The CPU's features, cores and caches, from sysctl.

#include <sys/sysctl.h>

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "platform/cores.h"
#include "platform/cpu_features.h"

namespace junco {
namespace {

/// 0 if the system has no such entry. Entries have 32 or 64 bits, and the CPU is little-endian.
int sysctl_number(const char* name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? static_cast<int>(value) : 0;
}

int cpu_count() { return std::max(sysctl_number("hw.logicalcpu"), 1); }

}  // namespace

void apply_system_features(CpuInfo& cpu) {
  cpu.amx = false;
#ifdef __aarch64__
  // Every Mac with an Arm CPU has the first two.
  cpu.neon_dot = cpu.neon_float16 = true;
  cpu.neon_i8mm = sysctl_number("hw.optional.arm.FEAT_I8MM") != 0;
#endif
}

bool request_amx() { return false; }

// Level 0 is the performance cores. Before macOS 12 there are no levels.
int Topology::cache_bytes(int level) const {
  if (level == 1) return sysctl_number("hw.perflevel0.l1dcachesize");
  return sysctl_number("hw.perflevel0.l2cachesize") / std::max(sysctl_number("hw.perflevel0.cpusperl2"), 1);
}

// The numbers of CPUs serve only for counting here, since a thread cannot be tied to a core.
const Topology& host_topology() {
  static const Topology topology = [] {
    const int big = sysctl_number("hw.perflevel0.logicalcpu");
    std::vector<Topology::Cpu> cpus(cpu_count());
    for (int cpu = 0; cpu < std::ssize(cpus); ++cpu) cpus[cpu] = {cpu < big ? 2.0 : 1.0, cpu};
    return Topology(std::move(cpus));
  }();
  return topology;
}

CpuSet allowed_cpus() {
  CpuSet cpus(cpu_count());
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

void run_only_on(const CpuSet& /*cpus*/) {}

bool is_running_on(const CpuSet& /*cpus*/) { return true; }

int usable_cores() { return host_topology().big_core_count(allowed_cpus()); }

}  // namespace junco
