#include "stoker/runtime/monitor.h"

#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Monitoring = WithRecipes;

TEST(Monitor, ReadsTheGpuThatCudaMeans) {
  const fs::path fake = fs::read_symlink("/proc/self/exe").replace_filename("libfake_nvml.so");
  const Json fields = Monitor(Gpu::open(1, fake.c_str(), fake.c_str())).take().fields();
  EXPECT_EQ(fields["device_name"], "the second GPU");
  EXPECT_EQ(fields["device_memory_used_bytes"], 300);
  EXPECT_EQ(fields["device_memory_total_bytes"], 800);
  EXPECT_DOUBLE_EQ(fields["device_utilization"], 0.75);
  EXPECT_EQ(Gpu::open(2, fake.c_str(), fake.c_str()), nullptr);
  EXPECT_EQ(Gpu::open(0, "libabsent.so", "libabsent.so"), nullptr);
}

TEST(Monitor, SeesAPeakThatHasPassed) {
  Monitor monitor;
  const int64_t before = monitor.take().peak_resident_bytes;
  EXPECT_EQ(at::ones({200'000'000}, at::kByte)[7].item<int>(), 1);
  const Readings readings = monitor.take();
  EXPECT_GT(readings.peak_resident_bytes, before + 190'000'000);
  EXPECT_GT(readings.cpu_seconds, 0);
  EXPECT_FALSE(readings.fields().contains("device_name"));
}

TEST_F(Monitoring, EachEpochAndEvaluationSaysWhereItsTimeWent) {
  run("run");
  for (const Json& line : metrics("run")) {
    double parts = 0;
    for (const std::string part : {"data", "forward", "backward", "communication", "optimizer"}) {
      const bool applies = line["split"] == "train" || (part != "backward" && part != "optimizer");
      EXPECT_EQ(line.value(part + "_seconds", 0.0) > 0, applies) << part;
      parts += line.value(part + "_seconds", 0.0);
    }
    EXPECT_LE(parts, line["seconds"]);
    EXPECT_GT(line["peak_resident_bytes"], line["peak_memory_bytes"]);
    EXPECT_LE(line["cpu_utilization"], 1);
  }
  EXPECT_THAT(read("run/train.log"), ::testing::ContainsRegex("accuracy.*samples/s  CPU [0-9]+%"));
}

TEST_F(Monitoring, TheLogBlamesASlowLoader) {
  run("run", {"data.transforms.train=[dawdle]", "train.duration=3 steps", "loader.workers=0"});
  EXPECT_THAT(read("run/train.log"), mentions("the loader is the bottleneck", "loader.workers"));
}

TEST_F(Monitoring, AProfileHasEveryRanksPhasesAndKernels) {
  ASSERT_EQ(stoker({"train", "images.yaml", "--out", "run", "--profile", "parallel.data=2", "train.threads=1"}).status,
            0);
  std::map<std::string, int> counts;
  const Json trace = Json::parse(read("run/trace.json"));
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] == "X" && event["dur"] >= 0)
      ++counts[fmt::format("{} {}", event["pid"].get<int>(), event["name"].get<std::string>())];
  }
  for (const std::string rank : {"1 ", "2 "}) {
    EXPECT_EQ(counts[rank + "step"], 12);
    EXPECT_EQ(counts[rank + "backward"], 12);
    EXPECT_GT(counts[rank + "conv2d"], 48);
  }
}

}  // namespace
}  // namespace stoker::test
