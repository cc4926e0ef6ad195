#pragma once

// A test double of /sys/devices, with the files that describe the CPUs.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "base/fail.h"

namespace junco {

class FakeSysfs {
 public:
  explicit FakeSysfs(int cpus) { write("system/cpu/online", text("0-{}", cpus - 1)); }
  FakeSysfs(const FakeSysfs&) = delete;
  FakeSysfs& operator=(const FakeSysfs&) = delete;
  ~FakeSysfs() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  void write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name) << content << '\n';
  }

  /// Writes a file for each of the CPUs from `first` to `last`.
  void set(int first, int last, const std::string& name, const std::string& content) const {
    for (int cpu = first; cpu <= last; ++cpu) write(text("system/cpu/cpu{}/{}", cpu, name), content);
  }

  /// An instruction cache and a data cache for each core, and an L2 cache for each or for all of them.
  void set_caches(int first, int last, int l1_kib, int l2_kib, bool shares_l2) const {
    for (int cpu = first; cpu <= last; ++cpu) {
      const auto cache = [&](int index, const char* type, int kib, const std::string& sharers) {
        const std::string folder = text("cache/index{}/", index);
        set(cpu, cpu, folder + "level", index < 2 ? "1" : "2");
        set(cpu, cpu, folder + "type", type);
        set(cpu, cpu, folder + "size", text("{}K", kib));
        set(cpu, cpu, folder + "shared_cpu_list", sharers);
      };
      cache(0, "Instruction", 48, text("{}", cpu));
      cache(1, "Data", l1_kib, text("{}", cpu));
      cache(2, "Unified", l2_kib, shares_l2 ? text("{}-{}", first, last) : text("{}", cpu));
    }
  }

  const std::filesystem::path path = std::filesystem::temp_directory_path() / text("junco_sysfs_{}", getpid());
};

}  // namespace junco
