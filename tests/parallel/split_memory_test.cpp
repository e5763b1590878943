#include "stoker/planner/plan.h"
#include "stoker/planner/summary.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

using SplitMemory = WithRecipes;

/// Its embeddings are 3% of its 1.6 million parameters.
const Words kModel{"model={layers: 8, hidden: 128, heads: 4, feed_forward: 512}", "optimizer=adamw", "loader.workers=0",
                   "train={duration: 1 step, eval_every: never, batch_size: 16, micro_batch_size: 2}",
                   "checkpoint.every=never"};

Json line_of(const Words& settings) {
  fs::remove_all("run");
  launch("run", kModel + settings, "bert.yaml");
  return metrics("run").back();
}

TEST_F(SplitMemory, EachMethodFitsWhatOneRankCannot) {
  const auto held = line_of({})["held_memory_bytes"].get<double>();
  const Words limit{fmt::format("train.memory_limit={} B", std::llround(0.9 * held)), "checkpoint.every=1 step"};
  EXPECT_THAT([&] { run("one", recipe(kModel + limit, "bert.yaml")); }, is_refused("out of memory", "stoker plan"));
  for (const char* layout : {"parallel.tensor=2", "parallel.pipeline=2", "parallel={data: 2, zero: 3}"}) {
    EXPECT_LT(line_of(limit + Words{layout})["held_memory_bytes"], 0.6 * held) << layout;
    EXPECT_EQ(stoker({"eval", "run", "data.limit.eval=4"}).status, 0) << layout;
  }
  const Words tight{fmt::format("train={{micro_batch_size: auto, memory_limit: {} B}}", std::llround(0.8 * held)),
                    "parallel.tensor=2"};
  EXPECT_THAT(line_of(tight)["micro_batch_size"].get<int>(), ::testing::AllOf(::testing::Gt(1), ::testing::Lt(16)));
}

TEST_F(SplitMemory, HasHalfTheActivationsOnTwoSequenceRanks) {
  const auto activations = [](const char* layout) {
    const Json line = line_of({layout, "train.micro_batch_size=16", "parallel.overlap=false", "parallel.zero=1"});
    return line["peak_memory_bytes"].get<double>() - line["held_memory_bytes"].get<double>();
  };
  const double whole = activations("parallel.data=1");
  EXPECT_LT(activations("parallel.sequence=2"), 0.6 * whole);
  // The tensor ranks divide everything but the inputs of the column-parallel layers.
  EXPECT_LT(activations("parallel.tensor=2"), 0.62 * whole);
}

TEST_F(SplitMemory, GrowsWithTheMicroBatchesOnlyUnderGPipe) {
  const auto activations = [](const std::string& schedule, int micro_batches) {
    fs::remove_all("run");
    launch("run", {"model=resnet8", "parallel={pipeline: 2, schedule: " + schedule + "}", "loader.workers=0",
                   "checkpoint.every=never",
                   fmt::format("train={{batch_size: {}, micro_batch_size: 3, duration: 1 step, eval_every: never}}",
                               3 * micro_batches)});
    const Json line = metrics("run").back();
    return line["peak_memory_bytes"].get<double>() - line["held_memory_bytes"].get<double>();
  };
  const double few = activations("1f1b", 4);
  EXPECT_LT(activations("1f1b", 16), 1.1 * few);
  EXPECT_GT(activations("gpipe", 16), 4 * few);
}

TEST_F(SplitMemory, IsAsForeseenAndSoAreTheBytesSent) {
  for (const char* layout :
       {"{tensor: 2}", "{pipeline: 2, schedule: interleaved}", "{data: 2}", "{data: 3, zero: 3}",
        "{sequence: 2, zero: 1}", "{data: 2, pipeline: 2, zero: 2}", "{data: 2, tensor: 2, pipeline: 2, zero: 1}"}) {
    SCOPED_TRACE(layout);
    const Words settings{std::string("parallel=") + layout, "train.batch_size=24"};
    const Recipe foreseen = recipe(kModel + settings, "bert.yaml");
    const std::vector<RankEstimate> rank_estimates = summarize(foreseen).rank_estimates;
    const Json line = line_of(settings);
    const auto alike = static_cast<size_t>(foreseen.parallel.shape().ranks()) / rank_estimates.size();
    double sent = 0;
    for (size_t rank = 0; const double peak : line["rank_peak_memory_bytes"].get<std::vector<double>>()) {
      const RankEstimate& load = rank_estimates.at(rank++ / alike);
      EXPECT_NEAR(load.memory.total(), peak, 0.15 * peak);
      sent += static_cast<double>(load.sent.bytes);
    }
    EXPECT_NEAR(sent, line["sent_bytes"], 0.05 * line["sent_bytes"].get<double>());
  }
}

using Plans = WithRecipes;

TEST_F(Plans, FitAreRankedAndCanBeRun) {
  EXPECT_THAT(stoker({"plan", "bert.yaml", "--ranks", "8", "--memory", "20MB"}).output,
              mentions("bubble", "parallel.tensor="));

  const Recipe large = recipe(kModel + Words{"train.micro_batch_size=null"}, "bert.yaml");
  const std::vector<Plan> plans = plan_layouts(large, {2, 20'000'000, 1e11, 1e9});
  EXPECT_TRUE(std::ranges::is_sorted(plans, {}, &Plan::seconds));
  EXPECT_TRUE(
      std::ranges::none_of(plans, [](const Plan& plan) { return plan.parallel.data == 2 && plan.parallel.zero == 0; }));
  EXPECT_LT(line_of(plans.front().keys())["peak_memory_bytes"], 20'000'000);
  EXPECT_THAT([&] { plan_layouts(large, {2, 1'000'000, 1e11, 1e9}); }, is_refused("the leanest needs"));
  EXPECT_THAT([&] { plan_layouts(large, {1009, 20'000'000, 1e11, 1e9}); }, is_refused("no layout of 1009 ranks suits"));
}

TEST_F(Plans, AllowForALongTextInAnyStep) {
  std::string texts;
  std::string long_text;
  for (int i = 0; i < 40; ++i) long_text += "w1 w2 w3 ";
  for (int i = 0; i < 24; ++i)
    texts += fmt::format("{},{}\n", i == 17 ? long_text : fmt::format("w{}", i), i % 2 == 0 ? "yes" : "no");
  write("uneven.csv", "text,label\n" + texts);
  write("uneven.yaml", R"(task: text_classification
data: {type: text_table, vocab: vocab.txt, train: uneven.csv, eval: uneven.csv}
loader: {shuffle: false, workers: 0}
model: {type: bert, layers: 2, hidden: 32, heads: 2, feed_forward: 64}
optimizer: sgd
train: {duration: 1 epoch, batch_size: 4, micro_batch_size: 2, log_every: 1 step, eval_every: never, device: cpu}
)");
  run("run", recipe({}, "uneven.yaml"));
  const auto peak = metrics("run").back()["peak_memory_bytes"].get<double>();
  ASSERT_GT(peak, 1.5 * metrics("run").front()["peak_memory_bytes"].get<double>());
  EXPECT_NEAR(summarize(recipe({}, "uneven.yaml")).memory.total(), peak, 0.1 * peak);
  EXPECT_LT(summarize(recipe({"train.duration=4 steps"}, "uneven.yaml")).memory.total(), peak / 1.5);
}

TEST_F(Plans, OffloadOnlyIfMemoryIsShort) {
  const Recipe on_gpu = recipe(kModel + Words{"train={device: cuda, precision: bf16}"}, "bert.yaml");
  const Plan roomy = plan_layouts(on_gpu, {1, 1'000'000'000, 1e11, 1e9}).front();
  EXPECT_EQ(roomy.parallel.offload, Offloading::kNone);
  EXPECT_EQ(plan_layouts(on_gpu, {1, roomy.memory() * 2 / 3, 1e11, 1e9}).front().parallel.offload,
            Offloading::kOptimizer);
}

TEST_F(Plans, FollowTheCostOfSending) {
  const Recipe large = recipe(kModel + Words{"train.batch_size=32"}, "bert.yaml");
  EXPECT_EQ(plan_layouts(large, {2, 1'000'000'000, 1e9, 1e12}).front().parallel.pipeline, 1);
  EXPECT_EQ(plan_layouts(large, {2, 1'000'000'000, 1e12, 1e6}).front().parallel.pipeline, 2);
}

TEST_F(Plans, AvoidManySmallMessagesIfTheLatencyIsHigh) {
  const Recipe large = recipe(kModel + Words{"train.batch_size=32"}, "bert.yaml");
  const auto seconds_of = [&](double latency, int64_t MeshShape::* axis) {
    const std::vector<Plan> plans = plan_layouts(large, {2, 1'000'000'000, 1e11, 1e12, latency});
    return std::ranges::find(plans, 2, [&](const Plan& plan) { return plan.parallel.shape().*axis; })->communication;
  };
  EXPECT_LT(seconds_of(0, &MeshShape::sequence), 1e-3);
  // Each of 8 layers has two all-to-alls in both passes of 16 micro-batches.
  EXPECT_NEAR(seconds_of(1, &MeshShape::sequence) / (8 * 4 * 16), 1.1, 0.11);
  EXPECT_LT(seconds_of(1, &MeshShape::data), 10);
}

}  // namespace
}  // namespace stoker::test
