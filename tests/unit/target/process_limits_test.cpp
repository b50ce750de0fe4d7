#include "target/process_limits.h"

#include <sched.h>

#include <thread>

#include "../helpers.h"

namespace tw {
namespace {

TEST(ProcessLimits, CoresFollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t mask{};
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}

TEST(ProcessLimits, NothingIsKnownWithoutProc) {
  const TemporaryFolder root;
  EXPECT_EQ(quota_cores(root.path()), std::nullopt);
  EXPECT_EQ(available_memory(root.path()), std::nullopt);
}

TEST(ProcessLimits, Version2TakesTheTightestAncestor) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\nSwapFree: 0 kB\n");
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("proc/self/mountinfo", "30 20 0:26 / /groups rw shared:4 - cgroup2 cgroup2 rw\n");
  root.write("groups/pod/job/cpu.max", "max 100000\n");
  root.write("groups/pod/job/memory.max", "max\n");
  EXPECT_EQ(quota_cores(root.path()), std::nullopt);
  EXPECT_EQ(available_memory(root.path()), 8000 * 1024);

  root.write("groups/pod/job/cpu.max", "800000 100000\n");
  root.write("groups/pod/cpu.max", "250000 100000\n");
  root.write("groups/pod/memory.max", "5000\n");
  root.write("groups/pod/memory.current", "3000\n");
  root.write("groups/pod/memory.stat", "anon 2700\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(quota_cores(root.path()), 3);
  EXPECT_EQ(available_memory(root.path()), 2300);
}

TEST(ProcessLimits, Version1InAContainerThatMountsItsOwnGroup) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n");
  root.write("proc/self/mountinfo",
             "31 20 0:27 /docker/a /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
             "32 20 0:28 /docker/a /groups/memory rw - cgroup cgroup rw,memory\n");
  root.write("groups/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("groups/cpu/cpu.cfs_period_us", "100000\n");
  root.write("groups/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(quota_cores(root.path()), std::nullopt);
  EXPECT_EQ(available_memory(root.path()), std::nullopt);

  root.write("groups/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("groups/memory/memory.limit_in_bytes", "4096\n");
  root.write("groups/memory/memory.usage_in_bytes", "1000\n");
  root.write("groups/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 4\n");
  EXPECT_EQ(quota_cores(root.path()), 1);
  EXPECT_EQ(available_memory(root.path()), 3100);
}

}  // namespace
}  // namespace tw
