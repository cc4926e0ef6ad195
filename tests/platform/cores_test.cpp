#include "platform/cores.h"

#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "fakes/sysfs.h"
#include "platform/thread_pool.h"

namespace junco {
namespace {

CpuSet first_cpus(int count) {
  CpuSet cpus(count);
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

TEST(Cores, RaspberryPi4) {
  const FakeSysfs sysfs(4);
  sysfs.set(0, 3, "cpu_capacity", "1024");
  sysfs.set_caches(0, 3, 32, 1024, true);
  const Topology topology(sysfs.path);
  EXPECT_EQ(topology.big_cpus(first_cpus(4)), first_cpus(4));
  EXPECT_EQ(topology.cache_bytes(1), 32 << 10);
  EXPECT_EQ(topology.cache_bytes(2), 256 << 10);
}

TEST(Cores, RaspberryPi5) {
  const FakeSysfs sysfs(4);
  sysfs.set(0, 3, "cpu_capacity", "1024");
  sysfs.set_caches(0, 3, 64, 512, false);
  const Topology topology(sysfs.path);
  EXPECT_EQ(topology.big_core_count(first_cpus(4)), 4);
  EXPECT_EQ(topology.big_core_count({1, 3}), 2);
  EXPECT_EQ(topology.cache_bytes(1), 64 << 10);
  EXPECT_EQ(topology.cache_bytes(2), 512 << 10);
}

TEST(Cores, Rk3588) {
  const FakeSysfs sysfs(8);
  sysfs.set(0, 3, "cpu_capacity", "414");
  sysfs.set(4, 5, "cpu_capacity", "1002");
  sysfs.set(6, 7, "cpu_capacity", "1024");
  // By their clocks alone, the little cores would pass for big ones.
  sysfs.set(0, 3, "cpufreq/cpuinfo_max_freq", "1800000");
  sysfs.set(4, 7, "cpufreq/cpuinfo_max_freq", "2400000");
  sysfs.set_caches(0, 3, 32, 128, false);
  sysfs.set_caches(4, 7, 64, 512, false);
  const Topology topology(sysfs.path);
  EXPECT_EQ(topology.big_cpus(first_cpus(8)), (CpuSet{4, 5, 6, 7}));
  EXPECT_EQ(topology.big_core_count(first_cpus(8)), 4);
  EXPECT_EQ(topology.big_cpus({2, 3, 4}), CpuSet{4});
  EXPECT_EQ(topology.big_cpus(first_cpus(4)), first_cpus(4));
  EXPECT_EQ(topology.cache_bytes(2), 512 << 10);
}

TEST(Cores, HybridIntelLaptop) {
  // Two performance cores with two threads each, and eight efficiency cores.
  const FakeSysfs sysfs(12);
  sysfs.write("cpu_atom/cpus", "4-7,8,9-11");
  sysfs.set(0, 3, "cpufreq/cpuinfo_max_freq", "4400000");
  sysfs.set(4, 11, "cpufreq/cpuinfo_max_freq", "3300000");
  sysfs.set(0, 1, "topology/thread_siblings_list", "0-1");
  sysfs.set(2, 3, "topology/thread_siblings_list", "2-3");
  const Topology topology(sysfs.path);
  EXPECT_EQ(topology.big_cpus(first_cpus(12)), first_cpus(4));
  EXPECT_EQ(topology.big_core_count(first_cpus(12)), 2);
}

TEST(Cores, AreAlikeWithoutSysfs) {
  const Topology topology("/nonexistent");
  EXPECT_EQ(topology.big_core_count(first_cpus(6)), 6);
  EXPECT_EQ(topology.cache_bytes(1), 0);
}

/// This machine's first allowed CPU plays a little core.
class OneLittleCore : public testing::Test {
 protected:
  void SetUp() override {
    if (allowed.size() < 2) GTEST_SKIP() << "this needs two CPUs";
    sysfs.set(0, allowed.back(), "cpu_capacity", "1024");
    sysfs.set(allowed[0], allowed[0], "cpu_capacity", "400");
  }

  const CpuSet allowed = allowed_cpus();
  const FakeSysfs sysfs{allowed.back() + 1};
};

TEST_F(OneLittleCore, ThreadsKeepToTheBigCoresAndTheCallerGetsItsMaskBack) {
  const Topology topology(sysfs.path);
  // A second big core is claimed, which Linux leaves out of a mask if the process may not use it.
  CpuSet claimed = allowed;
  claimed.push_back(allowed.back() + 1);
  ThreadPool pool(2, topology, claimed);
  EXPECT_EQ(pool.least_tasks(), 2);
  run_only_on({allowed[0]});
  run_only_on(allowed);
  {
    SharedScratch scratch;
    const ThreadPool::Lease lease(pool, scratch);
    std::atomic<int> started = 0;
    CpuSet workers_mask;
    pool.run(2, [&](int64_t /*task*/, Scratch& own) {
      // Each thread takes one task, since neither returns until both have started.
      for (++started; started < 2;) std::this_thread::yield();
      if (&own != &pool.scratch()) workers_mask = allowed_cpus();
    });
    EXPECT_EQ(std::ranges::count(workers_mask, allowed[0]), 0);
    EXPECT_EQ(std::ranges::count(workers_mask, allowed[1]), 1);
  }
  EXPECT_EQ(allowed_cpus(), allowed);
}

TEST_F(OneLittleCore, MoreThreadsThanBigCoresGetSmallerTasks) {
  const auto threads = static_cast<int>(allowed.size());
  EXPECT_EQ(ThreadPool(threads, Topology(sysfs.path), allowed).least_tasks(), 4 * threads);
}

TEST(ThreadPool, OthersTakeOverTheShareOfASlowThread) {
  ThreadPool pool(2);
  std::atomic<int> finished = 0;
  std::atomic<int> by_worker = 0;
  pool.run(8, [&](int64_t /*task*/, Scratch& own) {
    // The worker's first task lasts until all the others are done.
    if (&own != &pool.scratch()) {
      for (++by_worker; finished < 7;) std::this_thread::yield();
    }
    ++finished;
  });
  EXPECT_LE(by_worker, 1);
}

}  // namespace
}  // namespace junco
