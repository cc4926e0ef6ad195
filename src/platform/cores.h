#pragma once

// Which cores to run on, for CPUs with big and little ones.

#include <filesystem>
#include <utility>
#include <vector>

namespace junco {

/// The system's numbers of logical CPUs, in ascending order.
using CpuSet = std::vector<int>;

/// What the system says of the cores. Where it says nothing, they are taken to be alike.
class Topology {
 public:
  struct Cpu {
    double speed = 0;
    int first_sibling = 0;
  };

  explicit Topology(std::vector<Cpu> cpus) : cpus_(std::move(cpus)) {}

  /// Only on Linux. `devices` is /sys/devices, or a copy of it.
  explicit Topology(const std::filesystem::path& devices);

  /// The CPUs of `allowed` that have at least two thirds of the speed of the fastest among them.
  CpuSet big_cpus(const CpuSet& allowed) const;

  /// How many threads can each have a big core. Beside little cores, the hardware threads of a core count as one.
  int big_core_count(const CpuSet& allowed) const;

  /// The fastest core's share of its data cache at `level`, or 0 if that is unknown.
  int cache_bytes(int level) const;

 private:
  Cpu at(int number) const { return number < std::ssize(cpus_) ? cpus_[number] : Cpu{0, number}; }

  std::filesystem::path folder_;
  std::vector<Cpu> cpus_;
};

const Topology& host_topology();

/// The calling thread's affinity mask.
CpuSet allowed_cpus();

/// Sets the calling thread's affinity mask. A failure is ignored, since it costs only speed.
void run_only_on(const CpuSet& cpus);

/// Whether the calling thread is on one of `cpus` now.
bool is_running_on(const CpuSet& cpus);

/// How many big cores the affinity mask and the container's CPU quota allow this process. It is at least 1.
int usable_cores();

}  // namespace junco
