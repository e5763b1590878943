#include "stoker/runtime/cgroup.h"

#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Cgroups = InScratchFolder;

TEST_F(Cgroups, TheTightestLimitOnTheProcesssPathCounts) {
  write("proc/self/cgroup", "0::/slurm/job_7/step_0\n");
  write_all("sys/fs/cgroup", {{"slurm/cpu.max", "800000 100000"},
                              {"slurm/job_7/cpu.max", "250000 100000"},
                              {"slurm/job_7/memory.max", "4000"},
                              {"slurm/job_7/step_0/cpu.max", "max 100000"},
                              {"slurm/job_7/step_0/memory.max", "max"},
                              {"slurm/job_7/step_0/memory.high", "3000"},
                              {"slurm/job_8/memory.max", "10"}});
  EXPECT_EQ(read_cgroup_limits(".").cores, 2.5);
  EXPECT_EQ(read_cgroup_limits(".").memory_bytes, 3000);
}

TEST_F(Cgroups, VersionOneHasAFolderForEachController) {
  EXPECT_EQ(read_cgroup_limits(".").cores, std::nullopt);
  write("proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/b\n");
  write_all("sys/fs/cgroup", {{"memory/a/memory.limit_in_bytes", "5000"},
                              {"cpu/cpu.cfs_quota_us", "-1"},
                              {"cpu/b/cpu.cfs_quota_us", "50000"},
                              {"cpu/b/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(read_cgroup_limits(".").cores, 0.5);
  EXPECT_EQ(read_cgroup_limits(".").memory_bytes, 5000);
}

}  // namespace
}  // namespace stoker::test
