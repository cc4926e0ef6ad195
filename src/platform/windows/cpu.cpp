// The CPU's cores and caches. Windows divides CPUs into groups of at most 64, and this describes the first group.

#include <windows.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "platform/cores.h"
#include "platform/cpu_features.h"

namespace junco {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

template <typename Visit>
void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, const Visit& visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  std::vector<std::byte> bytes(size);
  if (!GetLogicalProcessorInformationEx(kind, reinterpret_cast<ProcessorRecord*>(bytes.data()), &size)) return;
  for (size_t offset = 0; offset < size;) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(&bytes[offset]);
    visit(record);
    offset += record.Size;
  }
}

CpuSet cpus_in(KAFFINITY mask) {
  CpuSet cpus;
  for (; mask != 0; mask &= mask - 1) cpus.push_back(std::countr_zero(mask));
  return cpus;
}

CpuSet cpus_in(const GROUP_AFFINITY& affinity) { return cpus_in(affinity.Group == 0 ? affinity.Mask : 0); }

}  // namespace

void apply_system_features(CpuInfo& cpu) { cpu.amx = false; }

bool request_amx() { return false; }

int Topology::cache_bytes(int level) const {
  const auto fastest = static_cast<int>(std::ranges::max_element(cpus_, {}, &Cpu::speed) - cpus_.begin());
  int bytes = 0;
  for_each_record(RelationCache, [&](const ProcessorRecord& record) {
    const CACHE_RELATIONSHIP& cache = record.Cache;
    const CpuSet cpus = cpus_in(cache.GroupMask);
    if (cache.Level != level || cache.Type == CacheInstruction || std::ranges::count(cpus, fastest) == 0) return;
    std::set<int> sharers;
    for (const int cpu : cpus) sharers.insert(at(cpu).first_sibling);
    bytes = static_cast<int>(cache.CacheSize / sharers.size());
  });
  return bytes;
}

const Topology& host_topology() {
  static const Topology topology = [] {
    std::vector<Topology::Cpu> cpus(8 * sizeof(KAFFINITY));
    for_each_record(RelationProcessorCore, [&](const ProcessorRecord& record) {
      // A higher class is a faster core.
      const double speed = std::exp2(record.Processor.EfficiencyClass);
      const CpuSet siblings = cpus_in(record.Processor.GroupMask[0]);
      for (const int cpu : siblings) cpus[cpu] = {speed, siblings.front()};
    });
    return Topology(std::move(cpus));
  }();
  return topology;
}

CpuSet allowed_cpus() {
  GROUP_AFFINITY affinity{};
  GetThreadGroupAffinity(GetCurrentThread(), &affinity);
  return cpus_in(affinity.Mask);
}

void run_only_on(const CpuSet& cpus) {
  KAFFINITY mask = 0;
  for (const int cpu : cpus) mask |= KAFFINITY{1} << cpu;
  SetThreadAffinityMask(GetCurrentThread(), mask);
}

bool is_running_on(const CpuSet& cpus) {
  return std::ranges::binary_search(cpus, static_cast<int>(GetCurrentProcessorNumber()));
}

int usable_cores() { return std::max(host_topology().big_core_count(allowed_cpus()), 1); }

}  // namespace junco
